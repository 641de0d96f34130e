"""A SQLite file and a Postgres database for the shell to attach. Each can also be used through its native client."""

import os
import sqlite3
import subprocess
import uuid
from contextlib import closing

from tests.postgres import PASSWORD, program


class Sqlite:
    def __init__(self, folder, name="crm.sqlite"):
        self.path = folder / name
        self.attach = f"ATTACH '{name}' AS db;"
        self.script("PRAGMA user_version = 1")

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None, timeout=60))

    def script(self, sql):
        with self.connect() as connection:
            connection.executescript(sql)

    def rows(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def attempt(self, statements):
        """Runs each statement with SQLite itself, and ignores errors."""
        with self.connect() as connection:
            connection.execute("PRAGMA synchronous = OFF")
            for sql in statements:
                try:
                    connection.execute(sql)
                except sqlite3.Error:
                    continue

    def dump(self):
        """Returns every schema object and every row. Quotes and spaces are removed from CREATE statements."""
        entries = []
        for kind, name, sql in self.rows("SELECT type, name, sql FROM sqlite_schema ORDER BY name"):
            entries.append((kind, name, "".join((sql or "").replace('"', "").split())))
            if kind == "table":
                entries += [f"{name}: {row!r}" for row in self.rows(f'SELECT * FROM "{name}"')]
        return entries


class Postgres:
    def __init__(self, server):
        self.server, self.name = server, f"d{uuid.uuid4().hex}"
        server.psql(f"CREATE DATABASE {self.name}")
        self.url = server.url(self.name)
        self.attach = f"ATTACH '{self.url}' AS db;"

    def close(self):
        self.server.psql(f"DROP DATABASE {self.name} WITH (FORCE)")

    def connect(self):
        return self.server.connect(self.name)

    def script(self, sql):
        with self.connect() as connection:
            connection.execute(sql)

    def rows(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def run_program(self, name, *arguments, stdin=""):
        command, environment = [program(name), *arguments, self.url], os.environ | {"PGPASSWORD": PASSWORD}
        return subprocess.run(command, input=stdin, env=environment, text=True, capture_output=True, check=True).stdout

    def attempt(self, statements):
        """Runs each statement with psql, and ignores errors."""
        self.run_program("psql", "-Xq", stdin="".join(f"{sql};\n" for sql in statements))

    def dump(self):
        """Returns the lines of `pg_dump`, without comments and the random key that differs between dumps."""
        lines = self.run_program("pg_dump", "--inserts").splitlines()
        return [line for line in lines if line and not line.startswith(("--", "\\restrict", "\\unrestrict"))]

    def add_role(self):
        """Creates a role that may only log in. Returns its name and the ATTACH statement that uses it."""
        role, password = f"r{uuid.uuid4().hex}", PASSWORD.replace("'", "''")
        self.script(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
        return role, self.attach.replace("//test@", f"//{role}@")

    def waiting(self):
        """Returns the ids of the backend processes that are waiting for a lock."""
        return self.rows(
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
