"""A turn's times, worked out from its events, and the rows that say what else it has waited for.

A timed part has these `details`:

- `at` and `until`: its place on the turn's clock, which stands still while the turn only waits for answers.
- `seconds`: its one time, once it is over, and only if it has run and the events tell for how long.
- `first_event` and `last_event`: a run's id and an event's number. `at` is on the clock of the first's run.
- `worked`: while it is paused, its seconds so far, from which a later turn may go on.
"""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct, to_builtins

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.waits import WaitEvent
from agentfn.view.parts import Added, Change, Changed, Part, Removed, TurnView
from agentfn.view.stopwatch import Stopwatch
from agentfn.view.totals import Totals

SHORTEST_HOOK = 0.005
"""In seconds. A quicker hook keeps no row, since there are several for each call."""
_IDLE = ("approval", "form", "input", "external", "queue")
_PENDING = {"approval": "approval", "input": "form", "external": "external"}
_RETRY = ("retry", "")

WaitKey = tuple[str, str]
"""What is waited for, and its name."""


class Arrival(Struct):
    """What came before a served turn was stored. This is a stored format."""

    time: float
    """When its message reached the server, in seconds since the epoch."""
    screening: float = 0
    """The seconds that the `on_message` hooks took there."""


@dataclass(eq=False)
class _Row:
    part: Part
    watch: Stopwatch
    waits: dict[WaitKey, list["_Row"]] = field(default_factory=dict)
    """Those that are open, the earliest first."""
    panes: list[Part] = field(default_factory=list)
    """A call's nested agents."""
    answered: list[Part] = field(default_factory=list)
    """The approval that has resumed the call. Only the call's end says whether it was refused."""
    has_run: bool = False
    """The call has run before a pause, of which its end event knows nothing."""
    is_lost: bool = False
    """Nobody knows for how long it has worked."""
    is_carried: bool = False


