"""Reading OpenAI-style chunks and replies as they really come: a strange field is dropped, not fatal."""

from typing import Any, TypeVar

import msgspec

from agentfn.errors import ModelConnectionError, ServerError, TooLargeError
from agentfn.messages.jsontext import TooDeep, decode, to_text, well_formed
from agentfn.messages.wire import (
    ChunkChoice,
    CompletionTokensDetails,
    Delta,
    FunctionDelta,
    LLMStreamChunk,
    LLMUsage,
    PromptTokensDetails,
    ToolCallDelta,
)
from agentfn.models.failures import provider_error
from agentfn.models.sse import ErrorData

T = TypeVar("T")


def only(kind: type[T], value: Any) -> T | None:
    return value if isinstance(value, kind) else None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def dicts_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def count(value: Any) -> int | None:
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return None


def usage_of(
    prompt: Any, completion: Any, total: Any, cached: Any, written: Any, reasoning: Any
) -> LLMUsage | None:
    """Usage from raw counts, or None if there are none."""
    prompt, completion, total, cached, written, reasoning = (
        None if value is None else count(value)
        for value in (prompt, completion, total, cached, written, reasoning)
    )
    if not (prompt or completion or total):
        return None
    return LLMUsage(
        prompt or 0,
        completion or 0,
        total or (prompt or 0) + (completion or 0),
        None if cached is None and written is None else PromptTokensDetails(cached, written),
        None if reasoning is None else CompletionTokensDetails(reasoning),
    )


def has_news(chunk: LLMStreamChunk) -> bool:
    """Whether a chunk is more than a greeting, a keep-alive or a usage report."""
    if not chunk.choices:
        return False
    choice = chunk.choices[0]
    delta = choice.delta
    return bool(
        delta.content
        or delta.tool_calls
        or delta.reasoning_content
        or delta.reasoning
        or delta.reasoning_details
        or delta.refusal
        or choice.finish_reason
    )


class Reader:
    """Turns one reply, in some wire protocol, into chunks."""

    def __init__(self) -> None:
        self.complete = False
        """The reply has said why it ends, so a cut after this loses nothing but the usage."""
        self.closed = False
        """The stream has said that nothing follows."""
        self._half_pairs: dict[object, str] = {}

    def event(self, data: bytes) -> LLMStreamChunk | None:
        """The chunk in one stream event."""
        if isinstance(data, ErrorData):
            raise provider_error(bytes(data))
        data = data.strip()
        if data == b"[DONE]":
            self.complete = self.closed = True
            return None
        return self.streamed(self._parse(data)) if data.startswith((b"{", b"[")) else None

    def body(self, data: bytes) -> LLMStreamChunk:
        """A reply that was not streamed, as one chunk."""
        if not data.lstrip().startswith((b"{", b"[")):
            raise provider_error(
                b"the reply is not JSON: " + data if not data.lstrip().startswith(b"<") else data
            )
        return self.whole(self._parse(data))

    def streamed(self, payload: dict[str, Any]) -> LLMStreamChunk | None:
        raise NotImplementedError

    def whole(self, payload: dict[str, Any]) -> LLMStreamChunk:
        raise NotImplementedError

    def text(self, value: Any, channel: object = None) -> str | None:
        """Well-formed text. Half a surrogate pair at the end waits for the `channel`'s next piece."""
        if not isinstance(value, str):
            return None
        value = self._half_pairs.pop(channel, "") + value
        if channel is not None and "\ud800" <= value[-1:] <= "\udbff":
            value, self._half_pairs[channel] = value[:-1], value[-1]
        return well_formed(value)

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            parsed = decode(data)
        except TooDeep as error:
            raise TooLargeError(f"the reply's {error}") from None
        except ValueError:
            raise ModelConnectionError(f"the reply holds broken JSON: {data[:100]!r}") from None
        payload = next(iter(dicts_in(parsed)), {})
        if payload.get("error") or "error" in (payload.get("object"), payload.get("type")):
            raise provider_error(payload)
        return payload


_decode_regular = msgspec.json.Decoder(LLMStreamChunk).decode


