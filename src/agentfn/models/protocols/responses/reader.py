"""Reading replies in OpenAI's Responses protocol."""

from typing import Any

import msgspec

from agentfn.errors import ModelError, ServerError
from agentfn.messages import wire
from agentfn.messages.jsontext import to_text
from agentfn.models.protocols.shared import BETWEEN_TEXTS, FOLLOWER
from agentfn.models.reply.chunks import Reader, as_dict, citation_in, dicts_in, only, usage_of
from agentfn.models.reply.failures import provider_error

_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.function_call_arguments.delta": "arguments",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_NOT_TOOLS = ("message", "reasoning", "function_call", "compaction")
_CALL_FIELDS = ("call_id", "name", "arguments")
_PLAIN_FIELDS = {"type", "id", "status", "role", "content"}


class _Event(msgspec.Struct, gc=False):
    """The fields that the fast path needs of an event that only adds a piece to the reply."""

    type: str
    delta: str | None = None
    item_id: str | None = None
    output_index: int | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[dict[str, Any]] = []
        self._streamed: set[str] = set()
        self._calls: dict[str, int] = {}
        """The position of each call, by every name that the stream has for it."""
        self._call_count = 0
        self._have_arguments: set[int] = set()
        self._gap = ""
        """The separator to put before the next text, if another item has begun since the last text."""
        self._reported: set[tuple[str, str]] = set()

    def event(self, data: bytes) -> wire.LLMStreamChunk | None:
        event = self.regular(_decode_event, data)
        if not event or event.delta is None or event.error or not (name := _DELTA_FIELDS.get(event.type)):
            return super().event(data)
        if name == "arguments":
            return self._more_arguments(self._call_at(event.item_id, event.output_index), event.delta)
        return self._more_of(name, event.delta)

    def streamed(self, payload: dict[str, Any]) -> wire.LLMStreamChunk | None:
        kind, item = str(payload.get("type")), as_dict(payload.get("item"))
        if (name := _DELTA_FIELDS.get(kind)) == "arguments":
            index = self._call_at(payload.get("item_id"), payload.get("output_index"))
            return self._more_arguments(index, self.text(payload.get("delta"), index))
        if name:
            return self._more_of(name, self.text(payload.get("delta"), name))
        steps = []
        if kind == "response.output_item.added":
            self._gap = BETWEEN_TEXTS * ("content" in self._streamed)
            self.is_working = item.get("type") != "message"
            if item.get("type") == "function_call":
                call = self._call({**item, "arguments": ""})
                self._calls[f"at {payload.get('output_index')}"] = call.index or 0
                return wire.chunk_of(tool_calls=[call])
            steps = self._tool_steps(item, "started")
        elif kind == "response.output_item.done":
            self._items.append(item)
            if item.get("type") == "function_call":
                call = self._call(item)
                return wire.chunk_of(tool_calls=[call]) if call.id or call.function.arguments else None
            steps = self._tool_steps(item, "started", "finished")
        elif kind in ("response.completed", "response.incomplete", "response.failed", "response.cancelled"):
            response = as_dict(payload.get("response"))
            return self.whole({"status": kind.removeprefix("response."), **response})
        return wire.chunk_of(extras=wire.Extras(tool_steps=steps)) if steps else None

    def whole(self, payload: dict[str, Any]) -> wire.LLMStreamChunk:
        """A finished response, less whatever of it has been streamed."""
        if payload.get("error") or payload.get("status") == "failed":
            raise provider_error(payload.get("error") or "the provider reports that the response failed")
        if (status := payload.get("status")) in ("queued", "in_progress", "cancelled"):
            # Not retried: each attempt would start, and pay for, another job in the background.
            raise ModelError(
                f"the response is {status} and holds no answer. With background=True, pass stream=True too.",
                code=status,
            )
        if "output" not in payload and "status" not in payload:
            raise ServerError(f"the reply has no output: {to_text(payload)[:300]}")
        self.complete = self.closed = True
        items = dicts_in(payload.get("output")) or self._items
        text = self._text_of(items)
        # Commentary says what the model is about to do. It is the reply's text only if there is no other.
        answer = self._text_of([item for item in items if item.get("phase") != "commentary"])
        found = {
            "content": answer or text,
            "refusal": self._joined(_parts(items, "refusal"), "refusal"),
            "reasoning": self._joined(_parts(items, "summary_text", "reasoning_text")),
        }
        texts: dict[str, Any] = {k: v for k, v in found.items() if v and k not in self._streamed}
        calls = [self._call(item) for item in items if item.get("type") == "function_call"]
        details = [
            {**item, "index": position, FOLLOWER: {key: after.get(key) for key in ("type", "id", "call_id")}}
            for position, (item, after) in enumerate(zip(items, [*items[1:], {}], strict=False))
            if item.get("type") == "reasoning"
        ]
        reason = "tool_calls" if self._call_count else "stop"
        if payload.get("status") == "incomplete":
            filtered = as_dict(payload.get("incomplete_details")).get("reason") == "content_filter"
            reason = "content_filter" if filtered else "length"
        chunk = wire.chunk_of(
            reason,
            _usage(as_dict(payload.get("usage")), items),
            tool_calls=[call for call in calls if call.id or call.function.arguments] or None,
            reasoning_details=details or None,
            **texts,
        )
        steps = [step for item in items for step in self._tool_steps(item, "started", "finished")]
        has_commentary = bool(answer) and answer != text
        extras = wire.Extras(_original(items), answer if has_commentary else None, _citations(items), steps)
        if extras != wire.Extras():
            chunk.choices[0].delta.extras = extras
        chunk.id, chunk.model = only(str, payload.get("id")) or "", only(str, payload.get("model")) or ""
        return chunk

    def _more_of(self, name: str, text: str | None) -> wire.LLMStreamChunk:
        if name == "content":
            if text:
                self._streamed.add("content")
                text, self._gap = self._gap + text, ""
            return wire.text_chunk(text)
        self._streamed.add(name)
        delta: dict[str, Any] = {name: text}
        return wire.chunk_of(**delta)

    def _more_arguments(self, index: int, arguments: str | None) -> wire.LLMStreamChunk:
        if arguments:
            self._have_arguments.add(index)
        call = wire.ToolCallDelta(index, None, wire.FunctionDelta(None, arguments))
        return wire.chunk_of(tool_calls=[call])

    def _call_at(self, item_id: Any, output_index: Any) -> int:
        index = self._calls.get(str(item_id))
        return self._calls.get(f"at {output_index}", self._call_count - 1) if index is None else index

    def _joined(self, parts: list[dict[str, Any]], key: str = "text") -> str:
        return "".join(self.text(part.get(key)) or "" for part in parts)

    def _text_of(self, items: list[dict[str, Any]]) -> str:
        texts = (self._joined(_parts([item], "output_text")) for item in items)
        return BETWEEN_TEXTS.join(filter(None, texts))

    def _tool_steps(self, item: dict[str, Any], *statuses: Any) -> list[wire.ProviderToolStep]:
        """The steps not yet reported for an item of a provider's own tool. Empty for other items."""
        kind, item_id = only(str, item.get("type")), str(item.get("id"))
        if kind is None or kind in _NOT_TOOLS:
            return []
        new = [status for status in statuses if (item_id, status) not in self._reported]
        self._reported.update((item_id, status) for status in new)
        name = only(str, item.get("name")) or kind.removesuffix("_call")
        return [wire.ProviderToolStep(name, item_id, status, item) for status in new]

    def _call(self, item: dict[str, Any]) -> wire.ToolCallDelta:
        """What is new in a function call item."""
        names = [str(item[key]) for key in ("call_id", "id") if item.get(key)]
        arguments = to_text(item.get("arguments") or "")
        index = next((self._calls[name] for name in names if name in self._calls), None)
        if index is None:
            index, self._call_count = self._call_count, self._call_count + 1
            self._calls |= dict.fromkeys(names, index)
            function = wire.FunctionDelta(self.text(item.get("name")), arguments)
            call = wire.ToolCallDelta(index, names[0] if names else f"call_{index}", function, "function")
        else:
            unsent = "" if index in self._have_arguments else arguments
            call = wire.ToolCallDelta(index, function=wire.FunctionDelta(None, unsent))
        if arguments:
            self._have_arguments.add(index)
        return call


