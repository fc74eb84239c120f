"""`Hooks`: a user's code between the loop and the user's message, the model, the tools and the answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentfn.messages.history import Message, MessageList
from agentfn.models.base import LLM_Interface
from agentfn.tools.context import Context


@dataclass(slots=True, repr=False)  # the fields may hold credentials
class ModelRequest:
    """A request that is about to go to the model. `Hooks.before_model` may change its fields in place."""

    messages: MessageList
    """The request's messages, of which the system prompt is the first."""
    tools: list[dict[str, Any]]
    """The definitions of the tools on offer, in OpenAI's chat form."""
    fields: dict[str, Any]
    """The other request fields, such as `max_tokens`."""
    model: LLM_Interface | str
    purpose: Literal["reply", "compaction"] = "reply"
    """It is "compaction" if the request asks for a summary of a long conversation."""


@dataclass(frozen=True)
class ToolUse:
    """A tool call that is about to run, as `Hooks.around_tool` gets it."""

    tool_name: str
    tool_call_id: str
    arguments: dict[str, Any]
    """A copy of the validated arguments. Changing them does not change the call."""
    parent_tool_call_id: str | None = None
    """If code in a `PyRepl` has made the call, this is the id of the call that runs that code."""


class Hooks:
    """Subclass this to check or change an agent's messages, requests, tool calls and answers.

    Override the methods that you need. All but `redact` may be sync or async.

    ```python
    class NoPromises(Hooks):
        def review(self, ctx, answer):
            return "Promise nothing." if "guarantee" in answer else None

    careful = agent.using(hooks=[NoPromises()])
    ```
    """

    def redact(self, text: str) -> str:
        """Give `text` without its secrets. All text in a turn passes here, on the event loop, so be quick."""
        return text

    def on_message(self, ctx: Context, message: Message) -> Message | Awaitable[Message | None] | None:
        """Check the user's message before it is stored or sent. Give another, None to keep it, or raise."""
        return None

    def before_model(self, ctx: Context, request: ModelRequest) -> Awaitable[None] | None:
        """Change a request in place before it goes to the model. The history stays as it is."""
        return None

    async def around_tool(self, ctx: Context, call: ToolUse, run: Callable[[], Awaitable[Any]]) -> Any:
        """Wrap a tool call, and give its result. `await run()` runs the tool, or raises its error."""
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
