"""The results as Markdown, for the terminal and for the docs page."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from bench.compare import Comparison
from bench.counts import Counts
from bench.holds import Figure
from bench.libraries import AGENTFN, Library

_MARKED = re.compile(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)")


def amount(value: float, unit: str = "s") -> str:
    if unit == "s":
        value, unit = (value * 1e6, " µs") if abs(value) < 1e-3 else (value * 1e3, " ms")
    elif unit == "B":
        value, unit = value / 1000, " kB"
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rows = [head, *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def _judged(figure: Figure) -> list[str]:
    """A row of the table of targets."""
    verdict = (
        "**missed**"
        if figure.missed
        else "aim reached"
        if figure.aim and figure.reaches(figure.aim)
        else "reached"
    )
    bound = "at least" if figure.more_is_better else "at most"
    aim = amount(figure.aim, figure.unit) if figure.aim else ""
    return [
        figure.title,
        amount(figure.value, figure.unit),
        f"{bound} {amount(figure.limit, figure.unit)}",
        aim,
        verdict,
    ]


def _cell(result: Comparison, library: Library) -> str:
    if library not in result.samples:
        return "failed" if library in result.failures else ""
    samples, middle = result.samples[library], result.medians[library]
    return f"{amount(middle)} ±{(max(samples) - min(samples)) / 2 / middle:.0%}"


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"


@dataclass
class Report:
    libraries: Sequence[Library]
    rounds: int
    comparisons: list[Comparison] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    failed_holds: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    """By the measurement's name."""

    @property
    def failures(self) -> list[str]:
        failed = {
            **{result.workload.name: result.failures for result in self.comparisons},
            **{name: {AGENTFN: reason} for name, reason in self.failed_holds.items()},
            **{name: counts.failures for name, counts in self.counts.items()},
        }
        return [
            f"{library.title} failed `{name}`: {reason}"
            for name, reasons in failed.items()
            for library, reason in reasons.items()
        ]

    @property
    def _own_figures(self) -> list[Figure]:
        return [*self.figures, *(figure for counts in self.counts.values() for figure in counts.figures)]

    def markdown(self) -> str:
        """The figures, without their targets."""
        parts, titles = [], [library.title for library in self.libraries]
        if ratios := [result for result in self.comparisons if result.ratio is not None]:
            rows = [[r.workload.title, r.fastest_peer.title, f"{amount(r.ratio, 'x')} less"] for r in ratios]
            parts += [
                "### Against the fastest peer",
                _table(["Workload", "Fastest peer", "agentfn takes"], rows),
            ]
        if self.comparisons:
            rows = [
                [r.workload.title, *(_cell(r, each) for each in self.libraries)] for r in self.comparisons
            ]
            parts += [
                "### Times",
                f"Medians of {self.rounds} rounds, ± half their range. An empty cell is not measured.",
                _table(["Workload", *titles], rows),
            ]
        if counted := [row for counts in self.counts.values() for row in counts.rows.items()]:
            rows = [[title, *(str(row.get(each, "")) for each in self.libraries)] for title, row in counted]
            parts += ["### Connections and tokens", _table(["Count", *titles], rows)]
        if self._own_figures:
            rows = [[figure.title, amount(figure.value, figure.unit)] for figure in self._own_figures]
            parts += ["### agentfn alone", _table(["Measure", "Figure"], rows)]
        machine = f"{_hardware()}."
        for model in {counts.model for counts in self.counts.values()} - {""}:
            machine += f" Tokens are those of {model}, on xllamacpp {metadata.version('xllamacpp')}."
        versions = [[library.title, library.versions()] for library in self.libraries]
        parts += ["### Hardware and versions", machine, _table(["Library", "Packages"], versions)]
        if self.failures:
            parts += ["### Failures", "\n".join(f"- {failure}" for failure in self.failures)]
        return "\n\n".join(parts) + "\n"

    def targets(self) -> str:
        """How the figures stand to their targets. This is for the terminal only."""
        ratios = [
            Figure(
                f"{r.workload.title}, against {r.fastest_peer.title}",
                r.ratio,
                "x",
                r.workload.must,
                r.workload.aim,
                True,
            )
            for r in self.comparisons
            if r.ratio is not None
        ]
        rows = [_judged(figure) for figure in (*ratios, *self._own_figures) if figure.limit is not None]
        table = [_table(["Measure", "Figure", "Must be", "Aim", "Result"], rows)] if rows else []
        misses = [f"Missed: {miss}" for counts in self.counts.values() for miss in counts.misses]
        return "\n\n".join(["### Targets", *table, *misses]) + "\n" if table or misses else ""

    def write(self, page: Path) -> None:
        text, places = _MARKED.subn(lambda _: f"\n{self.markdown()}\n", page.read_text("utf-8"))
        if not places:
            raise ValueError(f"{page} lacks the comments that mark where the figures go")
        page.write_text(text, "utf-8")
