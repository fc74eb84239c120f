"""Leaves a call with the conversation until somebody other than its user has decided. The turn goes on."""

from typing import Any

from agentfn.errors import ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.turn import Turn
from agentfn.messages.jsontext import decode
from agentfn.pending import AskedCall


class AwaitsApproval(ToolError):
    """For a model this is the call's result. A cell gets an error, as it has no value to go on with."""

    def __init__(self, role: str, call_id: str) -> None:
        self.shown = f"This call has not run yet. It awaits approval by: {role}."
        super().__init__(
            f"{self.shown} The decision on this request, {call_id}, will come later, as news from the "
            "application. Do not make the call again."
        )


def may_store(call: TurnCallContext, text: str, arguments: dict[str, Any]) -> bool:
    """False if a cell has put something into the arguments that a `redact` hook hides."""
    if not (call.is_inner and call.redactor):
        return True
    both = [decode(text), arguments]  # validation may have dropped some of the text
    return bool(call.redactor.data(both) == both)


async def deferred(
    turn: Turn, call: TurnCallContext, role: str, text: str, arguments: dict[str, Any]
) -> ToolError:
    """Store the call, and give what its caller is told."""
    if not may_store(call, text, arguments):
        return ToolError("this call needs approval, and its arguments may not be stored. It was not run.")
    holder: Turn | None = turn
    while holder is not None and (way := turn.spec.call.way) is not None:
        for plugin in holder.plugins:
            if call_id := await plugin.defer(AskedCall([*way, *call.way], role, text, arguments)):
                return AwaitsApproval(role, call_id)
        holder = holder.outer
    return ToolError(
        f"this call needs approval by: {role}, and cannot wait for it here. Only an agent with memory can "
        "ask for that, or one in its toolkit. It was not run."
    )
