"""A turn as a person sees it: a flat list of parts, and the changes by which that list grows."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct, to_builtins

from agentfn.events.types import CustomEvent
from agentfn.forms import Form
from agentfn.messages.plan import PlanStep
from agentfn.messages.wire import Citation
from agentfn.pending import PendingKind
from agentfn.view.totals import complete_earlier_view

Kind = Literal["user", "step", "reasoning", "text", "value", "tool", "agent", "note", "wait"]
TurnStatus = Literal["running", "paused", "completed", "aborted", "limit", "failed"]

OPEN = ("writing", "running", "asking", "waiting", "paused")
"""The statuses of an unfinished part. A finished one is "done", "failed", "refused" or "stopped"."""


class File(Struct, omit_defaults=True):
    media_type: str
    url: str
    name: str = ""


class Pending(Struct, omit_defaults=True):
    id: str
    kind: PendingKind
    form: Form | None = None


class Ask(Struct):
    id: str
    prompt: str


class Part(Struct, omit_defaults=True, kw_only=True):
    """This is a stored format. A "step" is one attempt at a model call, and an "agent" is a child's pane.

    A "wait" is for the developer alone. Its `name` says what is waited for, and its `text` which one.
    """

    id: str
    kind: Kind
    pane: str = ""
    """The id of the child agent's pane that holds this part. Empty for the outermost agent."""
    status: str = "done"
    text: str = ""
    """For a tool, its output so far. For an agent, its task."""
    name: str = ""
    """That of a tool or an agent, or what a note is about, such as "news" or "quota"."""
    reply: str = ""
    """The id of the model's reply that this part belongs to. A retried reply keeps its id."""
    files: list[File] = []
    citations: list[Citation] = []
    error: str = ""
    renews: datetime | None = None
    """For the note that the user's quota is used up."""

    value: Any = None
    """A typed answer as JSON data. It is validated once the part is done."""

    call_id: str = ""
    """The provider's id of a tool call, which unlike `id` may repeat."""
    draft: dict[str, str] = {}
    """The text of each argument, while the model writes them."""
    arguments: dict[str, Any] | None = None
    result: Any = None
    diff: str = ""
    """The change that the call has made to a file, or waits to make."""
    plan: list[PlanStep] | None = None
    is_external: bool = False
    pending: Pending | None = None
    """The call's latest request for an answer. It is still open only if the status is "waiting"."""
    asks: Ask | None = None
    """The `input()` at which the call's cell waits. If there are several, the earliest."""

    started_by: str = ""
    """For an agent, the id of the tool part that started it. For a wait, that of the part that waits."""
    is_fork: bool = False

    details: dict[str, Any] = {}
    """For the developer alone: times, tokens, cost, the true error, and the numbers of its events."""

    @property
    def waits_for(self) -> PendingKind | None:
        return self.pending.kind if self.pending and self.status == "waiting" else None

    @property
    def drawing(self) -> tuple[str, dict[str, Any]] | None:
        """The kind and the data of a call's diff or plan, for a protocol that has no field for them."""
        if self.plan is not None:
            return "plan", {"toolCallId": self.id, "steps": self.plan}
        return ("diff", {"toolCallId": self.id, "diff": self.diff}) if self.diff else None

    def shown_error(self, with_details: bool) -> str:
        return str(self.details.get("error", self.error)) if with_details else self.error

    def failure(self, with_details: bool) -> str:
        """Why a tool call that is over has no result."""
        return self.shown_error(with_details) or "The call was not run."


class TurnView(Struct, kw_only=True):
    """This is a stored format."""

    run_id: str
    status: TurnStatus = "running"
    seq: int = 0
    """The number of the latest event that the view includes."""
    error: str = ""
    error_type: str = ""
    details: dict[str, Any] = {}
    parts: list[Part] = []

    @property
    def asked(self) -> dict[str, Part]:
        """The calls that need an answer or have needed one, by the id that the answer names."""
        return {part.pending.id: part for part in self.parts if part.pending}

    @property
    def waiting(self) -> dict[str, Part]:
        return {name: part for name, part in self.asked.items() if part.status == "waiting"}

    def pause_of(self, call: Part) -> int:
        """The number of this run's latest pause at which the call waited, or 0 if there is none."""
        run_id, seq = call.details.get("pause", ("", 0))
        return int(seq) if run_id == self.run_id else 0

    def shown_error(self, with_details: bool) -> str:
        return str(self.details.get("error", self.error)) if with_details else self.error

    def part(self, part_id: str) -> Part:
        return next(part for part in reversed(self.parts) if part.id == part_id)


class Opening(Struct, omit_defaults=True):
    """What a view needs besides its run's events. This is a stored format."""

    carried: list[Part] = []
    """Parts from the previous turn: open ones that this turn answers, or ones that a replaced turn ended."""
    external_tools: list[str] = []


class Added(NamedTuple):
    part: Part


class Grew(NamedTuple):
    """More of a part's text or, with `argument`, of its draft."""

    part: Part
    text: str
    argument: str | None = None
    is_json: bool = False


class Changed(NamedTuple):
    part: Part
    fields: tuple[str, ...]


class Removed(NamedTuple):
    """The parts of a reply that has broken off or was rejected."""

    parts: list[Part]


class Emitted(NamedTuple):
    """A custom event. The view does not keep it."""

    pane: str
    tool: str
    name: str
    data: Any
    event: CustomEvent
    """For a program's own drawing hooks."""
    is_for_hooks: bool = False
    """Nothing else draws the event, because a fork's parts or a question show what it says."""


DRAWN_FIELDS = (("diff",), ("plan",))
"""The `fields` of the changes by which a call shows what it does. Its status stays as it is."""

Change = Added | Grew | Changed | Removed | Emitted


def is_about_times(change: Change) -> bool:
    """Such a change is for the page's inspector, and no protocol has a place for it."""
    match change:
        case Added(part) | Changed(part) | Removed([part]) if part.kind == "wait":
            return True
    return isinstance(change, Changed) and change.fields == ("details",)


def as_data(shown: Part | TurnView, with_details: bool) -> dict[str, Any]:
    data: dict[str, Any] = to_builtins(shown)
    if isinstance(shown, TurnView) and not with_details:
        data["parts"] = [part for part in data["parts"] if part["kind"] != "wait"]
    elif isinstance(shown, TurnView) and "totals" not in shown.details:
        complete_earlier_view(data)
    for each in () if with_details else (data, *data.get("parts", ())):
        each.pop("details", None)
    return data


def joined(turns: list[TurnView]) -> list[TurnView]:
    """Move parts back to the turn that began them. A call answered with a new message ends a turn later."""
    homes: dict[str, TurnView] = {}
    for turn in turns:
        if turn.status == "paused" and turn is not turns[-1]:  # the next turn is about to end it
            turn.status = "aborted"
        parts, turn.parts = turn.parts, []
        for part in parts:
            if part.kind != "user" and (home := homes.get(part.id)) is not None:
                home.parts = [part if each.id == part.id else each for each in home.parts]
            else:
                homes[part.id] = homes.get(part.pane or part.started_by, turn)
                homes[part.id].parts.append(part)
    return turns
