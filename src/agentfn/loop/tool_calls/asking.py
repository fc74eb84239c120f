"""A call that needs a person's input halfway. It asks them at once, or pauses its turn, or is declined."""

import os
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from agentfn.errors import ConfigError, ToolError
from agentfn.forms import Form
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.detours.pausing import Waiting
from agentfn.loop.detours.waits import of_call
from agentfn.loop.tool_calls.approval import why_not_wait
from agentfn.loop.turn import Turn
from agentfn.messages.jsontext import copy_data, to_json
from agentfn.messages.steps import ToolWaiting
from agentfn.pending import LATER, PendingCall
from agentfn.tools.call_context import CallContext
from agentfn.tools.results import Result
from agentfn.user_code import call_user_function

_NOT_SENT = "Your answer could not be sent. Try again, or decline.\n\n"


class UnfitAnswer(ConfigError):
    """The form still waits."""


class Answer(NamedTuple):
    action: Literal["accept", "decline", "cancel"]
    values: dict[str, Any] | None = None
    reason: str = ""
    """For the model: why there are no values."""


class Resumed(NamedTuple):
    step: ToolWaiting
    form: Form
    answer: Answer


def answer_to(form: Form, given: Any) -> Answer:
    """What a program or a client has answered, or `UnfitAnswer`."""
    if isinstance(given, Result):  # a run stores a form's values as it does a result
        if given.is_redacted:
            raise UnfitAnswer("the answer has text that may not be stored")
        given = given.value
    if isinstance(given, ToolError):
        return Answer("cancel", reason="the user has gone on without answering.")
    if given is False or isinstance(given, str):
        return Answer("decline", reason="the user has declined" + (f": {given}" if given else "."))
    if not (given is True or isinstance(given, dict)):
        kinds = "a dict of its values, True, False or a reason to decline"
        raise UnfitAnswer(f"the answer to a form is {kinds}, not {type(given).__name__}")
    try:
        values = form.filled({} if given is True else given)
    except ValueError as error:
        raise UnfitAnswer(f"the answer does not fit the form: {error}") from None
    return Answer("accept", None if form.url else values)


async def ask(call: CallContext, form: Form, arguments: dict[str, Any], kept: Any, unredacted: Any) -> Answer:
    """Get the answer to a form, or raise `Waiting`. The tool then runs again, and calls `take_answer`.

    Args:
        kept: The JSON data that the tool needs to go on. None if it must not run again.
        unredacted: What the `redact` hooks have not seen of that and of the form.
    """
    if not isinstance(call, TurnCallContext):
        return Answer("decline", reason="outside a turn there is nobody to ask.")
    turn = call.turn
    assert isinstance(turn, Turn)
    names = str(call.tool_name), str(call.tool_call_id)
    pending = PendingCall(os.urandom(12).hex(), "input", *names, copy_data(arguments), turn.spec.name, form)
    wait = of_call(call, "form")
    if asker := turn.spec.options["ask"]:
        with call.clock_stopped(), wait:
            await turn.gate()
            given = await call_user_function(asker, pending)
        if given is not LATER:
            return answer_to(form, given)
    if call.redactor and call.redactor.data(unredacted) != unredacted:
        return Answer("decline", reason="the form has text that may not be stored, so nobody was asked.")
    if kept is None or not _can_be_resumed(turn):
        return Answer("decline", reason="there is nobody to ask.")
    if obstacle := why_not_wait(turn, call, to_json(arguments), arguments):
        return Answer("decline", reason=f"{obstacle}, so nobody was asked.")
    wait.begin()  # the turn pauses only once its other calls are over
    raise Waiting(pending, kept=kept)


def _can_be_resumed(turn: Turn) -> bool:
    while turn.spec.call.is_tool and turn.outer:
        turn = turn.outer
    # The tool or hook that awaits an agent would take its pause for an empty answer.
    is_expected = turn.outer is None or turn.spec.options["approve"] is not None
    return turn.memory_key is not None and is_expected


def take_answer(call: CallContext) -> Resumed | None:
    """What a call has waited with, if it has waited for a form. A hook's retry gets nothing."""
    answered, call.answered = call.answered, None
    if not (answered and (form := answered[0].call.form)):
        return None
    return Resumed(answered[0], form, answer_to(form, answered[1]))


def asked_again(call: CallContext, resumed: Resumed, error: ToolError) -> BaseException:
    """For an answer that could not be sent: the same form with the person's values, so that none is lost."""
    (step, form, answer), redactor = resumed, call.redactor
    if answer.action != "accept":
        return error
    values = answer.values or {}
    if form.schema and not (redactor and redactor.data(values) != values):
        fields = form.schema["properties"].items()
        filled = {name: each | {"default": values[name]} if name in values else each for name, each in fields}
        form = replace(form, schema=form.schema | {"properties": filled})
    form = replace(form, message=_NOT_SENT + form.message.removeprefix(_NOT_SENT))
    return Waiting(replace(step.call, id=os.urandom(12).hex(), form=form), kept=step.kept)


def missing_tool(call: TurnCallContext) -> BaseException:
    """For a call to a tool that the turn lacks. After a form, its server may only be out of reach."""
    tools = ", ".join(call.turn.toolkit.by_name) or "none"
    error = ToolError(f"there is no tool named {call.tool_name!r}. The tools are: {tools}.")
    return asked_again(call, resumed, error) if (resumed := take_answer(call)) else error