class Timeline:
    """It writes into the `details` of the parts that it is given. `take_changes` has all else."""

    def __init__(self, view: TurnView, arrival: Arrival | None) -> None:
        self._view, self._arrival = view, arrival
        self._root = _Row(Part(id="", kind="agent"), Stopwatch())
        self._rows = {"": self._root}
        """Those that are open, by their parts' ids. Waits are only in their owners'."""
        self._totals, self._began, self._count = Totals(), 0.0, 0
        self._changes: list[Change] = []

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def carry(self, part: Part) -> None:
        """Take over an open part of the previous turn, where it keeps its place."""
        if (worked := part.details.get("worked")) is None:  # an earlier version has paused it
            return
        outer = self._rows.get(part.details.get("cell") or part.started_by or part.pane, self._root)
        watch = Stopwatch((outer.watch,), worked)
        self._rows[part.id] = _Row(part, watch, has_run=worked > 0, is_carried=True)
        outer.panes += [part] * (part.kind == "agent")

    def begin_turn(self, event: ev.ReactStartEvent) -> None:
        time = _time(event) - event.preparation_time
        if not self._began:
            arrival = self._arrival or Arrival(time)
            screening = arrival.screening
            self._began = min(arrival.time, time - screening)  # a worker's clock may be behind
            self._root.watch.worked = time - self._began
            ready = _time(event) - self._began
            self._totals.preparing = screening, ready, ready - screening
            if screening:
                about = {"at": 0, "until": screening, "seconds": screening}
                self._add_wait(self._root, "screening", "on_message", event, "done", about)
        self._root.watch.start(time)
        self._sum_up(_time(event))

    def begin(self, part: Part, event: ReActEvent, within: Part | None = None) -> None:
        """Start or resume a part. `within` is the part that it works for, if that is not just its agent."""
        time = _time(event) - (event.preparation_time if isinstance(event, ev.ReactStartEvent) else 0)
        agent = self._rows.get(part.pane, self._root)
        self._end_waits(agent, event, "done", _RETRY)
        if (row := self._rows.get(part.id)) is None:
            outer = self._rows.get(within.id, agent) if within else agent
            watch = Stopwatch((agent.watch if part.is_fork else outer.watch,))  # a fork runs beside its cell
            # An earlier version has begun it in another turn.
            row = self._rows[part.id] = _Row(part, watch, is_lost="first_event" in part.details)
            outer.panes += [part] * (part.kind == "agent" and not part.is_fork and outer is not agent)
            if part.kind == "step":
                self._totals.model_calls += 1
            if not row.is_lost:
                _note(part, at=self._clock(time), first_event=_place_of(event))
        else:
            row.answered = [wait.part for wait in row.waits.get(("approval", ""), ())]
            self._end_waits(row, event, "done")
            if not row.is_carried:
                _note(part, until=None)
            elif row.watch.outer == (self._root.watch,):  # its own row stays in the previous turn
                row.watch.outer = (
                    self._begin_wait(self._root, ("earlier", part.id), event, part.name).watch,
                )
        row.watch.start(time)
        self._sum_up(_time(event))

    def end(self, part: Part, event: ReActEvent, is_own_event: bool = True) -> None:
        if (row := self._rows.pop(part.id, None)) is None:
            return
        watch, time = row.watch, _time(event)
        has_run = watch.worked > 0 or watch.since is not None
        if isinstance(event, ev.ToolCallEndEvent):
            has_run &= event.was_run or row.has_run
            # Events of earlier versions say neither when an approver has answered, nor when a run restarts.
            for wait in row.waits.get(("approval", ""), ()):
                wait.is_lost = event.was_run
        row.is_lost |= isinstance(event, ev.LLMCallErrorEvent) and event.failover
        watch.stop(time)
        is_refused = isinstance(event, ev.ToolCallEndEvent) and event.status == "refused"
        self._end_waits(row, event, "refused" if is_refused else "stopped")
        for answered in row.answered if is_refused else ():
            answered.status = "refused"
            self._changes.append(Changed(answered, ("status",)))
        self._end_waits(self._root, event, "done", ("earlier", part.id))
        seconds = round(watch.worked, 6) if has_run and not row.is_lost else None
        _note(part, seconds=seconds, worked=None, last_event=_place_of(event) if is_own_event else None)
        if not row.is_carried:
            _note(part, until=self._clock(time))
        if len(row.panes) == 1 and seconds is not None:  # to a person, the call and its agent are one thing
            self.end(pane := row.panes[0], event, is_own_event=False)
            if "seconds" in pane.details:
                _note(pane, seconds=seconds)
                self._changes.append(Changed(pane, ("details",)))
        self._sum_up(time)

    def count(self, paid: dict[str, Any]) -> dict[str, Any]:
        self._totals.count(paid)
        return paid

    def settle(self, paid: dict[str, Any]) -> None:
        """The turn's own sums also have the agents that a tool has merely awaited, and failed attempts."""
        self._totals.start_over(paid)

    def pause(self, part: Part | None, event: ReActEvent) -> None:
        """None stands for the turn itself."""
        if (row := self._rows.get(part.id if part else "")) is None:
            return
        if part and (kind := part.waits_for):
            if (key := (_PENDING[kind], "")) not in row.waits:
                self._begin_wait(row, key, event)
            if kind == "external":
                row.watch.reset(_time(event))
        row.watch.pause(_time(event))
        row.has_run = row.watch.worked > 0
        _note(row.part, worked=row.watch.worked)
        if not row.is_carried:
            _note(row.part, until=self._clock(_time(event)))
        self._sum_up(_time(event))

    def end_turn(self, event: ReActEvent) -> None:
        self._root.watch.stop(_time(event))
        self._end_waits(self._root, event, "stopped")
        self._sum_up(_time(event))

    def begin_wait(self, owner: Part | None, event: ReActEvent, reason: str, name: str = "") -> None:
        """`owner` is the call, the model call or the child that waits, or None for the turn."""
        if (row := self._rows.get(owner.id if owner else "")) is None:
            return
        self._end_waits(row, event, "done", _RETRY)
        key = reason, name
        is_before_run = key in (("approval", ""), ("queue", ""))
        if not (is_before_run and key in row.waits):
            self._begin_wait(row, key, event, name)
        if is_before_run and not row.has_run:
            row.watch.reset(_time(event))
        self._sum_up(_time(event))

    def end_wait(self, owner: Part | None, event: ReActEvent, reason: str, name: str, status: str) -> None:
        if (row := self._rows.get(owner.id if owner else "")) and (waits := row.waits.get((reason, name))):
            self._end_wait(waits.pop(0), event, status)
            if not waits:
                del row.waits[reason, name]
            self._sum_up(_time(event))

    def see(self, owner: Part | None, event: WaitEvent) -> None:
        if event.waits_for == "forks":
            self._gather(owner, event)
        elif event.status == "started":
            self.begin_wait(owner, event, event.waits_for, event.name)
        else:
            self.end_wait(owner, event, event.waits_for, event.name, event.status)

    def _gather(self, cell: Part | None, event: WaitEvent) -> None:
        """While a cell waits for its agent's forks, it works when they do."""
        if cell is None or (row := self._rows.get(cell.id)) is None:
            return
        for fork in self._rows.values():
            if fork.part.is_fork and fork.part.pane == cell.pane:
                fork.watch.stop(_time(event))
                fork.watch.outer = fork.watch.outer[:1] + (row.watch,) * (event.status == "started")
                fork.watch.start(_time(event))

    def restart(self, event: ReActEvent, latest: float) -> None:
        """Nothing is known of the time since the `latest` event. A call that is run again is timed anew."""
        if _RETRY in self._root.waits:  # the run has left its attempt on purpose, to wait before the next
            return
        time, at = _time(event), self._clock(latest)
        for row in self._rows.values():
            for key in [key for key in row.waits if key[0] != "earlier" and key != ("approval", "")]:
                for wait in row.waits.pop(key):
                    wait.is_lost = True
                    self._end_wait(wait, event, "stopped")
        for row in self._rows.values():
            if row.part.kind == "tool" and not row.watch.is_paused:
                row.watch.reset(time)
                row.has_run, row.panes = False, []
            else:
                row.is_lost |= not row.watch.is_paused
        about = {"at": at, "until": self._clock(time), "seconds": round(max(time - latest, 0), 6)}
        self._add_wait(self._root, "restart", "", event, "done", about)
        self._sum_up(time)

    def _add_wait(
        self, owner: _Row, reason: str, name: str, event: ReActEvent, status: str, details: dict[str, Any]
    ) -> Part:
        # Waits have their own numbers, so that the other parts have the ids that clients already know.
        self._count += 1
        part = Part(id=f"{self._view.run_id}-w{self._count}", kind="wait", name=reason, text=name)
        part.status, part.details = status, details | {"first_event": _place_of(event)}
        is_agent = owner.part.kind == "agent"
        part.pane, part.started_by = (owner.part.id, "") if is_agent else (owner.part.pane, owner.part.id)
        self._view.parts.append(part)
        self._changes.append(Added(part))
        return part

    def _begin_wait(self, owner: _Row, key: WaitKey, event: ReActEvent, name: str = "") -> _Row:
        is_idle = key[0] in _IDLE
        watch = Stopwatch(
            (owner.watch,), is_idle=is_idle, is_apart=not is_idle and owner.part.kind != "agent"
        )
        part = self._add_wait(owner, key[0], name, event, "running", {"at": self._clock(_time(event))})
        owner.waits.setdefault(key, []).append(wait := _Row(part, watch))
        watch.start(_time(event))
        return wait

    def _end_waits(self, owner: _Row, event: ReActEvent, status: str, *only: WaitKey) -> None:
        for key in only or [*owner.waits]:
            for wait in owner.waits.pop(key, ()):
                self._end_wait(wait, event, status)

    def _end_wait(self, wait: _Row, event: ReActEvent, status: str) -> None:
        wait.watch.stop(time := _time(event))
        wait.part.status = status
        _note(
            wait.part, until=self._clock(time), seconds=None if wait.is_lost else round(wait.watch.worked, 6)
        )
        if wait.part.name == "hook" and status == "done" and wait.watch.worked < SHORTEST_HOOK:
            parts = self._view.parts
            del parts[next(n for n in range(-1, -len(parts) - 1, -1) if parts[n] is wait.part)]
            self._changes.append(Removed([wait.part]))
        else:
            self._changes.append(Changed(wait.part, ("status", "details")))

    def _clock(self, time: float) -> float:
        return round(self._root.watch.read(time), 6)

    def _sum_up(self, time: float) -> None:
        totals = self._totals
        totals.seconds = self._clock(time)
        totals.waited = round(max(time - self._began - totals.seconds, 0), 4)
        self._view.details["totals"] = to_builtins(totals)


def _time(event: ReActEvent) -> float:
    return event.timestamp.timestamp()


def _place_of(event: ReActEvent) -> list[Any]:
    return [event.origin.session_id, event.origin.event_seq]


def _note(part: Part, **details: Any) -> None:
    """None takes a detail out. The dict is a new one, as a terminal keeps copies of parts."""
    part.details = part.details | details
    for name in (name for name, value in details.items() if value is None):
        del part.details[name]
