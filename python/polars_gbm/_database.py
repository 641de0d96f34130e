"""Reads a named model from the folder in which `gbm --database` keeps it. See docs/internals/database-format.md."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from polars_gbm._files import FilePath

_LATEST_FORMAT = 1


def read_named_model(path: FilePath, name_and_version: str) -> bytes:
    """Return the bytes of a model's current version, or with `name@2` of the version that has this number."""
    folder = Path(path).expanduser().resolve()
    models = _read_models(folder)
    name, has_version, number = name_and_version.partition("@")
    # `CREATE MODEL Churn` makes the name `churn`.
    model = models.get(name) or models.get(name.lower())
    if model is None:
        raise ValueError(f"there is no model '{name}' in '{path}'. There are: {', '.join(models) or 'none'}")
    versions = {str(index): version for index, version in enumerate(model["versions"], start=1)}
    version = versions.get(number if has_version else str(model["current"]))
    if version is None:
        raise ValueError(f"the model '{name}' has no version {number}. Its latest is {len(versions)}")
    return (folder / "data" / Path(version["file"]).name).read_bytes()


def _read_models(folder: Path) -> dict[str, Any]:
    catalog = folder / "catalog.sqlite"
    if not catalog.is_file():
        raise FileNotFoundError(f"'{folder}' is not a database folder: it has no {catalog.name}")
    try:
        # With `rw`, SQLite can undo a commit that a crash cut short. It opens a protected file for reading only.
        with closing(sqlite3.connect(f"{catalog.as_uri()}?mode=rw", uri=True)) as connection:
            [folder_format] = connection.execute("PRAGMA user_version").fetchone()
            if folder_format > _LATEST_FORMAT:
                raise ValueError(f"'{folder}' has the format {folder_format}, from a later release. Upgrade polars-gbm")
            rows = connection.execute("SELECT name, definition FROM entries WHERE kind = 'model' ORDER BY name")
            return {name: json.loads(definition) for name, definition in rows}
    except sqlite3.Error as error:
        raise OSError(f"cannot read '{catalog}': {error}") from None
