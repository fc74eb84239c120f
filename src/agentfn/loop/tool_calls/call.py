"""One tool call. Whatever the tool, its approver and the hooks do, the call gets one result, or waits."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, cast

from msgspec import Struct

from agentfn.errors import ToolError
from agentfn.events.types import (
    CallStatus,
    ToolCallEndEvent,
    ToolCallErrorEvent,
    ToolCallResult,
    ToolCallStartEvent,
)
from agentfn.loop.call_context import TurnCallContext, hook_context
from agentfn.loop.controls.hooks import Hooks, ToolUse, having, result_through
from agentfn.loop.detours.pausing import Waiting, still_waits
from agentfn.loop.handoffs import Transfer
from agentfn.loop.tool_calls.approval import Question
from agentfn.loop.tool_calls.arguments import Arguments, as_approved, copied
from agentfn.loop.turn import Turn
from agentfn.messages.content import estimate_tokens
from agentfn.messages.history import CANCELLED, ERROR_PREFIX, INTERRUPTED
from agentfn.messages.jsontext import copy_data, decode, to_text
from agentfn.messages.marks import marks_of
from agentfn.messages.steps import ToolFinished, ToolStarted, ToolWaiting
from agentfn.messages.wire import Function, ToolCall
from agentfn.tools.call_context import CallContext, running_call
from agentfn.tools.error_text import describe, explanation_of, message_of, shortened
from agentfn.tools.results import LONG_RESULT_TOKENS, Result, spill_to_file
from agentfn.tools.stateful import result_directory
from agentfn.tools.tool import Memo, OrderedTool, Tool, needs_approval, run_tool
from agentfn.user_code import cancel_and_wait

Queues = dict[Hashable, list[tuple[Tool, "RunningCall", "asyncio.Task[Any]"]]]
"""A batch's calls on each subject, in call order."""

log = logging.getLogger("agentfn.tools")
log.addHandler(logging.NullHandler())  # the model has been told, so a program without logging stays quiet


