"""The two things for which a call may need somebody else: its approval, and an external tool's result."""

import asyncio
from typing import Any, Literal

from msgspec import Struct

from agentfn.errors import ToolError, refused
from agentfn.events.types import ToolApprovalRequestEvent
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.options import Approver
from agentfn.loop.detours.pausing import Waiting
from agentfn.loop.tool_calls.arguments import Arguments, as_approved, copied
from agentfn.loop.turn import Turn
from agentfn.messages.history import digest
from agentfn.pending import LATER, PendingCall
from agentfn.tools.results import Result, read_result
from agentfn.tools.tool import Tool, needs_approval
from agentfn.user_code import call_user_function

Kind = Literal["approval", "external"]


class Question(Struct):
    turn: Turn
    call_context: TurnCallContext
    tool: Tool
    call_id: str

    @property
    def is_external(self) -> bool:
        """A call that waits for an external result stays external, even if the tool now has a function."""
        waited = self.turn.transcript.waiting.get(self.call_id)
        return self.tool.external or (waited is not None and waited.call.kind == "external")

    def read_arguments(self, text: str) -> Arguments:
        """Validate the arguments. Those that an approver was shown before the turn was resumed stay so."""
        turn, shown = self.turn, None
        if (waited := turn.transcript.waiting.get(self.call_id)) is not None:
            shown = waited.call.arguments if waited.call.kind == "approval" else None
        elif (earlier := turn.spec.call.earlier) and turn.model_calls == earlier.model_calls:
            shown = earlier.shown.get(self.call_id)
        return self.tool.read_arguments(text) if shown is None else as_approved(self.tool, text, shown)

    async def get_approval(self, arguments: Arguments) -> None:
        """Return if the call may run. Otherwise raise its refusal, or `Waiting`."""
        turn, rule = self.turn, self.tool.requires_approval
        # A verdict counts even if the tool, as it is deployed now, would no longer ask for one.
        if waited := turn.transcript.waiting.get(self.call_id):
            verdict = waited.call.kind == "external" or turn.pausing.answers[waited.call.id]
        elif not (rule and await needs_approval(rule, copied(arguments))):
            return
        else:
            with self.call_context.clock_stopped():  # so that a cell does not time out meanwhile
                verdict = await self._ask_approver(arguments)
        if verdict is LATER:
            raise self._wait("approval", arguments, "this call needs approval that can only come later")
        if verdict is not True:
            raise refused(verdict if isinstance(verdict, str) else "")
        await turn.gate()

    def external_result(self, arguments: Arguments) -> Result:
        waited = self.turn.transcript.waiting.get(self.call_id)
        if waited is None or waited.call.kind != "external":
            raise self._wait("external", arguments, "this tool is run by somebody else")
        if isinstance(answer := self.turn.pausing.answers[waited.call.id], Exception):
            raise answer
        return answer if isinstance(answer, Result) else read_result(answer)

    async def _ask_approver(self, arguments: Arguments) -> Any:
        turn = self.turn
        event = self._request(arguments)
        if self.call_context.is_inner and turn.spec.redactor:  # a cell has made these of what it can read
            event.arguments = turn.spec.redactor.data(event.arguments)
        turn.emit(event, self.call_context.origin)
        if not (turn.spec.approvers or turn.spec.call.is_served):
            raise ToolError("this call needs approval, and there is nobody to ask. It was not run.")
        await turn.gate()
        must_wait, person_agrees = not turn.spec.approvers, False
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
        turn = self.turn
        return pending_id(turn.trace_id, turn.origin.agent_call_id, turn.iteration, kind, self.call_id)

    def _wait(self, kind: Kind, arguments: Arguments, need: str) -> BaseException:
        if self.call_context.is_inner or not self.turn.pausing.is_possible:
            other_turn = "a fork, a turn of map, or an agent that a tool runs,"
            who = "a cell" if self.call_context.is_inner else other_turn
            return ToolError(f"{need}, and {who} cannot pause for that. It was not run.")
        data = self.tool.arguments_as_data(arguments)
        return Waiting(
            PendingCall(self._id(kind), kind, self.tool.name, self.call_id, data, self.turn.spec.name)
        )


def pending_id(trace_id: str, agent_call_id: str, iteration: int, kind: Kind, call_id: str) -> str:
    """A pending call's id, which cannot be guessed and is the same in each attempt at a stored run."""
    return digest(f"{trace_id} {agent_call_id} {iteration} {kind} {call_id}", 24)
