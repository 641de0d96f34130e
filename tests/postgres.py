"""Starts a real Postgres server on loopback for the tests. `make test` installs Postgres."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

PASSWORD = "hunter2 o'clock"
# This second loopback address also reaches the server, but the shell treats it as a remote host.
OTHER_HOST = "127.0.0.2"
INSTALLED = [*Path("/usr/lib/postgresql").glob("*/bin"), Path(__file__).parents[1] / ".venv/postgres/bin"]


def program(name):
    return shutil.which(name, path=os.pathsep.join([*map(str, INSTALLED), os.environ["PATH"]]))


def certificate(folder, name="server"):
    """Writes a self-signed certificate for the server's addresses and its key, and returns both paths."""
    paths = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    hosts = f"subjectAltName=IP:127.0.0.1,IP:{OTHER_HOST}"
    subject = ["-subj", "/CN=test", "-addext", hosts, "-addext", "basicConstraints=CA:FALSE"]
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


@dataclass
class Postgres:
    port: int
    folder: Path

    def url(self, database="postgres"):
        return f"postgres://test@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), password=PASSWORD, autocommit=True)

    def psql(self, sql):
        command = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.url()]
        return subprocess.check_output(command, input=sql, text=True, env=os.environ | {"PGPASSWORD": PASSWORD})


@contextmanager
def started():
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        os.chmod(folder, 0o777)
        # Postgres refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None

        def run(name, *arguments):
            subprocess.check_output([program(name), *arguments], cwd=folder, user=user)

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "--no-sync", "--username=test", "--auth=scram-sha-256", "--pwfile=password", "-E", "UTF8", "data")
        for path in certificate(Path(folder, "data")):
            shutil.chown(path, user or os.geteuid())
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        settings = f"-k {folder} -h 127.0.0.1,{OTHER_HOST} -p {port} -c fsync=off -c log_statement=all"
        settings += " -c ssl=on -c ssl_ca_file=server.crt"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)
        try:
            yield Postgres(port, Path(folder))
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
