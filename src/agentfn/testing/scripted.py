"""A model that says what the test tells it to."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agentfn.errors import BadRequestError
from agentfn.messages.content import estimate_tokens
from agentfn.messages.history import SYSTEM_ROLES, TOOL_NAME, MessageList, copy_messages
from agentfn.messages.jsontext import copy_data, decode, to_text
from agentfn.messages.wire import FunctionDelta, LLMStreamChunk, LLMUsage, ToolCallDelta, chunk_of
from agentfn.models.base import Batches, Model, ModelCall
from agentfn.models.prices import Prices, checked_prices


class Call:
    """A tool call for a `ScriptedModel` to make, as in `Call("add", a=1, b=2)`.

    To test broken arguments, give their raw text as a second positional string.
    """

    def __init__(self, name: str, raw_arguments: str | None = None, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = to_text(arguments) if raw_arguments is None else raw_arguments

    def __repr__(self) -> str:
        return f"Call({self.name!r}, {self.arguments!r})"


@dataclass(frozen=True)
class Reply:
    """A `ScriptedModel`'s reply that combines text, tool calls, reasoning, delays or an error."""

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    delay: float = 0.0
    """Seconds before the reply begins."""
    chunk_delay: float = 0.0
    """Seconds between the chunks of a streamed reply."""
    error: Exception | None = None
    """An error to raise in place of the reply's end, so after the text if that is streamed."""
    usage: LLMUsage | None = None
    """The reply's usage. By default it is estimated from the lengths of the texts."""
    finish_reason: str | None = None
    """Why the reply ends, such as "length" for a cut-off one. By default it is "stop" or "tool_calls"."""


Line = str | Call | list[Call] | Reply | Exception


class ScriptedModel(Model):
    """A model for tests, which gives the replies that you list, one for each request. It needs no key.

    ```python
    with use_model(ScriptedModel(Call("stock", item="bolts"), "Three are left.")) as model:
        result = clerk.run_sync("Any bolts?")
    assert result.response == "Three are left."
    assert model.requests[1].messages[-1]["content"] == "3"  # the tool's result
    ```

    A request past the script's end raises `AssertionError`, and a history that a real provider would reject
    raises `BadRequestError`.

    Args:
        *replies: Each is text, a `Call`, a list of calls, a `Reply`, an exception to raise, or a function
            from the request to one of those. A function in last place answers all remaining requests.
        chunk_size: The characters in each piece of a streamed reply.
        max_retries: Attempts at one model call, the first included.
        prices: US dollars for a million tokens, such as `{"input": 2, "output": 10}`.
    """

    retry_delay = 0.0

    def __init__(
        self,
        *replies: Line | Callable[[ModelCall], Line],
        model_name: str = "scripted",
        chunk_size: int = 4,
        max_retries: int = 1,
        context_window: int | None = None,
        prices: Prices | None = None,
    ) -> None:
        self.model_name = model_name
        self.max_retries = max_retries
        self.context_window = context_window
        self.prices = checked_prices(prices)
        self.requests: list[ModelCall] = []
        """The requests so far. Each has `messages`, `tools`, `fields`, `stream` and `provider_tools`."""
        self._script = deque(replies)
        self._chunk_size = chunk_size
        self._call_numbers = itertools.count(1)

    async def attempt_reply(self, call: ModelCall) -> Batches:
        tools, provider_tools = copy_data(call.tools), copy_data(call.provider_tools)
        messages, fields = copy_messages(call.messages), copy_data(call.fields)
        request = ModelCall(messages, tools, fields, call.stream, provider_tools)
        self.requests.append(request)
        _check_history(request.messages)
        reply = self._next_reply(request)
        await asyncio.sleep(reply.delay)
        for chunk in self._chunks(reply, self._chunk_size if call.stream else None):
            yield [chunk]
            await asyncio.sleep(reply.chunk_delay if call.stream else 0)
        if reply.error is not None:
            raise reply.error
        prompt = estimate_tokens(to_text(request.messages))
        completion = estimate_tokens(reply.text + "".join(c.arguments for c in reply.calls)) + 1
        usage = reply.usage or LLMUsage(prompt, completion, prompt + completion)
        yield [chunk_of(reply.finish_reason or ("tool_calls" if reply.calls else "stop"), usage)]

    def _next_reply(self, request: ModelCall) -> Reply:
        if not self._script:
            raise AssertionError(
                f"the script has no reply for request {len(self.requests)}: {request.messages[-1]}"
            )
        repeats = len(self._script) == 1 and callable(self._script[0])
        line = self._script[0] if repeats else self._script.popleft()
        match line(request) if callable(line) else line:
            case Reply() as reply:
                return reply
            case str() as text:
                return Reply(text)
            case Call() as call:
                return Reply(calls=[call])
            case Exception() as error:
                return Reply(error=error)
            case [Call(), *_] as calls:
                return Reply(calls=calls)
            case other:
                raise TypeError(
                    f"a scripted reply is text, a Call, a list of them, a Reply or an error, not {other!r}"
                )

    def _chunks(self, reply: Reply, size: int | None) -> Iterator[LLMStreamChunk]:
        def pieces(text: str) -> list[str]:
            step = size or len(text) or 1
            return [text[start : start + step] for start in range(0, len(text), step)]

        yield from (chunk_of(reasoning=piece) for piece in pieces(reply.reasoning))
        yield from (chunk_of(content=piece) for piece in pieces(reply.text))
        for index, call in enumerate(reply.calls):
            call_id = f"call_{next(self._call_numbers)}"
            yield chunk_of(tool_calls=[ToolCallDelta(index, call_id, FunctionDelta(call.name), "function")])
            for piece in pieces(call.arguments):
                yield chunk_of(tool_calls=[ToolCallDelta(index, function=FunctionDelta(None, piece))])


def _check_history(messages: MessageList) -> None:
    def reject(position: int, why: str) -> BadRequestError:
        return BadRequestError(f"HTTP 400: messages[{position}] {why}", status=400)

    if not messages:
        raise reject(0, "is missing")
    unanswered: list[str] = []
    for position, message in enumerate(messages):
        role, calls = message.get("role"), message.get("tool_calls") or []
        if role == "tool":
            if message.get("tool_call_id") not in unanswered:
                raise reject(position, "is a result without its call")
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            raise reject(position, f"comes before the results of the calls {unanswered}")
        if role not in ("user", "assistant", *SYSTEM_ROLES):
            raise reject(position, f"has the unknown role {role!r}")
        if message.get("content") in ((None, "", []) if role == "assistant" else (None,)) and not calls:
            raise reject(position, "has nothing in it")
        for call in calls:
            try:
                valid = TOOL_NAME.fullmatch(call["function"]["name"]) and call["id"] not in ("", *unanswered)
                decode(call["function"]["arguments"] + "")
            except (KeyError, TypeError, ValueError):
                valid = False
            if not valid:
                raise reject(position, f"has a malformed call: {call}")
            unanswered.append(call["id"])
    if unanswered:
        raise reject(len(messages), f"is missing: the calls {unanswered} have no result")
