"""What a turn asks of a person: to approve a call, to fill in a form, or to answer a cell's `input()`."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from agentfn.errors import ToolError
from agentfn.events.base import ReActEvent
from agentfn.events.notices import INPUT_REQUEST
from agentfn.events.types import CustomEvent, ToolApprovalRequestEvent
from agentfn.messages.jsontext import to_text
from agentfn.pending import PendingCall
from agentfn.tools.call_context import Caller, reply_id
from agentfn.tools.edits import Edit, diff_of
from agentfn.tools.tool import OrderedTool, Tool
from agentfn.ui.chat.filling import filled_in
from agentfn.ui.chat.speakers import Speaker
from agentfn.ui.text import Row, clipped, diff_rows
from agentfn.user_code import in_thread
from agentfn.view.parts import OPEN, Changed, Emitted, Part
from agentfn.view.terminal import Shown, TerminalFolder

AgentAndTool = tuple[str, str]

_EDIT_SECONDS = 5
_ALWAYS = ("a", "always")
_VERDICTS = dict.fromkeys(("y", "yes", *_ALWAYS), True) | dict.fromkeys(("n", "no", ""), False)


class Person:
    """A front end. `asker` is empty, or names the fork or the nested agent, as " in NAME"."""

    is_present = True

    def show(self, change: Shown) -> None:
        """Gets each change of the view."""

    def observe(self, event: ReActEvent) -> None:
        """Gets each event as it is, for output that a program reads."""

    def waiting(self, call: Part) -> AbstractContextManager[None]:
        """Entered while a call waits for its question or for the answer."""
        return nullcontext()

    async def ask_approval(self, call: Part, asker: str, rows: list[Row]) -> str:
        raise NotImplementedError

    async def ask_input(self, call: Part, asker: str, prompt: str) -> str:
        raise NotImplementedError

    async def ask_line(self, call: Part, title: str, rows: list[Row], hint: str) -> str:
        """One answer to a form."""
        raise NotImplementedError


class Questions:
    """Puts the questions of one turn to the person, one at a time."""

    def __init__(
        self, person: Person, speaker: Speaker, folder: TerminalFolder, always: set[AgentAndTool]
    ) -> None:
        """`always` has the tools for which the person has answered so, in this turn or an earlier one."""
        self._person, self._speaker, self._folder, self._always = person, speaker, folder, always
        self._one_at_a_time = asyncio.Lock()
        self._inputs: dict[asyncio.Task[None], str] = {}
        """The open `input()` questions, each with the id of its cell."""
        self._answered_edits: dict[str, asyncio.Future[None]] = {}
        """Resolved as each answered edit ends. The next diff waits, because its file may yet change."""

    def close(self) -> None:
        for task in self._inputs:
            task.cancel()

    def note(self, change: Shown) -> None:
        match change:
            case Emitted(name=name, data={"request_id": _, "prompt": _}) if name == INPUT_REQUEST:
                task = asyncio.create_task(self._answer_cell(change.event))
                self._inputs[task] = change.tool
                task.add_done_callback(self._inputs.pop)
            case Changed(Part(kind="tool") as call) if call.status not in OPEN:
                for task in (task for task, cell in self._inputs.items() if cell == call.id):
                    task.cancel()
                if edit := self._answered_edits.pop(call.id, None):
                    edit.set_result(None)

    def may_ask(self, call: Part) -> bool:
        """False if it is certain that the person will not be asked about the call."""
        tool = self._tool_of(call)
        is_free = _tool_key(call) in self._always or (tool is not None and not tool.requires_approval)
        return self._person.is_present and self._speaker.person_approves and not is_free

    def shows_itself(self, call: Part) -> bool:
        return bool((tool := self._tool_of(call)) and tool.shows_itself)

    async def verdict(self, request: ToolApprovalRequestEvent) -> bool | str:
        """Yes, no, or a reason to refuse."""
        if not self._person.is_present:
            return "there is no terminal on which to ask; --yes approves every call."
        call, answer = self._folder.call_of(request), "y"
        with self._person.waiting(call):
            async with self._one_at_a_time:
                if _tool_key(call) not in self._always:
                    rows = await self._rows(call, request)
                    answer = (await self._person.ask_approval(call, _asker(request), rows)).strip()
                if answer.lower() in _ALWAYS:
                    self._always.add(_tool_key(call))
                if self._preview_of(call):
                    self._answered_edits[call.id] = asyncio.get_running_loop().create_future()
        return _VERDICTS.get(answer.lower(), answer)

    async def fill(self, pending: PendingCall) -> dict[str, Any] | bool | str:
        """A form's values, or a refusal."""
        if not (self._person.is_present and pending.form):
            return "there is no terminal on which to ask."
        calls = (part for part in reversed(self._folder.view.parts) if part.call_id == pending.tool_call_id)
        call = next(calls, Part(id="", kind="tool"))
        async with self._one_at_a_time:
            return await filled_in(pending.form, pending.tool_name, partial(self._person.ask_line, call))

    async def _answer_cell(self, request: CustomEvent) -> None:
        from agentfn.repl import PyRepl

        question = self._folder.call_of(request), _asker(request), str(request.data["prompt"])
        async with self._one_at_a_time:
            answer = await self._person.ask_input(*question) if self._person.is_present else None
        PyRepl.submit_input(request.data["request_id"], answer)

    async def _rows(self, call: Part, request: ToolApprovalRequestEvent) -> list[Row]:
        sent = request.arguments if call.arguments is None else call.arguments
        arguments = {k: v for k, v in request.arguments.items() if v is not None or k in sent}
        rows = await self._diff(call, request) or _argument_rows(arguments)
        for part in self._folder.view.parts:
            if part.is_fork and part.details["fork"] == request.origin.fork_id:
                return [Row(f"The fork's task: {clipped(' '.join(part.text.split()), 200)}", "dim"), *rows]
        return rows

    def _preview_of(self, call: Part) -> Callable[..., Edit] | None:
        return tool.preview if isinstance(tool := self._tool_of(call), OrderedTool) else None

    def _tool_of(self, call: Part) -> Tool | None:
        """The call's tool, or None for a nested agent's or a cell's call, whose tool may be a namesake."""
        is_own = call.details.get("agent") == self._speaker.name and "cell" not in call.details
        return self._speaker.tools.get(call.name) if is_own else None

    async def _diff(self, call: Part, request: ToolApprovalRequestEvent) -> list[Row]:
        if not (preview := self._preview_of(call)):
            return []
        if self._answered_edits:
            await asyncio.wait(self._answered_edits.values(), timeout=_EDIT_SECONDS)
        if self._answered_edits:  # an edit is still running, so a diff could be stale: show the arguments
            self._answered_edits.clear()
            return []
        agent = request.origin.agent_call_id
        caller = Caller((agent,), reply_id(agent, request.iteration))
        with suppress(ToolError):  # the call itself will tell the model what is wrong
            return diff_rows(await in_thread(lambda: diff_of(preview(caller, **request.arguments))))
        return []


def _tool_key(call: Part) -> AgentAndTool:
    return call.details.get("agent", ""), call.name


def _asker(event: CustomEvent | ToolApprovalRequestEvent) -> str:
    return "" if event.origin.is_root else f" in {event.origin.fork_id or event.func_name}"


def _argument_rows(arguments: dict[str, Any]) -> list[Row]:
    rows = []
    for name, value in arguments.items():
        lines = to_text(value).replace("\r\n", "\n").strip("\n").split("\n")
        if len(lines) == 1:
            rows.append(Row(f"{name}: {lines[0]}"))
        else:
            rows += [Row(f"{name}:"), *(Row(line, quoted=True) for line in lines)]
    return rows
