"""Helpers for the protocols' readers. They are lenient: a malformed field is dropped, and is not an error."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from agentfn.errors import ModelConnectionError, TooLargeError
from agentfn.messages import wire
from agentfn.messages.history import NOTES_FIELD, Message
from agentfn.messages.jsontext import TooDeep, decode, well_formed
from agentfn.models.reply.failures import provider_error
from agentfn.models.reply.sse import ErrorData

T = TypeVar("T")
W = TypeVar("W", bound=wire.Wire)

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


def only(kind: type[T], value: Any) -> T | None:
    return value if isinstance(value, kind) else None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def dicts_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def count(value: Any) -> int | None:
    if value is None or type(value) is int:
        return value
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return None


def kept_of(message: Message, api: str, name: str = "blocks") -> Any:
    """What a reader of this protocol has kept of a reply under that name, if anything."""
    notes = message.get(NOTES_FIELD, {})
    return notes.get(name) if notes.get("api") == api else None


def citation_in(note: dict[str, Any], text: str = "") -> wire.Citation:
    """A source, under any provider's field names. A note that quotes nothing may point into `text`."""

    def first(*names: str) -> str | None:
        return next(filter(None, (only(str, note.get(name)) for name in names)), None)

    url, title = first("url", "source"), first("title", "document_title", "filename")
    span = text[count(note.get("start_index")) or 0 : count(note.get("end_index")) or 0]
    return wire.Citation(url=url, title=title, text=first("cited_text", "snippet", "content") or span or None)


def _cost(usage: dict[str, Any]) -> float | None:
    def number(value: Any) -> float | None:
        return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None

    if (ticks := number(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / 1e10
    if isinstance(itemised := usage.get("cost"), dict):  # Perplexity's, which is 0 until the last chunk
        return number(itemised.get("total_cost")) or None
    cost = number(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):  # with the user's own key, `cost` is only the gateway's fee
        cost += number(as_dict(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost


def _details(kind: type[W], given: Any) -> W | None:
    counts = [count(as_dict(given).get(name)) for name in kind.__struct_fields__]
    return kind(*counts) if any(each is not None for each in counts) else None


def usage_of(
    prompt: Any, completion: Any, prompt_details: Any, completion_details: Any, raw: dict[str, Any]
) -> wire.LLMUsage | None:
    """Usage from raw counts and dicts of details, or None if there are no counts."""
    prompt, completion, total = map(count, (prompt, completion, raw.get("total_tokens")))
    if prompt is None and completion is None and total is None:
        return None
    return wire.LLMUsage(
        prompt or 0,
        completion or 0,
        total or (prompt or 0) + (completion or 0),
        _details(wire.PromptTokensDetails, prompt_details),
        _details(wire.CompletionTokensDetails, completion_details),
        _cost(raw),
    )


def has_news(chunk: wire.LLMStreamChunk) -> bool:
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
        """Whether the finish reason has arrived. A disconnect after that loses only the usage."""
        self.closed = False
        """Whether the stream's end marker has arrived."""
        self.is_working = False
        """Whether the model is at work on something that it does not stream, such as hidden thinking."""
        self._half_pairs: dict[object, str] = {}

    def event(self, data: bytes) -> wire.LLMStreamChunk | None:
        """The chunk in one stream event."""
        if isinstance(data, ErrorData):
            raise provider_error(bytes(data))
        data = data.strip()
        if data == b"[DONE]":
            self.complete = self.closed = True
            return self.end()
        return self.streamed(self._parse(data)) if data.startswith((b"{", b"[")) else None

    def regular(self, decode_typed: Callable[[bytes], T], data: bytes) -> T | None:
        """Decode an event on the fast path, as nearly all can be. None means that the lenient path must."""
        if self._half_pairs or type(data) is ErrorData:
            return None
        try:
            return decode_typed(data)
        except (ValueError, RecursionError):
            return None

    def body(self, data: bytes) -> wire.LLMStreamChunk:
        """A reply that was not streamed, as one chunk."""
        if not data.lstrip().startswith((b"{", b"[")):
            is_html = data.lstrip().startswith(b"<")
            raise provider_error(data if is_html else b"the reply is not JSON: " + data)
        return self.whole(self._parse(data))

    def end(self) -> wire.LLMStreamChunk | None:
        """A last chunk with anything still buffered, for a stream that ends without a finish reason."""
        return None

    def streamed(self, payload: dict[str, Any]) -> wire.LLMStreamChunk | None:
        raise NotImplementedError

    def whole(self, payload: dict[str, Any]) -> wire.LLMStreamChunk:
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
            parsed = decode(data, exact=True)  # a tool's arguments may come as an object
        except TooDeep as error:
            raise TooLargeError(f"the reply's {error}") from None
        except ValueError:
            raise ModelConnectionError(f"the reply holds broken JSON: {data[:100]!r}") from None
        payload = next(iter(dicts_in(parsed)), {})
        if payload.get("error") or "error" in (payload.get("object"), payload.get("type")):
            raise provider_error(payload)
        return payload
