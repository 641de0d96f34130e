"""The `gbm` binary, run as a user runs it, in a scratch folder that has data/."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest


class Shell:
    binary = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target")) / "debug/gbm"

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, *arguments, **options):
        defaults = {"cwd": self.folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = os.environ | {"HOME": str(self.folder), "TMPDIR": str(self.folder), "TERM": "xterm"}
        command = [self.binary, *map(str, arguments)]
        self.started.append(psutil.Popen(command, env=environment, text=True, **defaults | options))
        return self.started[-1]

    def run(self, *arguments, stdin=""):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(stdin, timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def results(self, *arguments):
        """The rows of each statement that gave any."""
        done = self.run("--format", "json", *arguments)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def rows(self, sql, *arguments):
        return self.results("-c", sql, *arguments)[-1]

    def error(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 1, done
        assert "panicked" not in done.stderr
        return done.stderr

    def stop(self):
        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.wait()


@pytest.fixture
def shell(tmp_path, data_folder):
    (tmp_path / "data").symlink_to(data_folder)
    shell = Shell(tmp_path)
    yield shell
    shell.stop()
