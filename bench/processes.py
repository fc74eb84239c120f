"""Starts the server and the libraries' processes, and talks to them."""

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.libraries import ROOT, Library

JOB_SECONDS = 300

_CA_FILE = "ca.pem"
# Nothing else is inherited, so no key, proxy or tracing setting of the user's reaches a library.
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(ROOT),
    "PYTHONUTF8": "1",
    "AGNO_TELEMETRY": "false",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Failed(Exception):
    """A library raised, gave a wrong result, or gave none."""


@contextmanager
def _process(
    *command: Any, env: dict[str, str] = _ENVIRONMENT, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=env, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Worker:
    process: subprocess.Popen[str]
    log: Path

    def run(self, probe: str, seconds_allowed: float = JOB_SECONDS, **options: Any) -> Any:
        """The result of a method of `Probes`, or of `module.function` in `bench`, which is given them."""
        job = json.dumps([probe, options])
        with suppress(BrokenPipeError):  # told below, with the log's name
            os.write(self.process.stdin.fileno(), f"{job}\n".encode())
        if not select.select([self.process.stdout], [], [], seconds_allowed)[0]:
            raise Failed(f"no result within {seconds_allowed} s")
        if not (line := self.process.stdout.readline()):
            raise Failed(f"its process ended; see {self.log.name}")
        result = json.loads(line)
        if "error" in result:
            raise Failed(result["error"])
        return result["value"]


@dataclass
class Rig:
    server: subprocess.Popen[str]
    origin: str
    tls_origin: str
    directory: Path
    """For logs and working directories."""

    def connections(self) -> int:
        """How many the server has accepted."""
        print(file=self.server.stdin, flush=True)
        return int(self.server.stdout.readline())

    @contextmanager
    def worker(self, library: Library, protocol: str = "chat", origin: str | None = None) -> Iterator[Worker]:
        log = self.directory / f"{library.name}.log"
        command = (library.python, "-m", "bench.worker", library.client, origin or self.origin, protocol)
        trust = {"SSL_CERT_FILE": str(self.directory / _CA_FILE)} if origin == self.tls_origin else {}
        with (
            tempfile.TemporaryDirectory(dir=self.directory) as scratch,
            log.open("a") as errors,
            _process(*command, env=_ENVIRONMENT | trust, cwd=scratch, stderr=errors) as process,
        ):
            yield Worker(process, log)


@contextmanager
def serving(directory: Path) -> Iterator[Rig]:
    with _process(sys.executable, "-m", "bench.server", directory / _CA_FILE) as server:
        yield Rig(server, server.stdout.readline().strip(), server.stdout.readline().strip(), directory)