def _usage(raw: dict[str, Any], items: list[dict[str, Any]]) -> wire.LLMUsage | None:
    details = raw.get("input_tokens_details"), raw.get("output_tokens_details")
    usage = usage_of(raw.get("input_tokens"), raw.get("output_tokens"), *details, raw)
    # OpenAI has sent zeros for calls that the model wrote. They are true of those that its program makes.
    return usage if usage and (usage.total_tokens or any(item.get("caller") for item in items)) else None


def _parts(items: list[dict[str, Any]], *kinds: str) -> list[dict[str, Any]]:
    parts = (part for item in items for key in ("summary", "content") for part in dicts_in(item.get(key)))
    return [part for part in parts if part.get("type") in kinds]


def _citations(items: list[dict[str, Any]]) -> list[wire.Citation]:
    return [
        citation_in(note, only(str, part.get("text")) or "")
        for part in _parts(items, "output_text")
        for note in dicts_in(part.get("annotations"))
        if str(note.get("type")).endswith("_citation")
    ]


def _original(items: list[dict[str, Any]]) -> dict[str, Any]:
    """The items to keep for sending back. Empty if they can be rebuilt from the text and calls."""
    kept = []
    for position, item in enumerate(items):
        match item.get("type"):
            case "reasoning":
                kept.append({"type": "reasoning", "index": position})
            case "function_call":
                kept.append({k: v for k, v in item.items() if k not in _CALL_FIELDS and v is not None})
            case "message":
                kept.append({k: v for k, v in item.items() if v is not None})
            case str():
                kept.append(item)
    calls = kept[1:] if kept and kept[0]["type"] == "message" else kept
    is_plain = (
        all(item["type"] == "function_call" for item in calls)
        and all(item.keys() <= _PLAIN_FIELDS for item in kept)
        and not any(part.get("annotations") for part in _parts(kept, "output_text"))
    )
    return {} if is_plain else {"api": "responses", "blocks": kept}
