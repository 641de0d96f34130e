"""Model files: Parquet tables with one row and a `model` column."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path
from typing import TypeAlias

import polars as pl

FilePath: TypeAlias = str | os.PathLike[str]


def write_model(model: bytes, path: FilePath) -> None:
    """Write beside the file and rename, so that a reader or a crash meets the old model or the new one."""
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"cannot save to '{path}': there is no folder '{destination.parent}'")
    partial = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if destination.is_file():
                shutil.copymode(destination, partial)
            # Statistics would repeat the model as the column's minimum and maximum.
            pl.DataFrame({"model": [model]}).write_parquet(file, statistics=False)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def read_model(path: FilePath) -> bytes:
    """Read the one model in a file."""
    # One open file serves every read, whatever is renamed over it meanwhile.
    with Path(path).expanduser().open("rb") as file:
        try:
            table = pl.scan_parquet(file).head(2).collect()
        except pl.exceptions.PolarsError as error:
            raise ValueError(
                f"'{path}' is not a model file, which is a Parquet table: {error}. "
                "Another library's model needs Model.from_lightgbm or Model.from_xgboost."
            ) from error
    if table.schema.get("model") != pl.Binary:
        raise ValueError(f"'{path}' has no Binary column named 'model'. Its columns are {table.columns}.")
    if table.height > 1:
        raise ValueError(f"'{path}' holds several models. Read it with pl.read_parquet and pass one to Model().")
    if table.is_empty() or table["model"].has_nulls():
        raise ValueError(f"'{path}' holds no model. Training gives none when it has no usable row.")
    return bytes(table["model"].item())
