"""`Hooks`: a user's code between the loop and the user's message, the model, the tools and the answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentfn.messages.history import Message, MessageList, adopt, copy_messages
from agentfn.models.base import LLM_Interface
from agentfn.tools.context import Context
from agentfn.user_code import call_user_function


@dataclass(slots=True, repr=False)  # the fields may hold credentials
class ModelRequest:
    """What `before_model` may change. The turn's history stays as it is."""

    messages: MessageList
    """The request's messages, of which the system prompt is the first."""
    tools: list[dict[str, Any]]
    fields: dict[str, Any]
    model: LLM_Interface | str
    purpose: Literal["reply", "compaction"] = "reply"


@dataclass(frozen=True)
class ToolUse:
    """The tool call that `around_tool` wraps."""

    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    """Validated, and a copy: changing them does not change the call."""
    parent_tool_call_id: str | None = None
    """If a cell has made the call, the id of the call that runs the cell."""


class Hooks:
    """Override any of these methods, with a sync or an async one."""

    def redact(self, text: str) -> str:
        """Give a text that enters a turn as it may be sent, stored and shown. It runs on the event loop."""
        return text

    def on_message(self, ctx: Context, message: Message) -> Message | Awaitable[Message | None] | None:
        """Give the user's message as it is to be stored, sent and shown. None keeps `message`."""
        return None

    def before_model(self, ctx: Context, request: ModelRequest) -> Awaitable[None] | None:
        """Change one request in place."""
        return None

    async def around_tool(self, ctx: Context, call: ToolUse, run: Callable[[], Awaitable[Any]]) -> Any:
        """Give the call's result. `await run()` runs the tool, or raises its error."""
        return await run()

    def review(self, ctx: Context, answer: Any) -> str | Awaitable[str | None] | None:
        """Give None to accept the final answer, or text that tells the model what to do better."""
        return None


def having(name: str, hooks: Sequence[Hooks]) -> list[Hooks]:
    """The hooks that override the method of this name."""
    return [each for each in hooks if getattr(getattr(each, name), "__func__", None) is not vars(Hooks)[name]]


def joined(outer: Sequence[Hooks], inner: Sequence[Hooks]) -> tuple[Hooks, ...]:
    """Both lists of hooks as one, in which an object that is in both runs once."""
    return (*outer, *(each for each in inner if not any(each is other for other in outer)))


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
