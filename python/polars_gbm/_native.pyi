from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

import polars as pl

class Option(TypedDict):
    group: str
    kind: str
    default: str
    description: str
    per_row: bool

class Declaration(TypedDict):
    aggregate: bool
    parameters: list[str]
    options: dict[str, Option]

VERSION: str

def functions() -> list[str]: ...
def declaration(function: str) -> Declaration: ...
def check(call: str, text: str | None) -> None: ...
def train(
    call: str, rows: pl.Series, on_progress: Callable[[int, int | None, float, float | None, bool], None]
) -> bytes | None: ...
def train_in_scans(
    call: str,
    scan: Callable[[], Iterator[pl.Series]],
    on_progress: Callable[[int, int | None, float, float | None, bool], None],
) -> bytes | None: ...
def describe(model: bytes) -> tuple[str, list[str]]: ...
def of_models(call: str, models: pl.Series) -> pl.Series: ...
def read_model(path: Path, shown: str) -> bytes: ...
def from_lightgbm(file: bytes, options: str) -> bytes: ...
def from_xgboost(file: bytes, options: str) -> bytes: ...
