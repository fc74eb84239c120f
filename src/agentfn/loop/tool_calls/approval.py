"""The two things for which a call may need somebody else: its approval, and an external tool's result."""

import asyncio
import copy
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from agentfn.errors import ToolError, refused
from agentfn.events.types import ToolApprovalRequestEvent
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.options import Approver
from agentfn.loop.detours.pausing import Waiting, waited_by
from agentfn.loop.detours.waits import Wait
from agentfn.loop.tool_calls.deferring import deferred, may_store
from agentfn.loop.turn import Turn
from agentfn.messages.history import digest
from agentfn.messages.jsontext import decode, encode_sorted, to_json
from agentfn.messages.steps import ToolWaiting
from agentfn.pending import LATER, PendingCall
from agentfn.tools.edits import show_edit
from agentfn.tools.results import Result, read_result
from agentfn.tools.tool import OrderedTool, Tool, needs_approval
from agentfn.user_code import call_user_function, in_thread

Arguments = dict[str, Any]
"""Validated only once, so that the tool gets what its approver and its hooks have seen."""
Kind = Literal["approval", "external"]


class Question(Struct):
    turn: Turn
    call_context: TurnCallContext
    tool: Tool
    call_id: str

    @property
    def waited(self) -> ToolWaiting | None:
        return waited_by(self.turn, self.call_context)

    @property
    def is_external(self) -> bool:
        """A call that waits for an external result stays external, even if the tool now has a function."""
        return self.tool.external or (self.waited is not None and self.waited.call.kind == "external")

    def read_arguments(self, text: str) -> Arguments:
        """Validate the arguments. Those that an approver was shown before the turn was resumed stay so."""
        turn, shown = self.turn, None
        if (waited := self.waited) is not None:
            shown = waited.call.arguments if waited.call.kind == "approval" else None
        elif (earlier := turn.spec.call.earlier) and turn.model_calls == earlier.model_calls:
            shown = earlier.shown.get(self.call_id)
        return self.tool.read_arguments(text) if shown is None else _as_approved(self.tool, text, shown)

    async def get_approval(self, text: str, arguments: Arguments) -> None:
        """Return if the call may run. Otherwise raise its refusal, `Waiting` or `AwaitsApproval`."""
        turn, tool, role = self.turn, self.tool, self.tool.approved_by
        # A verdict counts even if the tool, as it is deployed now, would no longer ask for one.
        if waited := self.waited:
            verdict = waited.call.kind != "approval" or turn.pausing.answers[waited.call.id]
            is_cleared = waited.call.kind != "approval" or waited.call.id == turn.spec.call.approved
            if is_cleared or not (role and await needs_approval(tool, copied(arguments))):
                role = None  # otherwise the user has answered before the tool came to need somebody else
        elif not ((role or tool.requires_approval) and await needs_approval(tool, copied(arguments))):
            return
        elif role:
            verdict = True
        else:
            with self.call_context.clock_stopped():  # so that a cell does not time out meanwhile
                verdict = await self._ask_approver(arguments)
        if verdict is LATER:
            await self._show_edit(arguments)
            raise self._wait("approval", arguments, "this call needs approval that can only come later", text)
        if verdict is not True:
            raise refused(verdict if isinstance(verdict, str) else "")
        await turn.gate()
        if role:
            raise await deferred(turn, self.call_context, role, text, tool.arguments_as_data(arguments))

    def external_result(self, arguments: Arguments) -> Result:
        if (waited := self.waited) is None or waited.call.kind != "external":
            raise self._wait("external", arguments, "this tool is run by somebody else")
        if isinstance(answer := self.turn.pausing.answers[waited.call.id], Exception):
            raise answer
        return answer if isinstance(answer, Result) else read_result(answer)

    async def _show_edit(self, arguments: Arguments) -> None:
        """Whoever answers later has only the events, and cannot ask the tool what it would change."""
        if isinstance(tool := self.tool, OrderedTool) and (preview := tool.preview):
            call = self.call_context
            with suppress(ToolError):  # the call itself will tell the model what is wrong
                await in_thread(lambda: show_edit(preview(call.caller(), **arguments), call))

    async def _ask_approver(self, arguments: Arguments) -> Any:
        turn = self.turn
        event = self._request(arguments)
        if self.call_context.is_inner and turn.spec.redactor:  # a cell has made these of what it can read
            event.arguments = turn.spec.redactor.data(event.arguments)
        turn.emit(event, self.call_context.origin)
        if not (turn.spec.approvers or turn.spec.call.asks_user):
            raise ToolError("this call needs approval, and there is nobody to ask. It was not run.")
        await turn.gate()
        if all(approve is LATER for approve in turn.spec.approvers):
            return LATER
        (wait := Wait(turn, "approval", "", self.tool.name, self.call_id)).begin()
        if (verdict := await self._ask_each(arguments)) is not LATER:
            wait.end("done" if verdict is True else "refused")
        return verdict

    async def _ask_each(self, arguments: Arguments) -> Any:
        turn, must_wait, person_agrees = self.turn, False, False
        for approve in turn.spec.approvers:  # the tool's own agent's first
            verdict = LATER if approve is LATER else await self._ask(approve, arguments)
            if not (verdict is True or verdict is LATER):
                return verdict
            must_wait |= verdict is LATER
            person_agrees |= verdict is True and approve is turn.spec.call.callers_approver
        return LATER if must_wait and not person_agrees else True

    async def _ask(self, approve: Approver, arguments: Arguments) -> Any:
        self.turn.stamp(request := self._request(arguments), self.call_context.origin)
        try:
            return await call_user_function(approve, request)
        except (Exception, asyncio.CancelledError) as error:
            raise ToolError(
                f"the approver failed with {type(error).__name__}, so the call was not run."
            ) from error

    def _request(self, arguments: Arguments) -> ToolApprovalRequestEvent:
        return ToolApprovalRequestEvent(
            tool_name=self.tool.name,
            tool_call_id=self.call_id,
            arguments=copied(arguments),
            id=self._id("approval"),
        )

    def _id(self, kind: Kind) -> str:
        """A pending call's id, which cannot be guessed and is the same in each attempt at a stored run."""
        turn, agent_call_id = self.turn, self.turn.origin.agent_call_id
        return digest(f"{turn.trace_id} {agent_call_id} {turn.iteration} {kind} {self.call_id}", 24)

    def _wait(self, kind: Kind, arguments: Arguments, need: str, text: str = "{}") -> BaseException:
        data = self.tool.arguments_as_data(arguments)
        if obstacle := why_not_wait(self.turn, self.call_context, text, data):
            return ToolError(f"{need}, and {obstacle}. It was not run.")
        pending = PendingCall(self._id(kind), kind, self.tool.name, self.call_id, data, self.turn.spec.name)
        return Waiting(pending)


