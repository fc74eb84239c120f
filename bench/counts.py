"""What is counted and not timed: connections, and tokens on llama.cpp's real server."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bench.holds import Figure
from bench.libraries import AGENTFN, FLOOR, Library
from bench.meter import Meter
from bench.processes import Failed, Rig, Worker
from bench.script import MODELS, Script
from bench.tasks import QUESTIONS, TICKETS

LEAST_CACHED = 90


@dataclass
class Counts:
    """What one of the measurements below has found."""

    rows: dict[str, dict[Library, int]] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    failures: dict[Library, str] = field(default_factory=dict)
    misses: list[str] = field(default_factory=list)
    model: str = ""

    @contextmanager
    def noting_failure(self, library: Library) -> Iterator[None]:
        try:
            yield
        except Failed as failure:
            self.failures[library] = str(failure)


@dataclass(frozen=True)
class Connections:
    name: str
    turns: int

    def measure(self, rig: Rig, libraries: Sequence[Library], meter: Meter) -> Counts:
        counts = Counts()
        for protocol in MODELS:
            row = counts.rows[f"TLS connections for {self.turns} turns, `{protocol}`"] = {}
            for library in (library for library in libraries if protocol in library.protocols):
                with counts.noting_failure(library), rig.worker(library, protocol, rig.tls_origin) as worker:
                    before = rig.connections()
                    for _ in range(self.turns):
                        worker.run("answer", script=Script(chunks=3, tool_steps=1, gap_ms=2))
                    row[library] = rig.connections() - before
            if row.get(AGENTFN, 1) > 1:
                counts.misses.append(f"agentfn opens {row[AGENTFN]} connections on `{protocol}`, not one")
        return counts


@dataclass(frozen=True)
class AddedTokens:
    """The first request's prompt. Only agentfn and the leanest peer get all the tasks, which is slow."""

    name: str
    title: str
    probe: str
    tasks: int

    def measure(self, rig: Rig, libraries: Sequence[Library], meter: Meter) -> Counts:
        counts, tokens, right = Counts(model=meter.path.name), {}, {}

        def run(library: Library, tasks: int) -> list[bool | None]:
            meter.prompts.clear()
            with rig.worker(library, origin=meter.origin) as worker:
                verdicts = [worker.run(self.probe, number=number) for number in range(tasks)]
            if not meter.prompts:
                raise Failed("llama.cpp has answered none of its requests")
            tokens[library] = meter.prompts[0].tokens
            return verdicts

        for library in libraries:
            with counts.noting_failure(library):
                run(library, 1)
        leanest = min((library for library in tokens if library.is_peer), key=tokens.get, default=None)
        for library in (AGENTFN, leanest) if leanest and AGENTFN in tokens else ():
            with counts.noting_failure(library):
                if None in (verdicts := run(library, self.tasks)):
                    raise Failed(f"it gave no value for {verdicts.count(None)} of the tasks")
                right[library] = sum(verdicts)
        counts.rows[f"Prompt tokens {self.title}"] = tokens
        if FLOOR in tokens:
            counts.rows[f"Of those, added by the library {self.title}"] = {
                library: count - tokens[FLOOR] for library, count in tokens.items()
            }
        counts.rows[f"Right answers of {self.tasks} {self.title}"] = right
        if len(right) == 2 and tokens[AGENTFN] > tokens[leanest] and right[AGENTFN] <= right[leanest]:
            extra = tokens[AGENTFN] - tokens[leanest]
            counts.misses.append(
                f"{self.title}, {extra} tokens more than {leanest.title} buy no right answer"
            )
        return counts


@dataclass(frozen=True)
class OwnTokens:
    """A conversation of so many turns, or look-ups, that only agentfn holds."""

    name: str
    figures: Callable[[Worker, Meter, int], list[Figure]]
    size: int

    def measure(self, rig: Rig, libraries: Sequence[Library], meter: Meter) -> Counts:
        if AGENTFN not in libraries:
            return Counts()
        counts = Counts(model=meter.path.name)
        with counts.noting_failure(AGENTFN), rig.worker(AGENTFN, origin=meter.origin) as worker:
            counts.figures = self.figures(worker, meter, self.size)
        return counts


def _totals(title: str, prompt_tokens: list[int]) -> list[Figure]:
    return [
        Figure(f"{title}: model calls", len(prompt_tokens), ""),
        Figure(f"{title}: prompt tokens", sum(prompt_tokens), ""),
    ]


def _cached_share(worker: Worker, meter: Meter, turns: int) -> list[Figure]:
    meter.forget()
    worker.run("conversations.with_memory", turns=turns, seconds_allowed=60 * turns)
    title, tokens = f"{turns} turns with a tool and memory", [prompt.tokens for prompt in meter.prompts]
    share = 100 * sum(prompt.cached for prompt in meter.prompts) / sum(tokens)
    cached = Figure(f"{title}: served from the cache", share, "%", LEAST_CACHED, more_is_better=True)
    return [*_totals(title, tokens), cached]


def _look_ups(worker: Worker, meter: Meter, orders: int) -> list[Figure]:
    figures = []
    for way in ("one by one", "in one reply", "in one cell"):
        requests = worker.run("conversations.look_ups", way=way, orders=orders)
        figures += _totals(f"{orders} look-ups {way}", [*map(meter.count, requests)])
    return figures


COUNTS = (
    Connections("connections", 20),
    AddedTokens("tool-tokens", "with one tool", "tasks.with_tool", len(QUESTIONS)),
    AddedTokens("typed-tokens", "with a typed result", "tasks.typed", len(TICKETS)),
    OwnTokens("cache", _cached_share, 20),
    OwnTokens("look-ups", _look_ups, 50),
)
