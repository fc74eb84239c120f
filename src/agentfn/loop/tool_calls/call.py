"""A reply's tool calls, run side by side. Whatever a user's code does, each gets one result, or waits."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from agentfn.errors import ToolError
from agentfn.events import types as ev
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.hooks import ToolUse, having
from agentfn.loop.detours import pausing
from agentfn.loop.detours.children import wait_for_children
from agentfn.loop.detours.handoffs import Transfer
from agentfn.loop.detours.waits import Wait
from agentfn.loop.tool_calls.approval import Arguments, Question
from agentfn.loop.tool_calls.asking import missing_tool
from agentfn.loop.tool_calls.deferring import AwaitsApproval
from agentfn.loop.tool_calls.ordering import Queues, join_queue, wait_behind
from agentfn.loop.tool_calls.wrapping import Failure, caught, failure_of, run_in_time, sendable, through_hooks
from agentfn.loop.turn import Turn
from agentfn.messages.history import CANCELLED, ERROR_PREFIX, INTERRUPTED
from agentfn.messages.jsontext import copy_data, decode, to_text
from agentfn.messages.marks import marks_of
from agentfn.messages.steps import ToolFinished, ToolStarted, ToolWaiting
from agentfn.messages.wire import Function, ToolCall
from agentfn.tools.call_context import running_call
from agentfn.tools.results import Result
from agentfn.tools.tool import Tool
from agentfn.user_code import cancel_and_wait

PAST_LIMIT = "the limit of {} tool calls is reached; this one did not run."


async def run_batch(turn: Turn, refusals: dict[str, str]) -> None:
    """Run the calls, or answer one with its refusal. Waiting calls keep the batch open."""
    transcript, limit = turn.transcript, turn.spec.options["max_tool_calls"]
    owner = asyncio.current_task()
    assert owner is not None
    cancels_before, over = owner.cancelling(), False

    def halted() -> bool:
        """Tells a cancellation from outside, as at the loop's shutdown, from one that a tool has raised."""
        return over or turn.stopping or owner.cancelling() > cancels_before

    queues: Queues = {}
    calls = []
    for position, asked in enumerate(transcript.batch):
        if asked["id"] in transcript.results:
            continue
        refusal = refusals.get(asked["id"]) or transcript.faults.get(asked["id"])
        if is_over := (limit is not None and transcript.calls_made + position >= limit):
            refusal = f"{PAST_LIMIT.format(limit)} Answer with what you have."
        calls.append(RunningCall(turn, asked, halted, queues, refusal, counts=not is_over))
    shown = [call.as_tool_call() for call in calls]
    turn.emit(ev.ToolCallsBatchStartEvent(tool_calls=shown, batch_size=len(shown)))
    await turn.gate()
    began = time.perf_counter()
    tasks, pauses = [turn.loop.create_task(call.run()) for call in calls], False
    try:
        await asyncio.sleep(0)
        # If no call has suspended, one round of the loop lets the consumer see them end. `wait` takes two.
        are_done = all(task.done() for task in tasks)
        await (asyncio.sleep(0) if are_done else asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION))
        if transcript.batch and all(call.waits or call.ended for call in calls):
            await pausing.prepare_pause(turn)
            for call in calls:
                if call.waits:
                    pausing.save_memo(turn, call.context, call.about()["arguments"])
            pauses = True
            return
    finally:
        over = True
        if not pauses:
            await cancel_and_wait(tasks)
            if turn.inner and turn.stopping:
                await wait_for_children(turn)
            for call in calls:
                call.give_up()
    for task in tasks:
        if task.done() and not task.cancelled():
            task.result()  # a tool's failure is a result, so this is the store's or a BaseException
    if turn.stopping:
        await turn.gate()
    totals = ev.batch_totals([call.ended for call in calls if call.ended is not None])
    turn.emit(ev.ToolCallsBatchEndEvent(**totals, total_execution_time=time.perf_counter() - began))


