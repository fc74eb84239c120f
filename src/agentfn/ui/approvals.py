"""What a person is shown of a call that needs approval, and what their answer means."""

import asyncio
import difflib
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from agentfn.errors import ToolError
from agentfn.events.base import ReActEvent
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent, ToolCallEndEvent, ToolCallStartEvent
from agentfn.messages.jsontext import to_text
from agentfn.tools.call_context import Caller, reply_id
from agentfn.tools.tool import Edit, OrderedTool, Tool
from agentfn.ui.text import CallKey, clipped, key_of
from agentfn.user_code import in_thread

MAX_DIFFED_LINES = 10_000
"""A comparison can take quadratic time, so a larger change is shown as the call's arguments."""

_CONTEXT = 3
_EDIT_SECONDS = 5
_ALWAYS = ("a", "always")
_VERDICTS = dict.fromkeys(("y", "yes", *_ALWAYS), True) | dict.fromkeys(("n", "no", ""), False)
_DIFF_STYLES = {"+": "green", "-": "red"}


class Row(NamedTuple):
    text: str
    style: str = ""
    quoted: bool = False
    """A line of a multi-line value. It is drawn behind a bar, so that it cannot imitate our own text."""


Ask = Callable[[ToolApprovalRequestEvent, list[Row]], Awaitable[str]]


class Approvals:
    """Asks the user about one call at a time. `tools` are the tools of `agent_name`, if known."""

    def __init__(self, agent_name: str, tools: dict[str, Tool]) -> None:
        self._agent_name, self._tools = agent_name, tools
        self._always: set[tuple[str, str]] = set()
        """The (agent, tool) pairs for which the user has answered "always"."""
        self._one_at_a_time = asyncio.Lock()
        self._fork_tasks: dict[str | None, str] = {}
        self._running: dict[CallKey, ToolCallStartEvent] = {}
        self._answered_edits: dict[CallKey, asyncio.Future[None]] = {}
        """Resolved as each answered edit ends. The next diff waits, because its file may yet change."""

    def note(self, event: ReActEvent) -> None:
        match event:
            case CustomEvent(event_name="selfref_fork_start", data={"message": task}):
                self._fork_tasks[event.origin.fork_id] = to_text(task)
            case ToolCallStartEvent():
                self._running[key_of(event)] = event
            case ToolCallEndEvent():
                self._running.pop(key_of(event), None)
                if edit := self._answered_edits.pop(key_of(event), None):
                    edit.set_result(None)

    def may_ask(self, call: ToolCallStartEvent) -> bool:
        """False if it is certain that the person will not be asked about the call."""
        tool = self._tool_of(call)
        return _tool_key(call) not in self._always and (tool is None or bool(tool.requires_approval))

    async def verdict(self, call: ToolApprovalRequestEvent, ask: Ask) -> bool | str:
        """Yes, no, or a reason to refuse."""
        async with self._one_at_a_time:
            is_settled = _tool_key(call) in self._always
            answer = "y" if is_settled else (await ask(call, await self._rows(call))).strip()
            if answer.lower() in _ALWAYS:
                self._always.add(_tool_key(call))
            if self._preview_of(call):
                self._answered_edits[key_of(call)] = asyncio.get_running_loop().create_future()
        return _VERDICTS.get(answer.lower(), answer)

    async def _rows(self, call: ToolApprovalRequestEvent) -> list[Row]:
        sent = start.arguments if (start := self._running.get(key_of(call))) else call.arguments
        arguments = {k: v for k, v in call.arguments.items() if v is not None or k in sent}
        rows = await self._diff(call) or _argument_rows(arguments)
        if (task := self._fork_tasks.get(call.origin.fork_id)) is not None:
            rows.insert(0, Row(f"The fork's task: {clipped(' '.join(task.split()), 200)}", "dim"))
        return rows

    def _preview_of(self, call: ToolApprovalRequestEvent) -> Callable[..., Edit] | None:
        return tool.preview if isinstance(tool := self._tool_of(call), OrderedTool) else None

    def _tool_of(self, call: ToolCallStartEvent | ToolApprovalRequestEvent) -> Tool | None:
        """The call's tool, or None for a nested agent's or a cell's call, whose tool may be a namesake."""
        start = self._running.get(key_of(call))
        is_own = call.func_name == self._agent_name and not (start and start.parent_tool_call_id)
        return self._tools.get(call.tool_name) if is_own else None

    async def _diff(self, call: ToolApprovalRequestEvent) -> list[Row]:
        if not (preview := self._preview_of(call)):
            return []
        if self._answered_edits:
            await asyncio.wait(self._answered_edits.values(), timeout=_EDIT_SECONDS)
        if self._answered_edits:  # an edit is still running, so a diff could be stale: show the arguments
            self._answered_edits.clear()
            return []
        agent = call.origin.agent_call_id
        caller = Caller((agent,), reply_id(agent, call.iteration))
        try:
            rows: list[Row] = await in_thread(lambda: _diff_rows(preview(caller, **call.arguments)))
        except ToolError:  # the call itself will tell the model what is wrong
            return []
        return rows


def _tool_key(call: ToolCallStartEvent | ToolApprovalRequestEvent) -> tuple[str, str]:
    return call.func_name, call.tool_name


def _argument_rows(arguments: dict[str, Any]) -> list[Row]:
    rows = []
    for name, value in arguments.items():
        lines = to_text(value).replace("\r\n", "\n").strip("\n").split("\n")
        if len(lines) == 1:
            rows.append(Row(f"{name}: {lines[0]}"))
        else:
            rows += [Row(f"{name}:"), *(Row(line, quoted=True) for line in lines)]
    return rows


def _diff_rows(edit: Edit) -> list[Row]:
    """The edit as a diff. Empty if it changes nothing, or too much to compare."""
    before, after = (re.findall(r".*\n|.+", text) for text in (edit.before or "", edit.after))
    skipped = max(_same_at_start(before, after) - _CONTEXT, 0)
    before, after = before[skipped:], after[skipped:]
    if (same_at_end := _same_at_start(before[::-1], after[::-1]) - _CONTEXT) > 0:
        before, after = before[:-same_at_end], after[:-same_at_end]
    if before == after or max(len(before), len(after)) > MAX_DIFFED_LINES:
        return []
    rows = [Row(f"{'creates' if edit.before is None else 'changes'} {edit.path}")]
    ends_differ = edit.before and edit.before.endswith("\n") != edit.after.endswith("\n")
    for line in [*difflib.unified_diff(before, after, n=_CONTEXT)][2:]:
        if not line.startswith("@"):
            rows.append(Row(line.removesuffix("\n").removesuffix("\r"), _DIFF_STYLES.get(line[0], ""), True))
            if not line.endswith("\n") and ends_differ:
                rows.append(Row("(no line break at the end)", "dim"))
        elif edit.before:
            rows.append(Row(f"at line {int(re.findall(r'[0-9]+', line)[0]) + skipped}:", "cyan"))
    return rows


def _same_at_start(first: list[str], second: list[str]) -> int:
    differences = (number for number, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
