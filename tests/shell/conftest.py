"""Fixtures that run the `gbm` binary as a user would, in a temporary folder that links to data/."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg
import pytest

from tests.postgres import PASSWORD, program
from tests.shell.databases import Postgres, Sqlite
from tests.shell.synchronisation import Gate, Relay, wait_until

# The scheduler fills a table of this name with its registered executors.
EXECUTORS = "CREATE TABLE __gbm_executors AS SELECT '' AS address; SELECT address FROM __gbm_executors"


@dataclass
class Cluster:
    address: str
    scheduler: object
    executors: list
    # Which messages pass through the gate: "from executors" (to the scheduler), "to executors", or none.
    gated: str | None = None
    gate: Gate | None = None

    def hold_when(self, condition):
        """Installs and returns a gate that blocks an executor's messages while `condition(executor)` is true."""
        self.gate = Gate(condition)
        return self.gate

    @property
    def port(self):
        return int(self.address.split(":")[1])


class Shell:
    binary = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target")) / "debug/gbm"

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        self.relays = []
        self.variables = {}

    def start(self, *arguments, **options):
        defaults = {"cwd": self.folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = os.environ | {"HOME": str(self.folder), "TMPDIR": str(self.folder), "TERM": "xterm"}
        environment |= self.variables
        command = [self.binary, *map(str, arguments)]
        self.started.append(psutil.Popen(command, env=environment, text=True, **defaults | options))
        return self.started[-1]

    def run(self, *arguments, stdin=""):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(stdin, timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def results(self, *arguments):
        """Runs the shell, and returns the rows of each statement that produced any."""
        done = self.run("--format", "json", *arguments)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def rows(self, sql, *arguments):
        """Runs `sql`, and returns the last result that has rows."""
        return self.results("-c", sql, *arguments)[-1]

    def error(self, *arguments):
        """Runs the shell, checks that it fails without a panic, and returns its standard error."""
        done = self.run(*arguments)
        assert done.returncode == 1, done
        assert "panicked" not in done.stderr
        return done.stderr

    def start_cluster(self, executors, *arguments, gated=None, **options):
        """Starts a scheduler and `executors` executors. Each has one task slot and receives `arguments`."""
        options = {"stderr": None} | options
        scheduler = self.start("scheduler", "--bind", "127.0.0.1:0", "--executor-timeout", 7, **options)
        cluster = Cluster(scheduler.stdout.readline().split()[-1], scheduler, [], gated)
        for _ in range(executors):
            self.add_executor(cluster, *arguments, **options)
        return cluster

    def add_executor(self, cluster, *arguments, **options):
        def relay(address, port):
            self.relays.append(Relay(address, port, lambda: cluster.gate and cluster.gate.pass_through(executor)))
            return self.relays[-1].address

        scheduler = relay(("127.0.0.1", 0), cluster.port) if cluster.gated == "from executors" else cluster.address
        host = "127.0.0.2" if cluster.gated == "to executors" else "127.0.0.1"
        work_folder = self.folder / f"executor-{len(self.started)}"
        work_folder.mkdir()
        arguments = ["--scheduler", scheduler, "--advertise", host, "--work-dir", work_folder, "--tasks", 1, *arguments]
        executor = self.start("executor", *arguments, **{"stderr": None} | options)
        executor.work_folder = work_folder
        port = int(executor.stdout.readline().removeprefix("Executor listening on 127.0.0.1:").split(",")[0])
        if cluster.gated == "to executors":
            relay((host, port), port)
        cluster.executors.append(executor)
        wait_until(lambda: {"address": f"{host}:{port}"} in self.rows(EXECUTORS, "--cluster", cluster.address))

    def stop(self):
        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.wait()
        for relay in self.relays:
            relay.close()


@pytest.fixture
def shell(tmp_path, data_folder):
    (tmp_path / "data").symlink_to(data_folder)
    shell = Shell(tmp_path)
    yield shell
    shell.stop()


@pytest.fixture
def sqlite(shell):
    """Returns an empty SQLite database."""
    return Sqlite(shell.folder)


@pytest.fixture
def pg(shell, postgres):
    """Yields an empty database on the Postgres server that the tests share."""
    shell.variables["PGPASSWORD"] = PASSWORD
    with closing(Postgres(postgres)) as database:
        yield database


@pytest.fixture(params=["sqlite", "pg"])
def db(request):
    """Runs the test once with each kind of database."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def twin(shell, db):
    """Yields a second database of the same kind as `db`. Tests change it with the native client, as a reference."""
    if isinstance(db, Sqlite):
        yield Sqlite(shell.folder, "twin.sqlite")
    else:
        with closing(Postgres(db.server)) as database:
            yield database


class Server:
    """`gbm serve` on a free loopback port, serving the folder `root`."""

    def __init__(self, shell):
        self.shell, self.root = shell, shell.folder / "root"
        shutil.copytree(shell.folder / "data", self.root / "data")
        shell.variables["GBM_PASSWORD"] = self.password = "open sesame"

    def start(self, *arguments, setup="", **options):
        (self.shell.folder / "setup.sql").write_text(setup)
        command = ["serve", "--bind", "127.0.0.1:0", "--root", "root", "-f", "setup.sql", *arguments]
        self.process, self.printed = self.shell.start(*command, stderr=None, **options), ""
        while not (line := self.process.stdout.readline()).startswith("Listening on"):
            assert line
            self.printed += line
        self.port = int(line.split(":")[1])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        return self

    def url(self, scheme="postgresql"):
        return f"{scheme}://ann:{quote(self.password)}@127.0.0.1:{self.port}/any"

    def connect(self, **options):
        login = {"host": "127.0.0.1", "port": self.port, "user": "ann", "dbname": "any", "password": self.password}
        return psycopg.connect(**login | {"autocommit": True} | options)

    def psql(self, *arguments):
        command = [program("psql"), "-XA", "-v", "ON_ERROR_STOP=1", f"postgres://ann@127.0.0.1:{self.port}/any"]
        environment = os.environ | {"PGPASSWORD": self.password}
        done = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture
def server(shell):
    return Server(shell)
