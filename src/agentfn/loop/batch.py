"""One reply's tool calls, run side by side. Whatever a tool does, its call gets one result."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any, cast

from agentfn.errors import ToolError
from agentfn.events.types import (
    ToolApprovalRequestEvent,
    ToolCallEndEvent,
    ToolCallErrorEvent,
    ToolCallResult,
    ToolCallsBatchEndEvent,
    ToolCallsBatchStartEvent,
    ToolCallStartEvent,
)
from agentfn.loop.emitter import CallEmitter
from agentfn.loop.turn import Turn
from agentfn.messages.content import estimate_tokens
from agentfn.messages.history import CANCELLED, ERROR_PREFIX, INTERRUPTED
from agentfn.messages.jsontext import copy_data, decode, to_text, well_formed
from agentfn.messages.steps import ToolFinished, ToolStarted
from agentfn.messages.wire import Function, ToolCall
from agentfn.threads import call_user_function
from agentfn.tools.emitter import finishes_within
from agentfn.tools.results import LONG_RESULT_TOKENS, Result, spill_to_file
from agentfn.tools.tool import Tool

CLEANUP_GRACE = 1.0
"""Seconds that a cancelled tool gets for its cleanup before it is left behind."""
MAX_ERROR_CHARACTERS = 20_000

_Queues = dict[Hashable, list[tuple[Tool, "asyncio.Task[Any]"]]]
"""The tool and the task of each of a batch's calls on a subject, in call order."""


async def run_batch(turn: Turn) -> None:
    transcript, limit = turn.transcript, turn.settings.max_tool_calls
    owner = asyncio.current_task()
    assert owner is not None
    cancels_before, over = owner.cancelling(), False

    def halted() -> bool:
        """Tells a cancellation from outside, as at the loop's shutdown, from one that a tool has raised."""
        return over or turn.stopping or owner.cancelling() > cancels_before

    queues: _Queues = {}
    calls = [
        _Call(turn, call, halted, queues, allowed=limit is None or transcript.calls_made + position < limit)
        for position, call in enumerate(transcript.batch)
        if call["id"] not in transcript.results
    ]
    turn.emit(
        ToolCallsBatchStartEvent(tool_calls=[call.as_tool_call() for call in calls], batch_size=len(calls))
    )
    await turn.gate()
    began = time.perf_counter()
    tasks = [asyncio.create_task(call.run()) for call in calls]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        over = True
        await cancel_and_wait(tasks)
        for call in calls:
            call.give_up()
    for task in tasks:
        if task.done() and not task.cancelled():
            task.result()  # a tool's failure is a result, so this is the store's or a BaseException
    if turn.stopping:
        await turn.gate()
    results = [call.outcome for call in calls if call.outcome is not None]
    successes = sum(result["success"] for result in results)
    turn.emit(
        ToolCallsBatchEndEvent(
            tool_results=results,
            batch_size=len(calls),
            total_execution_time=time.perf_counter() - began,
            success_count=successes,
            error_count=len(calls) - successes,
        )
    )


