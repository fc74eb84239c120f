"""A private PostgreSQL server on loopback, from the system's own binaries."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

PASSWORD = "pg-secret-0123"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __enter__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        assert found, "PostgreSQL is not installed; `make servers` installs it"
        self._bin = Path(found).parent
        self._home = Path(tempfile.mkdtemp(prefix="agentfn-postgres-"))
        self._user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        self._names = itertools.count()
        self.port = free_port()
        (self._home / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._home, self._user)
        self._run(
            "initdb",
            "--username=test",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-sync",
        )
        options = f"-p {self.port} -h 127.0.0.1 -k {self._home}"
        self._run("pg_ctl", "--wait", "--log=log", "--options", options, "start")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop")
        shutil.rmtree(self._home)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{next(self._names)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, "--pgdata=data", *arguments]
        subprocess.run(command, check=True, cwd=self._home, user=self._user, stdout=subprocess.DEVNULL)
