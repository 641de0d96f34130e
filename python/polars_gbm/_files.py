"""Model files: Parquet tables with one row and a `model` column."""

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
    """Write beside the file and rename, so that a reader or a crash meets the old model or the new one."""
    # Statistics would repeat the model as the column's minimum and maximum.
    if _is_on_s3(path):
        with _store_errors(f"cannot save to '{path}'"):
            return pl.DataFrame({"model": [model]}).write_parquet(str(path), statistics=False)
    destination = Path(path).expanduser().resolve()
    if not destination.parent.is_dir():
        raise FileNotFoundError(f"cannot save to '{path}': there is no folder '{destination.parent}'")
    _fork.check()
    # Polars would report a failed write as a damaged file, so it writes only to memory.
    table = io.BytesIO()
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
    if _is_on_s3(path):
        with tempfile.TemporaryDirectory() as folder:
            with _store_errors(f"cannot read '{path}'"):
                # Two rows are enough to tell one model from several.
                pl.scan_parquet(str(path), glob=False).head(2).sink_parquet(copy := Path(folder, "model.parquet"))
            return _native.read_model(copy, str(path))
    file = Path(path).expanduser()
    if file.is_dir():
        raise IsADirectoryError(f"'{path}' is a folder, not a model file")
    return _native.read_model(file, str(file))


def _is_on_s3(path: FilePath) -> bool:
    return isinstance(path, str) and path.startswith("s3://")


@contextmanager
def _store_errors(lead: str) -> Iterator[None]:
    """After its message, an error from S3 may repeat the credentials that it was given."""
    _fork.check()
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        kind = FileNotFoundError if isinstance(error, FileNotFoundError) or "404 Not Found" in str(error) else OSError
        failure = kind(f"{lead}: {str(error).split('</Message>')[0]}")
    else:
        return
    raise failure from None