class RunningCall:
    def __init__(
        self,
        turn: Turn,
        call: dict[str, Any],
        halted: Callable[[], bool],
        queues: Queues,
        refusal: str | None,
        counts: bool,
        outer: TurnCallContext | None = None,
    ) -> None:
        self._turn, self._halted, self._queues = turn, halted, queues
        self._refusal, self._counts = refusal, counts
        self._id: str = call["id"]
        self._name = str(call["function"].get("name"))
        self._arguments = self._in_events = to_text(call["function"].get("arguments") or "{}")
        self._named_tool = turn.toolkit.by_name.get(self._name)
        self._began: float | None = None
        self._ran, self._tool_ran = self._id in turn.transcript.started, False
        self._if_it_fails: ev.CallStatus = "failed"
        self.context = TurnCallContext(turn, self._name, self._id, outer)
        self.ended: ev.ToolCallResult | None = None
        self.waits = self._is_deferred = False
        pausing.restore_call(turn, self.context)

    def as_tool_call(self) -> ToolCall:
        return ToolCall(self._id, Function(self._name, self._in_events))

    def about(self) -> dict[str, Any]:
        """The fields that all of a call's events have, with a fresh copy of the arguments."""
        try:
            arguments = decode(self._in_events, exact=True)
        except ValueError:  # only a history given to resume() can hold these
            arguments = {}
        about = {"tool_name": self._name, "tool_call_id": self._id, "arguments": arguments}
        return about | {"parent_tool_call_id": outer.tool_call_id} if (outer := self.context.outer) else about

    async def run(self) -> None:
        turn = self._turn
        if turn.start is None and pausing.still_waits(turn, self._id):
            self.waits = True
            join_queue(self._queues, self._named_tool, self)
            return
        self._announce()
        done: Any = None
        admitted, error = await caught(self._admit())
        if isinstance(error, AwaitsApproval):
            done, error, self._is_deferred = Result(error.shown, str(error), []), None, True
        elif error is None and not self._halted():
            self._ran = True
            # If a power cut lost the reply, the model would make the call anew, with a new idempotency key.
            has_key = "reply" in marks_of(turn.transcript.settled[-1])
            await turn.record(ToolStarted(self._id, admitted[0].idempotent and not has_key))
            if not self._halted():
                done, error = await caught(self._execute(*admitted))
        self.context.open = False
        if self.ended is not None or (done is None and self._halted()):
            return  # the batch closes the events of a stopped call
        if error is not None and (waiting := pausing.waiting_in(error)):
            if waiting.call is not None:
                await turn.record(ToolWaiting(waiting.call, waiting.stopped, waiting.kept))
            self.waits = True
            return
        if error is None:
            is_error = False if done.text.startswith(ERROR_PREFIX) else None
            step = ToolFinished(self._id, done.text, done.files, is_error)
            # A hook that gives text of its own in place of running a transfer has refused it.
            tool = self._named_tool
            if isinstance(tool, Transfer) and (self._tool_ran or done.text == tool.result):
                step.handoff = tool.target.name
        else:
            done = failure_of(error, self.context, self._if_it_fails)
            step = ToolFinished(self._id, done.text)
        step.inner_calls = turn.transcript.inner_calls.get(self._id, 0)
        try:
            await turn.record(step)
        except asyncio.CancelledError:  # the step is stored even so, and needs its event
            self._report(done)
            raise
        self._report(done)

    def _announce(self) -> None:
        self._began = time.perf_counter()
        self._turn.tool_calls += self._counts
        start = ev.ToolCallStartEvent(**self.about(), tool_call=self.as_tool_call())
        self._turn.emit(start, self.context.origin)

    async def _admit(self) -> tuple[Tool, Arguments]:
        """The tool and its validated arguments, or an error that says why the call must not run."""
        if self._refusal:
            raise ToolError(self._refusal)
        if (tool := self._named_tool) is None:
            raise missing_tool(self.context)
        question = self._question = Question(self._turn, self.context, tool, self._id)
        goes_on = pausing.goes_on(self._turn, self._id, tool) or self.context.answered is not None
        if self._ran and not (tool.idempotent or goes_on or question.is_external):
            raise self._cut_short()
        arguments, ahead = question.read_arguments(self._arguments), join_queue(self._queues, tool, self)
        if not goes_on:
            await question.get_approval(self._arguments, arguments)
        if ahead:
            await wait_behind(ahead, Wait(self._turn, "queue", "", self._name, self._id))
        return tool, arguments

    async def _execute(self, tool: Tool, arguments: Arguments) -> Result:
        turn, outer = self._turn, self.context.outer
        if hooks := having("around_tool", turn.spec.all_hooks):
            use = ToolUse(self._name, self._id, arguments, outer.tool_call_id if outer else None)
            result = await through_hooks(turn, hooks, use, tool, partial(self._run, tool))
        else:
            result = await self._run(tool, arguments)
        return sendable(turn, tool, result, self.context.is_inner)

    async def _run(self, tool: Tool, arguments: Arguments) -> Result:
        if self._halted() or not self.context.open:  # a hook that retries must not outlast an abort
            raise asyncio.CancelledError
        self._tool_ran = True
        if self._question.is_external:
            return self._question.external_result(arguments)
        outside, self.context.function = running_call.get(), tool.func
        running_call.set(self.context)
        try:
            return await run_in_time(tool, arguments, self.context)
        finally:
            running_call.set(outside)

    def _cut_short(self) -> ToolError:
        self._if_it_fails = "interrupted" if self._ran else "cancelled"
        return ToolError((INTERRUPTED if self._ran else CANCELLED).removeprefix(ERROR_PREFIX))

    def give_up(self) -> None:
        """Close the events of a call that was stopped. The transcript already stands in for its result."""
        self.context.open = False
        if self._began is not None and self.ended is None:
            self._report(failure_of(self._cut_short(), self.context, self._if_it_fails))

    def _report(self, done: Result | Failure) -> None:
        if self.ended is not None:
            return
        for close in [*self.context.closers]:
            close()
        seconds = time.perf_counter() - (self._began or 0)
        if isinstance(done, Failure):
            self._turn.emit(done.error_event(**self.about(), execution_time=seconds), self.context.origin)
            ending = done.ending
        else:  # the model gets none of the attachments of a cell's call
            files = [] if self.context.is_inner else copy_data(done.files)
            ending = {"result": ev.snapshot_of(done.value), "success": True, "files": files}
            ending["is_private"] = bool(self._named_tool and self._named_tool.is_private)
        ending["was_run"] = self._tool_ran and not self._question.is_external
        ending["is_deferred"] = self._is_deferred
        end = ev.ToolCallEndEvent(**self.about(), **ending, text=done.text, execution_time=seconds)
        self.ended = end.for_batch()
        self._turn.emit(end, self.context.origin)
