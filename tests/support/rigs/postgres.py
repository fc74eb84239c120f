"""A private PostgreSQL server and its pooler on loopback, from the system's own binaries."""

import gc
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

PASSWORD = "pg-secret-0123"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, process):
    """A process that does not come up is killed."""
    deadline = time.monotonic() + 60
    try:
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline, f"{process.args} did not come up"
            time.sleep(0.05)
    except BaseException:
        process.kill()
        process.wait()
        raise


class Postgres:
    def __init__(self, parent=None):
        self._parent = parent

    def __enter__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        assert found, "PostgreSQL is not installed; `make servers` installs it"
        self._bin = Path(found).parent
        self.home = Path(tempfile.mkdtemp(prefix="agentfn-postgres-", dir=self._parent))
        self.user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        self._names = itertools.count()
        (self.home / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.home, self.user)
        self._run(
            "initdb",
            "--username=test",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-sync",
        )
        self.port = free_port()  # as late as can be, since parallel tests take ports too
        options = f"-p {self.port} -h 127.0.0.1 -k {self.home}"
        self._run("pg_ctl", "--wait", "--log=log", "--options", options, "start")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop")
        shutil.rmtree(self.home)

    def new_database(self):
        """The URL of an empty database."""
        gc.collect()  # earlier tests' stores keep their connections until then, and the server has only 100
        name = f"test_{next(self._names)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, "--pgdata=data", *arguments]
        subprocess.run(command, check=True, cwd=self.home, user=self.user, stdout=subprocess.DEVNULL)


class PgBouncer:
    """In transaction mode, with so few sessions that clients keep getting each other's."""

    SESSIONS = 2

    def __init__(self, postgres):
        self._postgres = postgres

    def __enter__(self):
        program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
        assert program, "PgBouncer is not installed; `make servers` installs it"
        self.port, home = free_port(), self._postgres.home
        (home / "users").write_text(f'"test" "{PASSWORD}"\n')
        (home / "pgbouncer.ini").write_text(
            f"""[databases]
* = host=127.0.0.1 port={self._postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
logfile = pgbouncer.log
pool_mode = transaction
default_pool_size = {self.SESSIONS}
server_round_robin = 1
max_client_conn = 500
; Each test has a database of its own, whose sessions would use up the server's.
server_idle_timeout = 2
"""
        )
        command = [program, "--quiet", "pgbouncer.ini"]
        self._process = subprocess.Popen(command, cwd=home, user=self._postgres.user)
        wait_until(lambda: is_listening(self.port), self._process)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def new_database(self):
        """The URL of an empty database, through the pooler."""
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")
