"""Reads and writes model files, which are Parquet tables with one row and a `model` column."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import polars as pl

from polars_gbm import _fork, _native

FilePath: TypeAlias = str | os.PathLike[str]


def write_model(model: bytes, path: FilePath) -> None:
    """Write a model file. A local file is written under a temporary name and renamed, so it is never half written."""
    if _is_on_s3(path):
        with _s3_errors(f"cannot save to '{path}'"):
            return _write_parquet(model, str(path))
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"cannot save to '{path}': there is no folder '{destination.parent}'")
    _fork.check()
    # Polars would report a failed write as a damaged file, so Polars writes to memory and Python writes the file.
    table = io.BytesIO()
    _write_parquet(model, table)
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


def _write_parquet(model: bytes, destination: str | io.BytesIO) -> None:
    # Statistics would repeat the model as the column's minimum and maximum.
    pl.DataFrame({"model": [model]}).write_parquet(destination, statistics=False)


def read_model(path: FilePath) -> bytes:
    """Return the bytes of the one model in a file."""
    if _is_on_s3(path):
        with tempfile.TemporaryDirectory() as folder:
            with _s3_errors(f"cannot read '{path}'"):
                # Two rows are enough to tell one model from several.
                pl.scan_parquet(str(path), glob=False).head(2).sink_parquet(copy := Path(folder, "model.parquet"))
            return _native.read_model(copy, str(path))
    file = Path(path).expanduser()
    if file.is_dir():
        raise IsADirectoryError(f"'{path}' is a folder, not a model file. If it is a database, give the model's name")
    return _native.read_model(file, str(file))


def _is_on_s3(path: FilePath) -> bool:
    return isinstance(path, str) and path.startswith("s3://")


@contextmanager
def _s3_errors(prefix: str) -> Iterator[None]:
    """Re-raise an S3 error as an `OSError`, cut off after its message, because the rest may repeat the credentials."""
    _fork.check()
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        error_type = (
            FileNotFoundError if isinstance(error, FileNotFoundError) or "404 Not Found" in str(error) else OSError
        )
        failure = error_type(f"{prefix}: {str(error).split('</Message>')[0]}")
    else:
        return
    # Raising outside the handler keeps the original error, with any credentials, out of `__context__`.
    raise failure from None