class ChatReader(Reader):
    def event(self, data: bytes) -> LLMStreamChunk | None:
        if data == b" [DONE]":  # the decoder's exception would cost more than all these comparisons
            return super().event(data)
        # Nearly every chunk is in the documented shape, and decodes in one step.
        try:
            chunk = _decode_regular(data)
        except (ValueError, RecursionError):
            return super().event(data)
        if chunk.error or self._half_pairs:
            return super().event(data)
        if not chunk.choices:
            return chunk if chunk.usage and chunk.usage.prompt_tokens_details else super().event(data)
        choice = chunk.choices[0]
        delta = choice.delta
        if choice.usage or choice.error or choice.logprobs or delta.reasoning_details:
            return super().event(data)
        for call in delta.tool_calls or ():
            if call.extra_content:
                return super().event(data)
        if choice.finish_reason:
            if choice.finish_reason == "error" or b"_tokens" in data:  # servers put usage in many places
                return super().event(data)
            self.complete = True
        return chunk

    def streamed(self, payload: dict[str, Any]) -> LLMStreamChunk:
        return self._chunk(payload, streamed=True)

    def whole(self, payload: dict[str, Any]) -> LLMStreamChunk:
        chunk = self._chunk(payload, streamed=False)
        if not chunk.choices:
            raise ServerError(f"the reply has no choices: {to_text(payload)[:300]}")
        return chunk

    def _chunk(self, payload: dict[str, Any], streamed: bool) -> LLMStreamChunk:
        choice = next(iter(dicts_in(payload.get("choices"))), {})
        finish_reason = only(str, choice.get("finish_reason")) or None
        if choice.get("error") or finish_reason == "error":
            raise provider_error(choice.get("error") or "the provider ended the reply with an error")
        self.complete = self.complete or finish_reason is not None
        usage = as_dict(
            payload.get("usage") or choice.get("usage") or as_dict(payload.get("x_groq")).get("usage")
        )
        prompt_details = as_dict(usage.get("prompt_tokens_details"))
        message = as_dict(choice.get("delta" if streamed else "message"))
        return LLMStreamChunk(
            [ChunkChoice(self._delta(message, streamed), finish_reason, 0, choice.get("logprobs"))]
            if choice
            else [],
            usage_of(
                usage.get("prompt_tokens"),
                usage.get("completion_tokens"),
                usage.get("total_tokens"),
                prompt_details.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
                prompt_details.get("cache_write_tokens"),
                as_dict(usage.get("completion_tokens_details")).get("reasoning_tokens"),
            ),
            id=only(str, payload.get("id")) or "",
            model=only(str, payload.get("model")) or "",
            created=only(int, payload.get("created")) or 0,
            system_fingerprint=only(str, payload.get("system_fingerprint")),
        )

    def _delta(self, message: dict[str, Any], streamed: bool) -> Delta:
        content, reasoning = message.get("content"), message.get("reasoning")
        if parts := dicts_in(content):
            content = _joined(part for part in parts if part.get("type") != "thinking")
            reasoning = _joined(part.get("thinking") for part in parts) or reasoning
        calls = []
        for position, call in enumerate(dicts_in(message.get("tool_calls"))):
            function = as_dict(call.get("function"))
            arguments = function.get("arguments")
            index = count(call.get("index")) if streamed else position
            if not isinstance(arguments, str | None):
                arguments = to_text(arguments)
            calls.append(
                ToolCallDelta(
                    index,
                    None if call.get("id") is None else to_text(call["id"]),
                    FunctionDelta(
                        self.text(function.get("name")), self.text(arguments, ("arguments", index))
                    ),
                    only(str, call.get("type")),
                    call.get("extra_content"),
                )
            )
        return Delta(
            self.text(content, "content" if streamed else None),
            only(str, message.get("role")),
            self.text(message.get("refusal")),
            calls or None,
            self.text(message.get("reasoning_content"), "reasoning_content"),
            self.text(reasoning, "reasoning"),
            dicts_in(message.get("reasoning_details")) or None,
        )


def _joined(value: Any) -> str:
    """The text in a string, a text part, or any number of them."""
    if isinstance(value, dict):
        value = value.get("text")
    if isinstance(value, str):
        return value
    return "".join(map(_joined, value)) if hasattr(value, "__iter__") else ""