def why_not_wait(turn: Turn, call: TurnCallContext, text: str, arguments: Arguments) -> str:
    """What keeps a call from waiting. If nothing does, it takes its cell's one chance to stop."""
    if not turn.pausing.is_possible:
        return "a fork, a turn of map, or an agent that a tool runs, cannot pause for that"
    if (outer := call.outer) is not None:
        if not (outer.may_stop and (turn.memory_key or turn.spec.call.is_tool)):
            return "this cell cannot pause for that"
        if not may_store(call, text, arguments):
            return "its arguments may not be stored"
        outer.may_stop = False
    return ""


def copied(arguments: Arguments) -> Arguments:
    """A copy for one reader, who then cannot alter the call. A value that cannot be copied is shared."""
    copies = dict(arguments)
    for name, value in arguments.items():
        with suppress(Exception):
            copies[name] = copy.deepcopy(value)
    return copies


def _as_approved(tool: Tool, text: str, shown: Arguments) -> Arguments:
    """The arguments of a call that was shown in another process, where a default may have been different."""
    arguments, given = tool.read_arguments(text), decode(text, exact=True)
    now = _as_input(tool.arguments_as_data(arguments), arguments)
    # A parameter may have gone since.
    shown = _as_input({name: value for name, value in shown.items() if name in now}, arguments)
    if now == shown:
        return arguments
    with suppress(ToolError):
        arguments = tool.read_arguments(to_json(_filled(given, now, shown)))
        if _in_any_order(_as_input(tool.arguments_as_data(arguments), arguments)) == _in_any_order(shown):
            return arguments
    raise ToolError(
        "the tool has changed, and can no longer run with the arguments that were shown for approval. "
        "It was not run. Call it again to ask anew."
    )


def _as_input(data: Any, value: Any) -> Any:
    """The data of a validated value as a model would give it: by alias, and without what is computed."""
    if isinstance(data, list) and isinstance(value, list | tuple) and value:
        return [_as_input(item, value[min(place, len(value) - 1)]) for place, item in enumerate(data)]
    if not isinstance(data, dict):
        return data
    kind = type(value)
    members = value if isinstance(value, dict) else {name: getattr(value, name, None) for name in data}
    computed = {*getattr(kind, "model_computed_fields", ())}
    computed |= {name for name, each in getattr(kind, "__dataclass_fields__", {}).items() if not each.init}
    aliases = {name: each.validation_alias for name, each in getattr(kind, "__pydantic_fields__", {}).items()}
    return {
        alias if isinstance(alias := aliases.get(name), str) else name: _as_input(item, members.get(name))
        for name, item in data.items()
        if name not in computed
    }


def _filled(given: Any, now: Any, shown: Any) -> Any:
    """What the model has given, with the shown value wherever validation now makes another of it."""
    if isinstance(given, dict) and isinstance(now, dict) and isinstance(shown, dict):
        differing = (name for name in shown if name not in now or now[name] != shown[name])
        return given | {name: _filled(given.get(name), now.get(name), shown[name]) for name in differing}
    if all(isinstance(each, list) for each in (given, now, shown)) and len(given) == len(now) == len(shown):
        return [g if n == s else _filled(g, n, s) for g, n, s in zip(given, now, shown, strict=True)]
    return shown


def _in_any_order(value: Any) -> Any:
    """A set is shown as a list, whose order differs from process to process."""
    if isinstance(value, dict):
        return {name: _in_any_order(item) for name, item in value.items()}
    return sorted(map(_in_any_order, value), key=encode_sorted) if isinstance(value, list) else value
