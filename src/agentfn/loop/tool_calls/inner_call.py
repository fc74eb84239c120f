"""A call that a tool makes for a model's code. It is a call like any other, except that it is no step."""

import asyncio
from typing import Any, cast

from agentfn.errors import ToolError
from agentfn.loop.call_context import HookCallContext, TurnCallContext
from agentfn.loop.tool_calls.call import PAST_LIMIT, RunningCall
from agentfn.loop.tool_calls.wrapping import caught, failure_of
from agentfn.loop.turn import Turn
from agentfn.messages.jsontext import to_text
from agentfn.tools.call_context import running_call
from agentfn.tools.results import Result
from agentfn.tools.tool import Tool


class InnerCall(RunningCall):
    """A tool call that a cell makes. `outer` is the context of the call that runs the cell."""

    def __init__(self, outer: TurnCallContext, tool: Tool, arguments: dict[str, Any]) -> None:
        turn, outer_id = outer.turn, outer.tool_call_id or "hook"
        assert isinstance(turn, Turn)
        transcript, limit = turn.transcript, turn.spec.options["max_tool_calls"]
        is_over = limit is not None and transcript.calls_begun >= limit
        refusal = PAST_LIMIT.format(limit) if is_over else None
        number = transcript.inner_calls[outer_id] = transcript.inner_calls.get(outer_id, 0) + 1
        function = {"name": tool.name, "arguments": to_text(arguments)}
        call = {"id": f"{outer_id}-{number}", "function": function}
        super().__init__(turn, call, lambda: turn.stopping or not outer.open, {}, refusal, not is_over, outer)
        self._outer, self._named_tool = outer, tool
        if redactor := turn.spec.redactor:  # a cell makes its arguments of whatever it can read
            self._in_events = redactor.json_text(self._arguments)

    async def result(self) -> Result:
        """Run the call, and give its result or raise the tool's error."""
        task = asyncio.current_task()
        assert task is not None
        if self._halted():
            raise ToolError("the call that runs this code has ended.")
        self._announce()
        self._outer.closers.add(self.give_up)
        outside = running_call.get()
        running_call.set(HookCallContext(self._turn))  # until the tool itself runs
        try:
            await self.context.wait_for_consumer()
            admitted, failure = await caught(self._admit())
            if failure is None and not (task.cancelling() or self._halted()):
                self._ran = True
                done, failure = await caught(self._execute(*admitted))
                if failure is None:
                    self.context.open = False
                    self._report(done)
                    return cast(Result, done)
            if failure is None or task.cancelling():
                raise asyncio.CancelledError
            self._report(failed := failure_of(failure, self.context))
            raise failed.error
        finally:
            running_call.set(outside)
            self._outer.closers.discard(self.give_up)
            self.give_up()
