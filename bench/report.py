"""The results as Markdown, for the terminal and for the docs page."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.compare import Comparison
from bench.holds import Figure
from bench.libraries import Library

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


def _verdict(result: Comparison) -> str:
    if result.ratio < result.workload.must:
        return "**missed**"
    return "reached" if result.ratio < result.workload.aim else "aim reached"


def _cell(result: Comparison, library: Library) -> str:
    if library in result.failures:
        return "failed"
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

    @property
    def failures(self) -> list[str]:
        return [
            f"{library.title} failed `{result.workload.name}`: {reason}"
            for result in self.comparisons
            for library, reason in result.failures.items()
        ] + [f"agentfn failed `{name}`: {reason}" for name, reason in self.failed_holds.items()]

    @property
    def misses(self) -> list[str]:
        return [
            f"Missed: {r.workload.title}: {amount(r.ratio, 'x')}, must reach {r.workload.must}x"
            for r in self.comparisons
            if r.ratio is not None and r.ratio < r.workload.must
        ] + [
            f"Missed: {f.title}: {amount(f.value, f.unit)}, limit {amount(f.limit, f.unit)}"
            for f in self.figures
            if f.missed
        ]

    def markdown(self) -> str:
        parts = []
        if ratios := [result for result in self.comparisons if result.ratio is not None]:
            head = ["Workload", "Fastest peer", "agentfn takes", "Must reach", "Aim", "Result"]
            rows = [
                [
                    r.workload.title,
                    r.fastest_peer.title,
                    f"{amount(r.ratio, 'x')} less",
                    f"{r.workload.must}x",
                    f"{r.workload.aim}x",
                    _verdict(r),
                ]
                for r in ratios
            ]
            parts += ["### Against the fastest peer", _table(head, rows)]
        if self.comparisons:
            head = ["Workload", *(library.title for library in self.libraries)]
            rows = [
                [r.workload.title, *(_cell(r, each) for each in self.libraries)] for r in self.comparisons
            ]
            parts += [
                "### Times",
                f"Medians of {self.rounds} rounds, ± half their range.",
                _table(head, rows),
            ]
        if self.figures:
            rows = [
                [f.title, amount(f.value, f.unit)]
                + (
                    ["", ""]
                    if f.limit is None
                    else [amount(f.limit, f.unit), "**missed**" if f.missed else "held"]
                )
                for f in self.figures
            ]
            parts += ["### agentfn alone", _table(["Measure", "Figure", "Limit", "Result"], rows)]
        versions = [[library.title, library.versions()] for library in self.libraries]
        parts += ["### Hardware and versions", f"{_hardware()}.", _table(["Library", "Packages"], versions)]
        if problems := self.failures + self.misses:
            parts += ["### Failures and misses", "\n".join(f"- {problem}" for problem in problems)]
        return "\n\n".join(parts) + "\n"

    def write(self, page: Path) -> None:
        text, places = _MARKED.subn(lambda _: f"\n{self.markdown()}\n", page.read_text("utf-8"))
        if not places:
            raise ValueError(f"{page} lacks the comments that mark where the figures go")
        page.write_text(text, "utf-8")
