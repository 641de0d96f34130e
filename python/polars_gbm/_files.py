"""Model files: Parquet tables with one row and a `model` column."""

from __future__ import annotations

import io
import os
import shutil
import uuid
from pathlib import Path
from typing import TypeAlias

import polars as pl

from polars_gbm import _fork, _native

FilePath: TypeAlias = str | os.PathLike[str]


def write_model(model: bytes, path: FilePath) -> None:
    """Write beside the file and rename, so that a reader or a crash meets the old model or the new one."""
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"cannot save to '{path}': there is no folder '{destination.parent}'")
    _fork.check()
    # Polars would report a failed write as a damaged file, so it writes only to memory.
    table = io.BytesIO()
    # Statistics would repeat the model as the column's minimum and maximum.
    pl.DataFrame({"model": [model]}).write_parquet(table, statistics=False)
    partial = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if destination.is_file():
                shutil.copymode(destination, partial)
            file.write(table.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def read_model(path: FilePath) -> bytes:
    """Read the one model in a file."""
    file = Path(path).expanduser()
    if file.is_dir():
        raise IsADirectoryError(f"'{path}' is a folder, not a model file")
    return _native.read_model(file)