async def cancel_and_wait(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    if running := [task for task in tasks if task.cancel()]:
        for task in running:
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait(running, timeout=CLEANUP_GRACE)


class _Call:
    def __init__(
        self, turn: Turn, call: dict[str, Any], halted: Callable[[], bool], queues: _Queues, allowed: bool
    ) -> None:
        self._turn = turn
        self._id: str = call["id"]
        self._name = str(call["function"].get("name"))
        self._arguments = to_text(call["function"].get("arguments") or "{}")
        self._halted = halted
        self._queues = queues
        self._allowed = allowed
        self._emitter = CallEmitter(turn, self._name, self._id)
        self._began: float | None = None
        self._ran = self._id in turn.transcript.started
        self.outcome: ToolCallResult | None = None

    def as_tool_call(self) -> ToolCall:
        return ToolCall(self._id, Function(self._name, self._arguments))

    def _about(self) -> dict[str, Any]:
        """The fields that all of a call's events have, with arguments of their own."""
        try:
            arguments = decode(self._arguments)
        except ValueError:  # only a history given to resume() can hold these
            arguments = {}
        return {"tool_name": self._name, "tool_call_id": self._id, "arguments": arguments}

    async def run(self) -> None:
        turn = self._turn
        self._began = time.perf_counter()
        turn.tool_calls += self._allowed
        turn.emit(ToolCallStartEvent(**self._about(), tool_call=self.as_tool_call()), self._emitter.origin)
        done = None
        admitted, failure = await _outcome(self._admit())
        if failure is None and not self._halted():
            self._ran = True
            await turn.record(ToolStarted(self._id))
            if not self._halted():
                done, failure = await _outcome(self._execute(*admitted))
        self._emitter.open = False
        if self.outcome is not None or (done is None and self._halted()):
            return  # the batch gives up on it, or has done so already
        told = "" if failure is None else ERROR_PREFIX + _describe(failure)
        result, text, images = done or (told, told, [])
        only_looks_failed = failure is None and text.startswith(ERROR_PREFIX)
        try:
            await turn.record(ToolFinished(self._id, text, images, False if only_looks_failed else None))
        except asyncio.CancelledError:  # the write goes through all the same
            self._report(result, failure)
            raise
        self._report(result, failure)

    def give_up(self) -> None:
        """Close the events of a call that was stopped. The transcript already stands in for its result."""
        self._emitter.open = False
        if self._began is not None and self.outcome is None:
            text = INTERRUPTED if self._ran else CANCELLED
            self._report(text, ToolError(text.removeprefix(ERROR_PREFIX)))

    async def _admit(self) -> tuple[Tool, dict[str, Any]]:
        """The tool and its validated arguments, or an error that says why the call must not run."""
        turn = self._turn
        tools = turn.settings.toolkit.by_name
        tool = tools.get(self._name)
        if not self._allowed:
            raise ToolError(
                f"the limit of {turn.settings.max_tool_calls} tool calls is reached; this one did not run. "
                "Answer with what you have."
            )
        if fault := turn.transcript.faults.get(self._id):
            raise ToolError(fault)
        if tool is None:
            raise ToolError(
                f"there is no tool named {self._name!r}. The tools are: {', '.join(tools) or 'none'}."
            )
        if self._ran and not tool.idempotent:
            raise ToolError(INTERRUPTED.removeprefix(ERROR_PREFIX))
        arguments = tool.validate(decode(self._arguments))
        ahead = []
        # The calls' tasks start in order, and nothing has suspended this one yet.
        if tool._subject is not None and (task := asyncio.current_task()):
            queue = self._queues.setdefault(tool._subject, [])
            ahead = [earlier for other, earlier in queue if not (tool.idempotent and other.idempotent)]
            queue.append((tool, task))
        rule = tool.requires_approval
        if await call_user_function(rule, copy_data(arguments)) if callable(rule) else rule:
            await self._get_approval(tool)
        if ahead:
            await asyncio.wait(ahead)
        return tool, arguments

    async def _get_approval(self, tool: Tool) -> None:
        turn = self._turn

        def request() -> ToolApprovalRequestEvent:  # each reader gets its own, so none can alter the call
            arguments = tool.validate(decode(self._arguments))
            return ToolApprovalRequestEvent(tool_name=self._name, tool_call_id=self._id, arguments=arguments)

        turn.emit(request(), self._emitter.origin)
        if turn.approve is None:
            raise ToolError("this call needs approval, and there is nobody to ask. It was not run.")
        await turn.gate()
        pending = request()
        turn.stamp(pending, self._emitter.origin)
        try:
            verdict = await call_user_function(turn.approve, pending)
        except (Exception, asyncio.CancelledError) as error:
            raise ToolError(
                f"the approver failed with {type(error).__name__}, so the call was not run."
            ) from error
        if verdict is not True:
            reason = f" The reason: {verdict}" if isinstance(verdict, str) and verdict else ""
            raise ToolError(f"the user refused this call, and it was not run.{reason}")
        await turn.gate()

    async def _execute(self, tool: Tool, arguments: dict[str, Any]) -> Result:
        result = await self._within_timeout(tool, arguments)
        to_file = tool.too_long_to_file or self._turn.settings.too_long_to_file
        if to_file and estimate_tokens(result.text) > LONG_RESULT_TOKENS:
            return result._replace(text=spill_to_file(result.text))
        return result

    async def _within_timeout(self, tool: Tool, arguments: dict[str, Any]) -> Result:
        if tool.timeout is None:
            return await tool._result(arguments, self._emitter)
        work = asyncio.ensure_future(_outcome(tool._result(arguments, self._emitter)))
        try:
            if await finishes_within(work, tool.timeout, self._emitter):
                result, failure = work.result()
                if failure is not None:
                    raise failure
                return cast(Result, result)
        finally:
            await cancel_and_wait([work])
        raise ToolError(f"the tool timed out after {tool.timeout:g} s, and its outcome is unknown.")

    def _report(self, result: Any, failure: BaseException | None) -> None:
        if self.outcome is not None:
            return
        turn, origin = self._turn, self._emitter.origin
        elapsed = time.perf_counter() - (self._began or 0)
        self.outcome = ToolCallResult(
            tool_name=self._name,
            tool_call_id=self._id,
            result=_snapshot(result),
            execution_time=elapsed,
            success=failure is None,
            error=None if failure is None else _describe(failure),
        )
        if failure is not None:
            problem: dict[str, Any] = {
                "error": failure,
                "error_message": _message(failure),
                "error_type": type(failure).__name__,
            }
            turn.emit(ToolCallErrorEvent(**self._about(), **problem, execution_time=elapsed), origin)
        turn.emit(
            ToolCallEndEvent(
                **self._about(), result=_snapshot(result), execution_time=elapsed, success=failure is None
            ),
            origin,
        )


async def _outcome(work: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """A user's code may raise anything, and a SystemExit that left its task would stop the event loop."""
    try:
        return await work, None
    except (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup) as error:
        return None, error


def _snapshot(result: Any) -> Any:
    try:
        return copy_data(result)
    except RecursionError:  # it contains itself
        return result


def _message(error: BaseException) -> str:
    try:
        text = well_formed(str(error))
    except Exception:  # a broken __str__
        return ""
    more = len(text) - MAX_ERROR_CHARACTERS
    return f"{text[:MAX_ERROR_CHARACTERS]} [... {more} more characters]" if more > 0 else text


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    if isinstance(error, ToolError):
        return _message(error)
    return ": ".join(filter(None, (type(error).__name__, _message(error))))
