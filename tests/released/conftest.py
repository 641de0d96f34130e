import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.released.programs import MODELS, ROWS, training_rows


class Program:
    """The `gbm` binary, in a folder that has the rows as t.parquet and the rows to train on as train.parquet."""

    binary = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target")) / "debug/gbm"

    def __init__(self, folder):
        self.folder = folder
        ROWS.write_parquet(folder / "t.parquet")
        training_rows().write_parquet(folder / "train.parquet")
        self.tables = {"t": folder / "t.parquet", "train": folder / "train.parquet"}
        self.tables |= {f"m_{path.stem}": path.with_suffix(".parquet") for path in MODELS.glob("*.json")}

    def start(self, *arguments, **streams):
        command = [self.binary, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, text=True, stdout=subprocess.PIPE, **streams)

    def run(self, *arguments, stdin=""):
        command = [self.binary, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, input=stdin, text=True, capture_output=True, timeout=120)

    def rows(self, query, *arguments):
        views = [
            f"CREATE VIEW {name} AS SELECT * FROM '{path}';" for name, path in self.tables.items() if name in query
        ]
        done = self.run("--format", "json", *arguments, "-c", "".join(views) + query)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("released"))
