"""What lies around a tool's own code: hooks, a time-out, and what is made of its result or its error."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, cast

from msgspec import Struct

from agentfn.errors import ToolError
from agentfn.events.types import CallStatus, ToolCallErrorEvent
from agentfn.loop.call_context import TurnCallContext, hook_context
from agentfn.loop.controls.hooks import Hooks, ToolUse
from agentfn.loop.detours.pausing import Waiting, waiting_in
from agentfn.loop.detours.waits import for_hook
from agentfn.loop.tool_calls.approval import Arguments, copied
from agentfn.loop.turn import Turn
from agentfn.messages.content import estimate_tokens
from agentfn.messages.history import ERROR_PREFIX
from agentfn.tools.call_context import CallContext
from agentfn.tools.context import Context
from agentfn.tools.result_files import LONG_RESULT_TOKENS, spill_to_file
from agentfn.tools.results import Result, describe, message_of, shortened
from agentfn.tools.tool import Tool, run_tool
from agentfn.user_code import call_user_function, cancel_and_wait

Run = Callable[[Arguments], Awaitable[Result]]

log = logging.getLogger("agentfn.tools")
log.addHandler(logging.NullHandler())  # the model has been told, so a program without logging stays quiet


async def through_hooks(turn: Turn, hooks: Sequence[Hooks], use: ToolUse, tool: Tool, run: Run) -> Result:
    latest: Result | None = None
    untouched, unused = copied(use.arguments), [use.arguments]  # each hook and each run has its own
    raised: list[BaseException] = []
    context = hook_context(turn, use.tool_name, use.tool_call_id)

    async def inward(depth: int) -> Any:
        nonlocal latest
        if depth < len(hooks):
            own = dataclasses.replace(use, arguments=copied(untouched))
            return await _around(turn, hooks[depth], context, own, partial(inward, depth + 1))
        try:
            latest = await run(unused.pop() if unused else copied(untouched))
        except Exception as error:
            raised.append(error)
            raise
        return latest.value

    try:
        value = await inward(0)
    except Exception as error:
        if (raised or len(hooks) > 1) and not any(error is each for each in raised):
            # A traceback would show what the hook has replaced.
            error.__cause__ = error.__context__ = None
        raise
    result = tool.read_result(value)  # anew, because a hook may have changed the value in place
    if latest is not None and latest.used_up and value is latest.value:
        return result._replace(files=latest.files)
    return result


async def _around(
    turn: Turn, hook: Hooks, ctx: Context, use: ToolUse, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Call one hook. The call waits for it whenever none of its runs is under way."""
    wait, runs, is_over = for_hook(turn, hook, "around_tool", use), 0, False

    async def go_on() -> Any:
        nonlocal runs
        runs += 1
        wait.end()
        goes_back = True
        try:
            return await run()
        except BaseException as error:  # a call that waits or is stopped only passes through the hook
            goes_back = not (turn.stopping or waiting_in(error))
            raise
        finally:
            runs -= 1
            if goes_back and not (runs or is_over):
                wait.begin()

    try:
        with wait:
            return await call_user_function(hook.around_tool, ctx, use, go_on)
    finally:
        is_over = True


def sendable(turn: Turn, tool: Tool, result: Result, is_inner: bool) -> Result:
    """A result redacted and, if it is long and the options say so, moved to a file."""
    if redactor := turn.spec.redactor:
        result = redactor.result(result)
    to_file = tool.too_long_to_file or turn.spec.options["too_long_to_file"]
    if to_file and not is_inner and estimate_tokens(result.text) > LONG_RESULT_TOKENS:
        return result._replace(text=spill_to_file(result.text, turn.toolkit, turn.scope))
    return result


async def run_in_time(tool: Tool, arguments: Arguments, call_context: CallContext) -> Result:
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


class Failure(Struct):
    error: BaseException
    text: str
    """What the model is told."""
    ending: dict[str, Any]
    """The fields in which a `ToolCallEndEvent` says this."""

    def error_event(self, **about: Any) -> ToolCallErrorEvent:
        message, kind = shortened(message_of(self.error)), type(self.error).__name__
        return ToolCallErrorEvent(**about, error=self.error, error_message=message, error_type=kind)


def failure_of(error: BaseException, call: TurnCallContext, status: CallStatus = "failed") -> Failure:
    """What an error comes to for the model, events and an end user. One that is no `ToolError` is logged."""
    redactor = call.turn.spec.redactor
    clean = redactor.error(error) if redactor else error
    text = ERROR_PREFIX + describe(clean, shortened)
    ending = {"result": text, "success": False, "status": status}
    if not isinstance(error, ToolError):
        log.error("%s: the tool %s has failed", call.agent_name, call.tool_name, exc_info=clean)
        if call.outer is not None:
            call.outer.has_hidden_error = True
    elif not (call.has_hidden_error and status == "failed"):  # a cell's error may quote those of its calls
        ending["shown_error"] = text.removeprefix(ERROR_PREFIX)
        if (reason := error.refusal_reason) is not None:
            ending |= {"status": "refused", "refusal_reason": redactor.text(reason) if redactor else reason}
    return Failure(clean, text, ending)
