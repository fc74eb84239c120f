"""Reading replies in Anthropic's Messages protocol."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from agentfn.errors import ServerError
from agentfn.messages import wire
from agentfn.messages.jsontext import decode, to_text
from agentfn.models.protocols.shared import BETWEEN_TEXTS
from agentfn.models.reply.chunks import Reader, as_dict, citation_in, count, dicts_in, only, usage_of
from agentfn.models.reply.endings import CUT, finish_reason_for, meaning_of

THINKING = ("thinking", "redacted_thinking")

_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_CHAT_ORDER = re.compile(r"(thinking |redacted_thinking )*(text )?(tool_use )*")


class _Delta(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None


class _Event(msgspec.Struct, gc=False):
    """The fields that the fast path needs of an event that only adds a piece to the reply."""

    type: str
    index: int | None = None
    delta: _Delta | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class AnthropicReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._message: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._calls: dict[int | None, int] = {}
        """For each tool_use block's index, its position among the reply's calls."""
        self._blocks: dict[int | None, dict[str, Any]] = {}
        self._pieces: dict[int | None, list[str]] = {}
        """What has been streamed of each text block, and of the input of the provider's own calls."""
        self._has_text = False
        self._gap = ""
        """The separator to put before the next text, if another kind of block has come in between."""
        self._tool_names: dict[str, str] = {}

    def event(self, data: bytes) -> wire.LLMStreamChunk | None:
        event = self.regular(_decode_event, data)
        if event is not None and event.type == "content_block_delta" and event.delta and not event.error:
            match (delta := event.delta).type:
                case "text_delta":
                    return wire.text_chunk(self._more_text(event.index, delta.text))
                case "input_json_delta" if event.index in self._calls:
                    return self._more_arguments(event.index, delta.partial_json)
                case "thinking_delta":
                    return _more_thinking(event.index, delta.thinking)
        return super().event(data)

    def streamed(self, payload: dict[str, Any]) -> wire.LLMStreamChunk | None:
        index, delta = count(payload.get("index")), as_dict(payload.get("delta"))
        match payload.get("type"), delta.get("type"):
            case "content_block_delta", "text_delta":
                return wire.text_chunk(self._more_text(index, self.text(delta.get("text"), "text")))
            case "content_block_delta", "input_json_delta" if index in self._calls:
                return self._more_arguments(index, self.text(delta.get("partial_json"), index))
            case "content_block_delta", "thinking_delta":
                return _more_thinking(index, self.text(delta.get("thinking"), "thinking"))
            case "content_block_delta", "signature_delta":
                block = {"type": "thinking", "index": index, "signature": delta.get("signature")}
                return wire.chunk_of(reasoning_details=[block])
            case "content_block_delta", _:
                self._extend(index, delta)
            case "content_block_start", _:
                block = as_dict(payload.get("content_block"))
                self.is_working = block.get("type") != "text"
                return wire.chunk_of(**self._open({index: block}))
            case "content_block_stop", _ if steps := self._close(index):
                return wire.chunk_of(extras=wire.Extras(tool_steps=steps))
            case "message_start", _:
                self._message = as_dict(payload.get("message"))
                self._usage = as_dict(self._message.get("usage"))
                if blocks := dicts_in(self._message.get("content")):  # used for calls by provider-run code
                    return self._all_at_once(blocks, self._message.get("stop_reason"))
                if (usage := self._counted()) and usage.total_tokens:  # billed even if the reply breaks off
                    return wire.chunk_of(usage=usage)
            case "message_delta", _:
                self._add_usage(as_dict(payload.get("usage")))
                self._message["container"] = delta.get("container") or self._message.get("container")
                return self._last_chunk(delta.get("stop_reason"), [])
            case "message_stop", _:
                self.complete = self.closed = True
        return None

    def whole(self, payload: dict[str, Any]) -> wire.LLMStreamChunk:
        if "content" not in payload:
            raise ServerError(f"the reply has no content: {to_text(payload)[:300]}")
        self._message, self._usage = payload, as_dict(payload.get("usage"))
        blocks, stop_reason = dicts_in(payload["content"]), payload.get("stop_reason")
        if meaning_of(str(stop_reason)) == CUT and blocks and blocks[-1].get("type") == "tool_use":
            # The server has closed the JSON of a call that it cut off. Open it again, so that it is not run.
            blocks[-1]["input"] = to_text(blocks[-1].get("input") or {}).removesuffix("}")
        return self._all_at_once(blocks, stop_reason)

    def _all_at_once(self, blocks: list[dict[str, Any]], stop_reason: Any) -> wire.LLMStreamChunk:
        delta = self._open(dict(enumerate(blocks)))
        steps = [step for index in range(len(blocks)) for step in self._close(index)]
        return self._last_chunk(stop_reason, steps, **delta)

    def _more_text(self, index: int | None, text: str | None) -> str | None:
        if not text:
            return text
        self._pieces.setdefault(index, []).append(text)
        gap, self._gap, self._has_text = self._gap, "", True
        return gap + text

    def _more_arguments(self, index: int | None, text: str | None) -> wire.LLMStreamChunk:
        call = wire.ToolCallDelta(self._calls[index], None, wire.FunctionDelta(None, text))
        return wire.chunk_of(tool_calls=[call])

    def _open(self, blocks: dict[int | None, dict[str, Any]]) -> dict[str, Any]:
        """Register new content blocks, and return the fields of the delta that they amount to."""
        calls, details, text, reasoning = [], [], "", ""
        self._blocks |= blocks
        for index, block in blocks.items():
            if block.get("type") == "text":
                text += self._more_text(index, self.text(block.get("text"))) or ""
                continue
            self._gap = BETWEEN_TEXTS * self._has_text
            if block.get("type") == "tool_use":
                position = self._calls.setdefault(index, len(self._calls))
                function = wire.FunctionDelta(self.text(block.get("name")), to_text(block.get("input") or ""))
                calls.append(wire.ToolCallDelta(position, only(str, block.get("id")), function, "function"))
            elif block.get("type") in THINKING:
                details.append({**block, "index": index})
                reasoning += self.text(block.get("thinking")) or ""
        delta = {"content": text, "reasoning": reasoning, "tool_calls": calls, "reasoning_details": details}
        return {name: value for name, value in delta.items() if value}

    def _extend(self, index: int | None, delta: dict[str, Any]) -> None:
        """Apply a delta to a block that is not streamed to the user, but is kept to be sent back."""
        block = self._blocks.get(index, {})
        if delta.get("type") == "input_json_delta":
            self._pieces.setdefault(index, []).append(self.text(delta.get("partial_json"), index) or "")
        elif delta.get("type") == "citations_delta":
            block["citations"] = only(list, block.get("citations")) or []
            block["citations"] += dicts_in(delta.get("citation"))
        else:  # a compaction delta or an unknown kind: append text, and replace any other value
            for name, value in delta.items():
                if name != "type" and value is not None:
                    so_far = block.get(name)
                    block[name] = so_far + value if type(so_far) is type(value) is str else value

    def _close(self, index: int | None) -> list[wire.ProviderToolStep]:
        """Finish a block, and return the start or end of a provider's tool that it reports, if any."""
        block = self._blocks.get(index, {})
        kind = str(block.get("type"))
        if kind.endswith("_tool_use"):
            with suppress(ValueError):  # the input was not streamed, or was cut off
                block["input"] = decode("".join(self._pieces.pop(index, ())))
            name = self._tool_names[str(block.get("id"))] = str(block.get("name"))
            return [wire.ProviderToolStep(name, str(block.get("id")), "started", block)]
        if kind.endswith("_tool_result"):
            call_id = str(block.get("tool_use_id"))
            name = self._tool_names.get(call_id, kind.removesuffix("_tool_result"))
            return [wire.ProviderToolStep(name, call_id, "finished", block)]
        return []

    def _add_usage(self, usage: dict[str, Any]) -> None:
        # A final count of 0 replaces the first count, unless the server has only filled in zeros.
        has_input = any(usage.get(name) for name in _COUNTS[:3])
        known = {name: n for name, n in usage.items() if n is not None}
        self._usage = known | self._usage | {name: n for name, n in known.items() if n or has_input}

    def _counted(self) -> wire.LLMUsage | None:
        # The top-level counts leave out the iterations that compact or that ask another model.
        iterations = dicts_in(self._usage.get("iterations")) or [self._usage]
        taken, cached, written, given = (_total(iterations, name) for name in _COUNTS)
        writes = [as_dict(each.get("cache_creation")) for each in iterations]
        hour = _total(writes, "ephemeral_1h_input_tokens")
        thinking = as_dict(self._usage.get("output_tokens_details")).get("thinking_tokens")
        # Anthropic counts cached tokens apart from the input; OpenAI, and so this library, within it.
        prompt = (taken or 0) + (cached or 0) + (written or 0) or taken
        details = {"cached_tokens": cached, "cache_write_tokens": written, "cache_write_1h_tokens": hour}
        raw = self._usage | {"total_tokens": None}
        return usage_of(prompt, given, details, {"reasoning_tokens": thinking}, raw)

    def _last_chunk(
        self, stop_reason: Any, steps: list[wire.ProviderToolStep], **delta: Any
    ) -> wire.LLMStreamChunk:
        self.complete = self.complete or bool(stop_reason)
        reason = finish_reason_for(str(stop_reason)) if stop_reason else None
        cited = [each for block in self._blocks.values() for each in dicts_in(block.get("citations"))]
        extras = wire.Extras(self._original(reason), None, [*map(citation_in, cited)], steps)
        chunk = wire.chunk_of(reason, self._counted(), **delta)
        if extras != wire.Extras():
            chunk.choices[0].delta.extras = extras
        chunk.id, chunk.model = (only(str, self._message.get(name)) or "" for name in ("id", "model"))
        return chunk

    def _original(self, reason: str | None) -> dict[str, Any]:
        """The blocks to keep for sending back. Empty if reasoning, text and calls can rebuild them."""
        kept = [kept for index, block in self._blocks.items() if (kept := self._kept(index, block))]
        original: dict[str, Any] = {"paused": True} if reason == wire.PAUSED else {}
        container = only(str, as_dict(self._message.get("container")).get("id"))
        if container and reason in (wire.PAUSED, "tool_calls"):
            original["container"] = container
        is_plain = _CHAT_ORDER.fullmatch("".join(f"{block['type']} " for block in kept)) and all(
            block.keys() <= {"type", "text", "index"} for block in kept
        )
        return {} if is_plain and not original else {"api": "anthropic", "blocks": kept, **original}

    def _kept(self, index: int | None, block: dict[str, Any]) -> dict[str, Any] | None:
        match block.get("type"):
            case "thinking" | "redacted_thinking" as kind:
                return {"type": kind, "index": index}
            case "tool_use":
                rest = {k: v for k, v in block.items() if k not in ("id", "name", "input") and v is not None}
                return {k: v for k, v in rest.items() if (k, v) != ("caller", {"type": "direct"})}
            case "text":
                text = "".join(self._pieces.get(index, ()))
                # The API rejects a text block that is blank.
                return {k: v for k, v in block.items() if v} | {"text": text} if text.strip() else None
            case str():
                return block
        return None


def _total(counts: list[dict[str, Any]], name: str) -> int | None:
    known = [n for each in counts if (n := count(each.get(name))) is not None]
    return sum(known) if known else None


def _more_thinking(index: int | None, text: str | None) -> wire.LLMStreamChunk:
    detail = {"type": "thinking", "index": index, "thinking": text}
    return wire.chunk_of(reasoning=text, reasoning_details=[detail])
