"""The comparisons as a chart: a panel of bars for each workload."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.compare import Comparison
from bench.libraries import AGENTFN, FLOOR, Library
from bench.report import amount

_COLOURS = {AGENTFN: "#0b6bcb", FLOOR: "#333333"}
_PEER_COLOUR = "#b4bac2"
# Text stays text, and ids are the same from run to run, so that the file is small and its diffs too.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "bench", "font.size": 9}


@matplotlib.rc_context(_STYLE)
def draw(comparisons: Sequence[Comparison], libraries: Sequence[Library], path: Path) -> None:
    rows = (len(comparisons) + 1) // 2
    figure = Figure(figsize=(9, 0.4 + 1.9 * rows), layout="constrained")
    figure.suptitle("The client's CPU time (wall time for first text and process start); shorter is better")
    for number, result in enumerate(comparisons, 1):
        axes, medians = figure.add_subplot(rows, 2, number), result.medians
        shown = [library for library in libraries if library in medians or library in result.failures]
        bars = axes.barh(
            [library.title for library in shown],
            [medians.get(library, 0) for library in shown],
            color=[_COLOURS.get(library, _PEER_COLOUR) for library in shown],
        )
        labels = [amount(medians[library]) if library in medians else "failed" for library in shown]
        axes.bar_label(bars, labels, padding=3)
        axes.set_title(result.workload.title, loc="left", fontsize=9, fontweight="bold")
        axes.set_ylim(len(libraries) - 0.5, -0.5)  # so that bars are equally thick in all panels
        axes.margins(x=0.2)
        axes.set_xticks([])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
