"""What a model is told of a cell that has stopped, because one of its calls must wait for approval."""

from collections import deque
from typing import Any, NamedTuple

from agentfn.repl.cell import Cell
from agentfn.repl.protocol import Finished

MOST_LISTED = 20
_SHORT_BYTES = 200
_UNSEEN_BYTES = 2000


class _Made(NamedTuple):
    name: str
    arguments: str
    ending: str
    is_unseen: bool


class CallLog:
    """A cell's latest tool calls. If it stops, its model must know which of them not to make again."""

    def __init__(self) -> None:
        self._latest: deque[_Made] = deque(maxlen=MOST_LISTED)
        self._count = 0

    def add(self, name: str, given: Any, answer: dict[str, str], is_unseen: bool) -> None:
        """`given` is the JSON of `[args, kwargs]`. An answer `is_unseen` if the cell had stopped by then."""
        told = answer.get("value", answer.get("message", "")) if is_unseen else ""
        ending = ("returned " if "value" in answer else "failed ") + told
        self._count += 1
        self._latest.append(_Made(name, given if len(given) <= _SHORT_BYTES else "...", ending, is_unseen))

    def text(self, cell: Cell) -> str:
        lines = [
            f"- tools.{name} with {arguments}: {cell.capped(ending.strip(), _UNSEEN_BYTES)}"
            + " (the cell had stopped by then)" * is_unseen
            for name, arguments, ending, is_unseen in self._latest
        ]
        last = f" The last {MOST_LISTED}:" if self._count > MOST_LISTED else ""
        return "\n".join(
            [f"The cell's other tool calls, {self._count} in all, have ended.{last}", *lines]
        ) * bool(lines)


def report_on(cell: Cell, finished: Finished, calls: CallLog, limit: int) -> str:
    """What the cell has done. It is stored with the pause, so it is redacted now."""
    number, lines = finished.failure and finished.failure.line, (cell.code or "").split("\n")
    if cell.lost_variables and finished.failure:
        place = f"The cell was stopped for a call that needed approval. {finished.failure.message}"
    elif finished.failure is None:
        place = "The cell had reached its end when a call from one of its threads needed approval."
    else:
        at = (
            f" in line {number}: `{lines[number - 1].strip()}`" if number and 0 < number <= len(lines) else ""
        )
        place = (
            f"The cell stopped for a call that needed approval{at}. That statement was not completed, and "
            "the rest has not run. Go on from there in a new cell, without repeating what has run."
        )
    parts = [cell.capped(place, limit), *cell.printed(limit), calls.text(cell)]
    report = "\n\n".join(filter(None, [*parts, "[Its figures are not shown.]" * bool(finished.images)]))
    return cell.redactor.text(report) if cell.redactor else report
