"""The workloads that every library runs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import median

from bench.libraries import AGENTFN, Library
from bench.processes import Failed, Rig, Worker
from bench.script import Script

SAMPLE_SECONDS = 0.3


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    script: Script
    must: float
    """How many times less than the fastest peer agentfn must take."""
    aim: float
    streams: int = 1
    per_chunk: bool = False
    cold: bool = False
    """Timed on the wall clock from the start of a new process."""

    def warm_up(self, worker: Worker) -> None:
        worker.run("answer", script=self.script._replace(chunks=20), streams=self.streams)

    def cpu(self, worker: Worker, seconds: float) -> float:
        spent = worker.run("cpu", script=self.script, streams=self.streams, seconds=seconds)
        return spent / (self.script.chunks * self.streams) if self.per_chunk else spent


WORKLOADS = (
    Workload("chunks", "A 2,000-chunk reply, per chunk", Script(chunks=2000), 7, 10, per_chunk=True),
    Workload("turn", "A turn: one tool call, then 20 chunks", Script(tool_steps=1), 5, 10),
    Workload(
        "history", "That turn after 1,000 messages of 500 bytes", Script(tool_steps=1, history=1000), 10, 20
    ),
    Workload(
        "argument",
        "A 20 kB tool argument in 8-byte pieces",
        Script(tool_steps=1, argument_bytes=20_000),
        5,
        10,
    ),
    Workload(
        "streams",
        "200 streams, a chunk every 20 ms, per chunk",
        Script(chunks=100, gap_ms=20),
        2.5,
        4,
        streams=200,
        per_chunk=True,
    ),
    Workload("start", "Process start to first answer", Script(), 2, 3, cold=True),
)


@dataclass
class Comparison:
    workload: Workload
    samples: dict[Library, list[float]]
    failures: dict[Library, str] = field(default_factory=dict)

    @property
    def medians(self) -> dict[Library, float]:
        return {library: median(samples) for library, samples in self.samples.items()}

    @property
    def fastest_peer(self) -> Library | None:
        return min(
            (library for library in self.samples if library.is_peer), key=self.medians.get, default=None
        )

    @property
    def ratio(self) -> float | None:
        if self.fastest_peer is None or AGENTFN not in self.samples:
            return None
        return self.medians[self.fastest_peer] / self.medians[AGENTFN]


def compare(
    rig: Rig, workload: Workload, libraries: Sequence[Library], rounds: int, seconds: float = SAMPLE_SECONDS
) -> Comparison:
    """A sample from each library in turn, `rounds` times. One that fails drops out, with its reason."""
    result = Comparison(workload, {library: [] for library in libraries})

    @contextmanager
    def noting_failure(library: Library) -> Iterator[None]:
        try:
            yield
        except Failed as failure:
            result.failures[library] = str(failure)
            del result.samples[library]

    with ExitStack() as stack:
        workers = {}
        for library in libraries:
            with noting_failure(library):
                workers[library] = stack.enter_context(rig.worker(library))
                workload.warm_up(workers[library])  # this also leaves all that it imports compiled
        for number in range(rounds):
            order = list(result.samples)
            for library in order[::-1] if number % 2 else order:
                with noting_failure(library):
                    result.samples[library].append(
                        _cold_start(rig, library, workload.script)
                        if workload.cold
                        else workload.cpu(workers[library], seconds)
                    )
    return result


def _cold_start(rig: Rig, library: Library, script: Script) -> float:
    began = time.perf_counter()
    with rig.worker(library) as worker:
        worker.run("answer", script=script)
        return time.perf_counter() - began
