"""The limits that agentfn alone is held to."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median, quantiles

from bench.compare import SAMPLE_SECONDS
from bench.processes import Worker
from bench.script import Script

MAX_GROWTH = 12
MAX_STREAM_BYTES = 150_000


@dataclass(frozen=True)
class Figure:
    title: str
    value: float
    unit: str
    """ "s", "B" or "x"."""
    limit: float | None

    @property
    def missed(self) -> bool:
        return self.limit is not None and self.value > self.limit


@dataclass(frozen=True)
class Growth:
    """What ten times one size of the script costs."""

    name: str
    title: str
    script: Script
    size: str

    def measure(self, worker: Worker, rounds: int, seconds: float = SAMPLE_SECONDS) -> list[Figure]:
        size = getattr(self.script, self.size)
        scripts = self.script, self.script._replace(**{self.size: 10 * size})
        for script in scripts:
            worker.run("answer", script=script)

        def growth(probe: str, **options: float) -> float:
            small, large = (worker.run(probe, script=script, **options) for script in scripts)
            return large / small

        title = f"{self.title}, {size:,} to {10 * size:,}"
        cpu = median(growth("cpu", streams=1, seconds=seconds) for _ in range(rounds))
        return [
            Figure(f"{title}: CPU", cpu, "x", MAX_GROWTH),
            Figure(f"{title}: memory", growth("allocated"), "x", MAX_GROWTH),
        ]


@dataclass(frozen=True)
class Crowd:
    name: str
    streams: int

    def measure(self, worker: Worker, rounds: int) -> list[Figure]:
        each = worker.run("resident", script=Script(gap_ms=20, wait_for=self.streams))
        return [Figure(f"{self.streams:,} streams at once: memory for each", each, "B", MAX_STREAM_BYTES)]


@dataclass(frozen=True)
class Latency:
    name: str
    """Its function in `bench.latencies`."""
    title: str
    samples: int
    limit: float | None
    summary: Callable[[list[float]], float] = median
    unit: str = "s"

    def measure(self, worker: Worker, rounds: int) -> list[Figure]:
        value = self.summary(worker.run(self.name, samples=self.samples))
        return [Figure(self.title, value, self.unit, self.limit)]


def _p99(samples: list[float]) -> float:
    return quantiles(samples, n=100, method="inclusive")[-1]


HOLDS = (
    Growth("10x-chunks", "Chunks", Script(chunks=2000), "chunks"),
    Growth(
        "10x-argument", "Bytes of an argument", Script(tool_steps=1, argument_bytes=20_000), "argument_bytes"
    ),
    Growth("10x-history", "Messages of history", Script(tool_steps=1, history=1000), "history"),
    Growth("10x-batch", "Tool calls in one reply", Script(tool_steps=1, calls_per_step=20), "calls_per_step"),
    Growth("10x-steps", "Tool calls one after another", Script(tool_steps=10), "tool_steps"),
    Crowd("crowd", 5000),
    Latency("abort", "Abort to `ReactEndEvent`, 99th percentile", 1000, 0.010, _p99),
    Latency("sqlite", "Added to a turn by memory on SQLite", 100, 0.005),
    Latency("repl_cell", "A warm REPL cell", 1000, 0.002),
    Latency("repl_start", "A REPL's start and first cell", 7, None),
    Latency("sandbox_start", "A sandboxed start, over a plain one", 21, 2, unit="x"),
)
