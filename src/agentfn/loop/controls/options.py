"""The options that the loop reads. `agents/options.py` adds the others."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, TypedDict

import msgspec

from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.declaring import Option, list_of
from agentfn.loop.controls.hooks import Hooks
from agentfn.loop.controls.limits import Limits
from agentfn.models.base import LLM_Interface
from agentfn.models.named import resolve_model
from agentfn.models.settings import checked_fields
from agentfn.pending import LATER
from agentfn.tools.toolkit import Toolkit, toolkit_of
from agentfn.user_ids import checked_user

Approver = Callable[[Any], Any]
Count = Annotated[int, msgspec.Meta(ge=0)]


def _name(name: str) -> str:
    """An agent's name goes into addresses, keys and queues, so it may hold little more than a function's."""
    if not (0 < len(name) <= 64 and f"_{name}".replace("-", "_").isidentifier()):
        raise TypeError(f"name must be 1 to 64 letters, digits, _ and -, not {name!r:.80}")
    return name


def _user(user: Any) -> str | None:
    return None if user is None else checked_user(user)


def _hooks(given: Any) -> tuple[Hooks, ...]:
    hooks = list_of(Hooks, "hooks", "objects of Hooks subclasses", given)
    if odd := [each for each in hooks if inspect.iscoroutinefunction(each.redact)]:
        raise TypeError(f"{type(odd[0]).__name__}.redact cannot be async")
    return hooks


def _answers(answers: Mapping[str, Any] | None) -> dict[str, Any]:
    if odd := [key for key in answers or () if not isinstance(key, str)]:
        raise TypeError(f"answers go by the id of each pending call, not by {odd[0]!r:.80}")
    return {call_id: answer for call_id, answer in (answers or {}).items() if answer is not LATER}


class TurnOptions(TypedDict, total=False):
    name: Annotated[str, Option("", "text", _name, in_setup=False)]
    """Names the agent's threads, runs, default memory key and tool. By default it is the function's."""
    model: Annotated[LLM_Interface | str, Option(None, read=resolve_model)]
    """A model, or a name such as "openai/gpt-6-sol"."""
    fields: Annotated[Mapping[str, Any], Option({}, read=checked_fields)]
    """Request fields, such as `max_tokens`. They are added to those that the agent has."""
    stream: Annotated[bool, Option(False, "True or False")]
    """Send the model's text as events while it is being written."""
    toolkit: Annotated[Iterable[Any] | None, Option(Toolkit(), read=toolkit_of)]
    """The functions, tools and other agents that the model may call."""
    max_tool_calls: Annotated[Count | None, Option(200, "a whole number of at least 0, or None")]
    """How many tool calls one turn may make. It is 200 by default, and None is no limit."""
    too_long_to_file: Annotated[bool, Option(False, "True or False")]
    """Save each long result of a tool to a file, and give the model its start and the path."""
    output_retries: Annotated[Count, Option(2, "a whole number of at least 0")]
    """How often an answer that is invalid, or that a hook rejects, goes back to the model."""
    deps: Annotated[Any, Option(msgspec.UNSET)]
    """Any object, which tools and hooks read as `ctx.deps`. It is never sent or stored."""
    user_id: Annotated[str | int | None, Option(msgspec.UNSET, read=_user)]
    """Whom the turn works for. Its memory is that user's own. None keeps a child from inheriting a user."""
    hooks: Annotated[Iterable[Hooks] | None, Option((), read=_hooks)]
    """`Hooks` objects, which check or change messages, requests and answers. The first is the outermost."""
    limits: Annotated[Limits | None, Option(None, "a Limits")]
    """What one turn may spend."""
    approve: Annotated[Approver | None, Option(None, "a function of the pending call")]
    """A function that decides on calls which need approval, or `LATER` to pause the turn at them."""
    ask: Annotated[Approver | None, Option(None, "a function of the pending call")]
    """Answers an MCP server's form at once, so that the turn need not pause for it."""
    answers: Annotated[Mapping[str, Any] | None, Option({}, "a dict by call id", _answers, in_setup=False)]
    """The answers to the calls that a paused turn waits for, by the `id` of each `PendingCall`."""
    abort_signal: Annotated[AbortSignal | None, Option(None, "an AbortSignal", in_setup=False)]
    """An `AbortSignal`, whose `abort()` stops the turn."""
