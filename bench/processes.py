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

JOB_SECONDS = 120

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
def _process(*command: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=_ENVIRONMENT, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Worker:
    process: subprocess.Popen[str]
    log: Path

    def run(self, probe: str, profile_to: Path | None = None, **options: Any) -> Any:
        """The result of a method of `Probes`, or of a function of `bench.latencies`."""
        job = json.dumps([probe, options, profile_to and str(profile_to)])
        with suppress(BrokenPipeError):  # told below, with the log's name
            os.write(self.process.stdin.fileno(), f"{job}\n".encode())
        if not select.select([self.process.stdout], [], [], JOB_SECONDS)[0]:
            raise Failed(f"no result within {JOB_SECONDS} s")
        if not (line := self.process.stdout.readline()):
            raise Failed(f"its process ended; see {self.log.name}")
        result = json.loads(line)
        if "error" in result:
            raise Failed(result["error"])
        return result["value"]


@dataclass
class Rig:
    url: str
    directory: Path
    """For logs and working directories."""

    @contextmanager
    def worker(self, library: Library) -> Iterator[Worker]:
        log = self.directory / f"{library.name}.log"
        command = (library.python, "-m", "bench.worker", library.client, self.url)
        with (
            tempfile.TemporaryDirectory(dir=self.directory) as scratch,
            log.open("a") as errors,
            _process(*command, cwd=scratch, stderr=errors) as process,
        ):
            yield Worker(process, log)


@contextmanager
def serving(directory: Path) -> Iterator[Rig]:
    with _process(sys.executable, "-m", "bench.server") as server:
        yield Rig(server.stdout.readline().strip(), directory)
