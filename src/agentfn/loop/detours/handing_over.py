"""The change of agent after a batch: to a transfer's target, or back to the one that was called."""

from msgspec import Struct

from agentfn.events.types import HandoffEvent
from agentfn.loop.call_context import HookCallContext
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.guardrails import redact_transcript
from agentfn.loop.handoffs import Transfer, resumed_spec
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn
from agentfn.messages.steps import ToolFinished
from agentfn.tools.call_context import running_call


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
