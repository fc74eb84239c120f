"""What the library itself says in a `CustomEvent`. A notice's fields are that event's `data`."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Struct, ValidationError, convert

from agentfn.messages.plan import PlanStep
from agentfn.messages.wire import LLMUsage

FORK_PREFIX = "selfref_fork_"
FILE_EDIT, PLAN_UPDATE, SHELL_OUTPUT = "file_edit", "plan_update", "shell_output"
INPUT_REQUEST, INPUT_END = "kernel_input_request", "kernel_input_end"


class CompactionStarted(Struct):
    reason: str


class CompactionEnded(Struct, omit_defaults=True):
    reason: str
    summary: str
    tokens_before: int
    tokens_after: int
    usage: LLMUsage | None
    cost: Decimal | None
    error: str | None = None


class LeftOut(Struct, omit_defaults=True):
    """Something that a request went without."""

    kind: str
    reason: str
    name: str | None = None
    count: int | None = None


class ForkNotice(Struct):
    """The part of a fork's handle that says how it is getting on."""

    stage: str
    """The event's name after `FORK_PREFIX`, such as "start", "end" or "error"."""
    fork_id: str
    parent_fork_id: str | None
    message: Any = None
    response: Any = None
    error_message: str | None = None


class FileEdit(Struct):
    path: str
    diff: str


class PlanUpdate(Struct):
    steps: list[PlanStep]


class Restarted(Struct, forbid_unknown_fields=True):
    """The attempt that sent a run's last event has not finished the run, and another has it now."""


TurnNotice = CompactionStarted | CompactionEnded | LeftOut | Restarted
Notice = TurnNotice | ForkNotice | FileEdit | PlanUpdate

NOTICE_NAMES = {
    CompactionStarted: "compaction_start",
    CompactionEnded: "compaction_end",
    LeftOut: "left_out",
    Restarted: "run_restart",
}
_KINDS = {name: kind for kind, name in NOTICE_NAMES.items()}
_KINDS_OF_TOOLS: dict[str, Any] = {FILE_EDIT: FileEdit, PLAN_UPDATE: PlanUpdate}


def notice_in(name: str, data: Any, is_from_tool: bool) -> Notice | None:
    with suppress(ValidationError):  # a user's own event may have such a name
        if name.startswith(FORK_PREFIX) and isinstance(data, dict):
            return convert(data | {"stage": name.removeprefix(FORK_PREFIX)}, ForkNotice)
        if kind := (_KINDS_OF_TOOLS if is_from_tool else _KINDS).get(name):
            return convert(data, kind)  # type: ignore[no-any-return]
    return None