class Failure(Struct):
    error: BaseException
    text: str
    """What the model is told."""
    status: CallStatus = "failed"
    shown_error: str = ""
    refusal_reason: str = ""

    def ending(self) -> dict[str, Any]:
        return {"status": self.status, "shown_error": self.shown_error, "refusal_reason": self.refusal_reason}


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
        self._turn = turn
        self._id: str = call["id"]
        self._name = str(call["function"].get("name"))
        self._arguments = self._in_events = to_text(call["function"].get("arguments") or "{}")
        self._halted = halted
        self._queues = queues
        self._refusal, self._counts = refusal, counts
        self._tools = turn.toolkit.by_name
        self._tool_ran = False
        self._call_context = TurnCallContext(turn, self._name, self._id, outer)
        self._began: float | None = None
        self._ran = self._id in turn.transcript.started
        self.reported: ToolCallResult | None = None
        self.waits = self._is_cut_short = False
        if (paused := turn.transcript.pause) and self._id in paused.memos and (memo := self._tools_memo()):
            memo.restore(self._call_context.caller(), paused.memos[self._id])

    def memo(self) -> dict[str, Any]:
        """What the tool must remember across the pause, under the call's id, if there is anything."""
        memo = self._tools_memo() if self.waits else None
        saved = memo and memo.save(self._call_context.caller(), self._about()["arguments"])
        return {self._id: saved} if saved else {}

    def _tools_memo(self) -> Memo | None:
        tool = self._turn.toolkit.by_name.get(self._name)
        return tool.memo if isinstance(tool, OrderedTool) else None

    def as_tool_call(self) -> ToolCall:
        return ToolCall(self._id, Function(self._name, self._in_events))

    def _about(self) -> dict[str, Any]:
        """The fields that all of a call's events have, with a fresh copy of the arguments."""
        try:
            arguments = decode(self._in_events, exact=True)
        except ValueError:  # only a history given to resume() can hold these
            arguments = {}
        about = {"tool_name": self._name, "tool_call_id": self._id, "arguments": arguments}
        outer = self._call_context.outer
        return about | {"parent_tool_call_id": outer.tool_call_id} if outer else about

    async def run(self) -> None:
        turn = self._turn
        if turn.start is None and still_waits(turn, self._id):
            self.waits = True
            self._join_queue(turn.toolkit.by_name.get(self._name))
            return
        self._announce()
        done: Any = None
        admitted, failure = await caught(self._admit())
        if failure is None and not self._halted():
            self._ran = True
            # If a power cut lost the reply, the model would make the call anew, with a new idempotency key.
            has_key = "reply" in marks_of(turn.transcript.settled[-1])
            await turn.record(ToolStarted(self._id, admitted[0].idempotent and not has_key))
            if not self._halted():
                done, failure = await caught(self._execute(*admitted))
        self._call_context.open = False
        if self.reported is not None or (done is None and self._halted()):
            return  # the batch closes the events of a stopped call
        if failure is not None and (waiting := _waiting_in(failure)):
            if waiting.call is not None:
                await turn.record(ToolWaiting(waiting.call))
            self.waits = True
            return
        if failure is None:
            is_error = False if done.text.startswith(ERROR_PREFIX) else None
            step = ToolFinished(self._id, done.text, done.files, is_error)
            # A hook that gives text of its own in place of running a transfer has refused it.
            if isinstance(tool := admitted[0], Transfer) and (self._tool_ran or done.text == tool.result):
                step.handoff = tool.target.name
        else:
            done = self._failed(failure)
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
        event = ToolCallStartEvent(**self._about(), tool_call=self.as_tool_call())
        self._turn.emit(event, self._call_context.origin)

    def _failed(self, error: BaseException) -> Failure:
        """What a failure comes to. One that the tool did not mean is logged."""
        redactor, context = self._turn.spec.redactor, self._call_context
        clean = redactor.error(error) if redactor else error
        if not isinstance(error, ToolError):
            log.error("%s: the tool %s has failed", self._turn.spec.name, self._name, exc_info=clean)
        failure = Failure(clean, explanation_of(clean))
        if not isinstance(error, ToolError) or context.has_hidden_error:  # a cell may quote its calls' errors
            if context.outer is not None:
                context.outer.has_hidden_error = True
        elif (reason := error.refusal_reason) is not None:
            failure.status, failure.refusal_reason = "refused", redactor.text(reason) if redactor else reason
        if isinstance(error, ToolError) and (self._is_cut_short or not context.has_hidden_error):
            failure.shown_error = failure.text.removeprefix(ERROR_PREFIX)
        if self._is_cut_short:
            failure.status = "interrupted" if self._ran else "cancelled"
        return failure

    def give_up(self) -> None:
        """Close the events of a call that was stopped. The transcript already stands in for its result."""
        self._call_context.open = False
        if self._began is not None and self.reported is None:
            self._report(self._failed(self._cut_short()))

    def _cut_short(self) -> ToolError:
        self._is_cut_short = True
        return ToolError((INTERRUPTED if self._ran else CANCELLED).removeprefix(ERROR_PREFIX))

    async def _admit(self) -> tuple[Tool, dict[str, Any]]:
        """The tool and its validated arguments, or an error that says why the call must not run."""
        turn, tools = self._turn, self._tools
        tool = tools.get(self._name)
        if self._refusal:
            raise ToolError(self._refusal)
        if tool is None:
            raise ToolError(
                f"there is no tool named {self._name!r}. The tools are: {', '.join(tools) or 'none'}."
            )
        goes_on = self._id in turn.transcript.nested
        if self._ran and not (tool.idempotent or goes_on or self._is_external(tool)):
            raise self._cut_short()
        shown = self._shown_before()
        arguments = (
            tool.read_arguments(self._arguments)
            if shown is None
            else as_approved(tool, self._arguments, shown)
        )
        ahead = self._join_queue(tool)
        # A verdict counts even if the tool, as it is deployed now, would no longer ask for one.
        rule = not goes_on and (self._id in turn.transcript.waiting or tool.requires_approval)
        if rule and await needs_approval(rule, copied(arguments)):
            await self._question(tool, arguments).get_approval()
        if ahead:
            await asyncio.wait([task for _, task in ahead])
            if any(call.waits for call, _ in ahead):
                raise Waiting
        return tool, arguments

    def _shown_before(self) -> Arguments | None:
        """The arguments that an approver was shown before the turn was resumed, if one was."""
        waited, earlier = self._turn.transcript.waiting.get(self._id), self._turn.spec.call.earlier
        if waited is not None:
            return waited.call.arguments if waited.call.kind == "approval" else None
        return (
            earlier.shown.get(self._id) if earlier and self._turn.model_calls == earlier.model_calls else None
        )

    def _join_queue(self, tool: Tool | None) -> "list[tuple[RunningCall, asyncio.Task[Any]]]":
        """Give the calls that must end first. Tasks start in order, so call this before any suspension."""
        if not (isinstance(tool, OrderedTool) and (task := asyncio.current_task())):
            return []
        queue = self._queues.setdefault(tool.subject, [])
        ahead = [(call, its) for other, call, its in queue if not (tool.idempotent and other.idempotent)]
        queue.append((tool, self, task))
        return ahead

    def _is_external(self, tool: Tool) -> bool:
        """A call that waits for an external result stays external, even if the tool now has a function."""
        waited = self._turn.transcript.waiting.get(self._id)
        return tool.external or (waited is not None and waited.call.kind == "external")

    def _question(self, tool: Tool, arguments: Arguments) -> Question:
        return Question(self._turn, self._call_context, tool, self._id, arguments)

    async def _execute(self, tool: Tool, arguments: dict[str, Any]) -> Result:
        spec = self._turn.spec
        hooks = having("around_tool", spec.all_hooks)
        result = await (self._through_hooks(hooks, tool, arguments) if hooks else self._run(tool, arguments))
        if redactor := spec.redactor:
            result = redactor.result(result)
        to_file = tool.too_long_to_file or spec.options["too_long_to_file"]
        if to_file and not self._call_context.is_inner and estimate_tokens(result.text) > LONG_RESULT_TOKENS:
            directory = partial(
                result_directory, self._turn.toolkit, self._turn.scope and self._turn.scope.key
            )
            return result._replace(text=spill_to_file(result.text, directory))
        return result

    async def _through_hooks(self, hooks: list[Hooks], tool: Tool, arguments: Arguments) -> Result:
        latest: Result | None = None
        untouched, unused = copied(arguments), [arguments]
        raised: list[BaseException] = []
        parent_id = self._call_context.outer.tool_call_id if self._call_context.outer else None

        def call() -> ToolUse:  # each hook and each run has arguments of its own
            return ToolUse(self._name, self._id, copied(untouched), parent_id)

        async def run() -> Any:
            nonlocal latest
            # A hook that retries on anything must not outlast an abort.
            if self._halted() or not self._call_context.open:
                raise asyncio.CancelledError
            try:
                latest = await self._run(tool, unused.pop() if unused else copied(untouched))
            except Exception as error:
                raised.append(error)
                raise
            return latest.value

        try:
            value = await result_through(hooks, hook_context(self._turn, self._name, self._id), call, run)
        except Exception as error:
            if (raised or len(hooks) > 1) and not any(error is each for each in raised):
                # A traceback would show what the hook has replaced.
                error.__cause__ = error.__context__ = None
            raise
        result = tool.read_result(value)  # anew, because a hook may have changed the value in place
        if latest is not None and latest.used_up and value is latest.value:
            return result._replace(files=latest.files)
        return result

    async def _run(self, tool: Tool, arguments: Arguments) -> Result:
        self._tool_ran = True
        if self._is_external(tool):
            return self._question(tool, arguments).external_result()
        outside = running_call.get()
        running_call.set(self._call_context)
        try:
            return await run_in_time(tool, arguments, self._call_context)
        finally:
            running_call.set(outside)

    def _report(self, done: Result | Failure) -> None:
        if self.reported is not None:
            return
        for close in [*self._call_context.closers]:
            close()
        turn, origin = self._turn, self._call_context.origin
        elapsed = time.perf_counter() - (self._began or 0)
        if isinstance(done, Failure):
            failure, result, ending = done.error, done.text, done.ending()
        else:  # the model gets none of the attachments of a cell's call
            failure, result = None, done.value
            ending = {"files": [] if self._call_context.is_inner else copy_data(done.files)}
        self.reported = ToolCallResult(
            tool_name=self._name,
            tool_call_id=self._id,
            result=_snapshot(result),
            execution_time=elapsed,
            success=failure is None,
            error=None if failure is None else describe(failure, shortened),
        )
        if failure is not None:
            problem: dict[str, Any] = {
                "error": failure,
                "error_message": shortened(message_of(failure)),
                "error_type": type(failure).__name__,
            }
            turn.emit(ToolCallErrorEvent(**self._about(), **problem, execution_time=elapsed), origin)
        turn.emit(
            ToolCallEndEvent(
                **self._about(),
                result=_snapshot(result),
                execution_time=elapsed,
                success=failure is None,
                text=done.text,
                **ending,
            ),
            origin,
        )


async def run_in_time(tool: Tool, arguments: dict[str, Any], call_context: CallContext) -> Result:
    if tool.timeout is None:
        return await run_tool(tool, arguments, call_context)
    work = asyncio.ensure_future(caught(run_tool(tool, arguments, call_context)))
    try:
        if await call_context.finishes_within(work, tool.timeout):
            result, failure = work.result()
            if failure is not None:
                raise failure
            return cast(Result, result)
    finally:
        await cancel_and_wait([work])
    raise ToolError(f"the tool timed out after {tool.timeout:g} s, and its outcome is unknown.")


async def caught(work: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """Give the result or the error of a user's code. A SystemExit that left its task would stop the loop."""
    try:
        return await work, None
    except (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup, Waiting) as error:
        return None, error


def _waiting_in(error: BaseException) -> Waiting | None:
    """Find `Waiting` in an error. It is inside a group if a hook has run the call in a task group."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_waiting_in, error.exceptions)), None)
    return error if isinstance(error, Waiting) else None


def _snapshot(result: Any) -> Any:
    try:
        return copy_data(result)
    except RecursionError:  # it contains itself
        return result
