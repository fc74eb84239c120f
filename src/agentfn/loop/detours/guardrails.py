"""What stands at a turn's two ends: the hooks on what enters it, and the review of its answer."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentfn.errors import OutputError
from agentfn.events.types import Verdict
from agentfn.loop.call_context import hook_context
from agentfn.loop.controls.hooks import Hooks, having
from agentfn.loop.detours.waits import for_hook
from agentfn.loop.plugin import Objection
from agentfn.loop.spec import Spec
from agentfn.loop.turn import Turn
from agentfn.messages.history import NOTES_FIELD, Message, adopt, copy_messages
from agentfn.messages.marks import marked
from agentfn.messages.steps import Extended, Replaced
from agentfn.tools.context import Context
from agentfn.user_code import call_user_function


def redacted(spec: Spec) -> Spec:
    """A spec without what must not enter its turn."""
    if (redactor := spec.redactor) is None:
        return spec
    start, history = spec.call.start, spec.call.history
    # Only a reason to refuse is stored as it is. Any other answer is redacted as its call's result.
    answers = {key: redactor.text(a) if isinstance(a, str) else a for key, a in spec.answers.items()}
    return spec.with_options(answers=answers).with_call(
        start=start and replace(start, message=redactor.message(start.message)),
        history=history and [*map(redactor.message, history)],
    )


async def screened(hooks: Sequence[Hooks], ctx: Context, message: Message) -> Message:
    for each in hooks:
        (message,) = copy_messages([message])
        given = await call_user_function(each.on_message, ctx, message)
        message = message if given is None else given
        if not (isinstance(message, dict) and message.get("role") == "user" and "content" in message):
            raise TypeError(
                f"{type(each).__name__}.on_message must give None, or a dict with the role 'user' and content"
            )
        (message,) = adopt([message])
    return message


async def admitted(turn: Turn, hooks: Sequence[Hooks], message: Message) -> Message:
    """A user's message as it may enter the turn."""
    context = hook_context(turn)
    for each in hooks:
        with for_hook(turn, each, "on_message"):
            message = await screened([each], context, message)
    return redactor.message(message) if (redactor := turn.spec.redactor) else message


async def redact_transcript(turn: Turn) -> None:
    """Redact messages that did not enter under the turn's hooks: stored ones, or those before a hand-off."""
    transcript, redactor = turn.transcript, turn.spec.redactor
    if redactor and (clean := [*map(redactor.message, history := transcript.history())]) != history:
        if start := transcript.turn:
            start = replace(start, message=redactor.message(start.message))
        await turn.record(Replaced(clean, None, start, transcript.calls_made))


async def review(turn: Turn) -> Verdict:
    """Accept the final reply, or record what is wrong with it, which gives the turn more to do."""
    outcome, text = turn.outcome, turn.transcript.answer or ""
    try:
        await _check(turn, text)
    except Objection as objection:
        outcome.rejections += objection.problems is not None
        if outcome.rejections > turn.spec.options["output_retries"]:
            raise _no_value(turn.spec, str(objection.problems), text) from None
        feedback, outcome.value, outcome.reply = objection.feedback, None, None
    else:
        outcome.is_accepted = True
        return "accepted"
    await give_feedback(turn, redactor.text(feedback) if (redactor := turn.spec.redactor) else feedback)
    return "rejected"


def _no_value(spec: Spec, problems: str, reply: str) -> OutputError:
    message = f"{spec.name} got no valid value:\n{problems}"
    if not having("review", spec.hooks):  # errors are shown, and what a hook has not accepted must not be
        shown = reply if len(reply) <= 4000 else f"{reply[:3000]} [...] {reply[-1000:]}"
        message += f"\nThe last reply:\n{shown}"
    error = OutputError(message)
    error.reply = reply
    return error


async def _check(turn: Turn, text: str) -> None:
    outcome, transcript = turn.outcome, turn.transcript
    outcome.value = text
    if is_cut := transcript.settled[-1].get(NOTES_FIELD, {}).get("cut"):
        outcome.limit = "max_tokens"  # a resumed turn has only the message to tell it so
    for plugin in turn.plugins:
        if plugin.validates:
            outcome.value = plugin.review(turn, bool(is_cut))
    if transcript.ended != "completed" and (hooks := having("review", turn.spec.hooks)):
        context = hook_context(turn)
        for each in hooks:
            with for_hook(turn, each, "review"):
                verdict = await call_user_function(each.review, context, outcome.value)
            if isinstance(verdict, str) and verdict.strip():
                raise Objection(verdict, verdict)
            if verdict is not None:
                name = type(each).__name__
                raise TypeError(f"{name}.review must give None or some text, not {verdict!r:.80}")


async def give_feedback(turn: Turn, text: str) -> None:
    await turn.record(Extended([marked({"role": "user", "content": text}, withheld=True)]))
