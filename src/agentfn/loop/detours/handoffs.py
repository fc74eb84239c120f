"""The tools by which a model passes its turn to another agent, and the change of agent after their batch."""

from typing import Any

from msgspec import Struct

from agentfn.errors import ConfigError
from agentfn.events.types import HandoffEvent
from agentfn.loop.call_context import HookCallContext
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.guardrails import redact_transcript
from agentfn.loop.marking import TRANSFERRED, handoffs_so_far
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn
from agentfn.messages.history import legal_tool_name
from agentfn.messages.steps import ToolFinished
from agentfn.messages.transcript import Transcript
from agentfn.tools.call_context import running_call
from agentfn.tools.tool import Tool


def transfer_name(target: Spec) -> str:
    return legal_tool_name(f"transfer_to_{target.name}")


class Transfer(Tool):
    def __init__(self, target: Spec) -> None:
        summary = target.docstring.partition("\n\n")[0]
        about = f"Hand the conversation over to the agent {target.name}. {summary}".strip()
        super().__init__(
            transfer_name(target), about, idempotent=True, parameters={"type": "object", "properties": {}}
        )
        self.target = target
        self.result = f"{TRANSFERRED}{target.name}."

    async def run(self, /, *args: Any, **kwargs: Any) -> str:
        return self.result


def resumed_spec(called: Spec, transcript: Transcript) -> Spec:
    """The spec for resuming the last turn: with its template values, and under the agent that had it."""
    spec = called.resumed(transcript.turn) if transcript.turn else called
    names = handoffs_so_far(transcript)
    if spec.name in names and names[0] not in (each.name for each in spec.handoffs):
        names = names[names.index(spec.name) + 1 :]  # the caller has gone straight to a later agent
    for name in names:
        if target := next((each for each in spec.handoffs if each.name == name), None):
            spec = spec.handed_to(target)
        elif transcript.unfinished:
            raise ConfigError(f"this turn has been handed to {name}, which is not in {spec.name}'s handoffs")
    return spec


class Handoffs(Struct):
    turn: Turn
    called_as: Spec
    _transfers: dict[str, Transfer] = {}
    """The batch's hand-off tools by call id, in call order."""
    _results: dict[str, ToolFinished] = {}
    _next_turn_waits: bool = False
    """A message has come with a paused turn's answers, and begins its own turn after the batch."""

    def before_batch(self) -> dict[str, str]:
        """Note what the transcript forgets when the batch closes. Give why a call, by id, must not run."""
        transcript, by_name = self.turn.transcript, self.turn.toolkit.by_name
        self._transfers, self._results = {}, transcript.results
        self._next_turn_waits = transcript.latest_turn is not transcript.turn
        for call in transcript.batch if self.turn.spec.handoffs else ():
            tool = by_name.get(str(call["function"].get("name")))
            if isinstance(tool, Transfer) and call["id"] not in transcript.faults:
                self._transfers[call["id"]] = tool
        refusal = "only the first transfer in a reply counts; this one did not run."
        return dict.fromkeys([*self._transfers][1:], refusal)

    async def after_batch(self) -> bool:
        """Whether the turn has a new spec now."""
        turn = self.turn
        if self._next_turn_waits:
            if turn.spec.name != self.called_as.name:
                turn.emit(HandoffEvent(from_agent=turn.spec.name, to_agent=self.called_as.name))
            turn.spec = resumed_spec(self.called_as, turn.transcript)
        elif (target := self._target()) is not None:
            turn.emit(HandoffEvent(from_agent=turn.spec.name, to_agent=target.name))
            turn.spec = turn.spec.handed_to(target)
            if having("redact", target.hooks):
                await redact_transcript(turn)
        else:
            return False
        running_call.set(HookCallContext(turn))
        return True

    def _target(self) -> Spec | None:
        for call_id, transfer in self._transfers.items():
            if self._results[call_id].handoff or self._results[call_id].content == transfer.result:
                return transfer.target
        return None
