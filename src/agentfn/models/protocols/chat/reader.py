"""Reading replies in OpenAI's Chat Completions protocol."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from agentfn.errors import ServerError
from agentfn.messages import wire
from agentfn.messages.jsontext import to_text
from agentfn.models.reply.chunks import Reader, as_dict, citation_in, count, dicts_in, only, usage_of
from agentfn.models.reply.endings import CUT, FAILED, error_for, meaning_of
from agentfn.models.reply.failures import provider_error
from agentfn.models.reply.think_tags import ThinkTags

_CACHED_COUNTS = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")
_decode_chunk = msgspec.json.Decoder(wire.LLMStreamChunk).decode
_extra_content = attrgetter("extra_content")


class ChatReader(Reader):
    """Reads one reply. With `keeps_original`, it keeps the thinking as it came, to be sent back unchanged."""

    def __init__(self, keeps_original: bool = False) -> None:
        super().__init__()
        self._keeps_original = keeps_original
        self._tags = ThinkTags()
        self._thinking: list[tuple[dict[str, Any], list[str]]] = []
        """Each thinking part of the content, and the pieces of its text."""
        self._annotations: list[dict[str, Any]] = []
        self._tools_started: set[str] = set()
        self._finished = False

    def event(self, data: bytes) -> wire.LLMStreamChunk | None:
        # For the end marker, the decoder's exception would cost more than all these comparisons.
        chunk = None if data == b" [DONE]" else self.regular(_decode_chunk, data)
        if chunk is None or chunk.error:
            return super().event(data)
        if chunk.usage and (not chunk.usage.prompt_tokens_details or b"cost" in data):
            return super().event(data)
        if not chunk.choices:
            return chunk if chunk.usage else super().event(data)
        choice = chunk.choices[0]
        delta = choice.delta
        if delta.reasoning_details or delta.annotations or delta.executed_tools or choice.logprobs:
            return super().event(data)
        if choice.usage or choice.error or (delta.tool_calls and any(map(_extra_content, delta.tool_calls))):
            return super().event(data)
        if choice.finish_reason:
            # Servers put usage in many places.
            if meaning_of(choice.finish_reason) == FAILED or b"_tokens" in data or b'"citations"' in data:
                return super().event(data)
            self.complete = True
            self._finish(delta, choice.finish_reason)
        elif self._tags.watching and delta.content:
            self._split(delta, is_last=False)
        return chunk

    def end(self) -> wire.LLMStreamChunk | None:
        if self._finished and not self._annotations:
            return None
        delta = wire.Delta()
        self._finish(delta, None)
        return None if delta == wire.Delta() else wire.LLMStreamChunk([wire.ChunkChoice(delta)])

    def streamed(self, payload: dict[str, Any]) -> wire.LLMStreamChunk:
        return self._chunk(payload, streamed=True)

    def whole(self, payload: dict[str, Any]) -> wire.LLMStreamChunk:
        chunk = self._chunk(payload, streamed=False)
        if not chunk.choices:
            raise ServerError(f"the reply has no choices: {to_text(payload)[:300]}")
        return chunk

    def _chunk(self, payload: dict[str, Any], streamed: bool) -> wire.LLMStreamChunk:
        choice = next(iter(dicts_in(payload.get("choices"))), {})
        finish_reason = only(str, choice.get("finish_reason")) or None
        if choice.get("error"):
            raise provider_error(choice["error"])
        if isinstance(error := error_for(finish_reason), ServerError):  # here, so that `chat` retries it too
            raise error
        self.complete = self.complete or finish_reason is not None
        groq = as_dict(payload.get("x_groq"))
        usage = as_dict(payload.get("usage") or choice.get("usage") or groq.get("usage"))
        message = as_dict(choice.get("delta" if streamed else "message"))
        delta = self._delta(message, streamed)
        if finish_reason or not streamed:
            if not self._annotations and (sources := _sources(payload)):
                _extras(delta).citations = sources
            self._finish(delta, finish_reason)
        elif self._tags.watching:
            self._split(delta, is_last=False)
        return wire.LLMStreamChunk(
            [wire.ChunkChoice(delta, finish_reason, 0, choice.get("logprobs"))] if choice else [],
            _usage(usage) if usage else None,
            id=only(str, payload.get("id")) or "",
            model=only(str, payload.get("model")) or "",
            created=only(int, payload.get("created")) or 0,
            system_fingerprint=only(str, payload.get("system_fingerprint")),
        )

    def _delta(self, message: dict[str, Any], streamed: bool) -> wire.Delta:
        content, reasoning = message.get("content"), message.get("reasoning")
        if parts := dicts_in(content):
            content = _joined(part for part in parts if part.get("type") != "thinking")
            reasoning = "".join(self._think(p) for p in parts if p.get("type") == "thinking") or reasoning
        details = dicts_in(message.get("reasoning_details"))
        if details and not (reasoning or message.get("reasoning_content")):
            readable = (d for d in details if d.get("type") in ("reasoning.text", "reasoning.summary"))
            reasoning = _joined(each.get("text") or each.get("summary") for each in readable) or None
        calls = []
        for position, call in enumerate(dicts_in(message.get("tool_calls"))):
            function = as_dict(call.get("function"))
            arguments = function.get("arguments")
            index = count(call.get("index")) if streamed else position
            if not isinstance(arguments, str | None):
                arguments = to_text(arguments)
            call_id = None if call.get("id") is None else to_text(call["id"])
            name, kind = self.text(function.get("name")), only(str, call.get("type"))
            piece = wire.FunctionDelta(name, self.text(arguments, ("arguments", index)))
            calls.append(wire.ToolCallDelta(index, call_id, piece, kind, call.get("extra_content")))
        delta = wire.Delta(
            self.text(content, "content" if streamed else None),
            only(str, message.get("role")),
            self.text(message.get("refusal")),
            calls or None,
            self.text(message.get("reasoning_content"), "reasoning_content"),
            self.text(reasoning, "reasoning"),
            details or None,
        )
        if "extras" in message:  # from one of this library's models, through a user's own
            with suppress(msgspec.ValidationError):
                delta.extras = msgspec.convert(message["extras"], wire.Extras)
        self._annotations += dicts_in(message.get("annotations"))
        if steps := [step for tool in dicts_in(message.get("executed_tools")) for step in self._steps(tool)]:
            _extras(delta).tool_steps = steps
        return delta

    def _think(self, part: dict[str, Any]) -> str:
        """The text of a thinking part. A stream sends one part in many, up to its signature."""
        if not self._thinking or self._thinking[-1][0].get("signature"):
            self._thinking.append(({}, []))
        fields, pieces = self._thinking[-1]
        fields |= {name: value for name, value in part.items() if value is not None}
        pieces.append(_joined(part.get("thinking")))
        return pieces[-1]

    def _steps(self, tool: dict[str, Any]) -> list[wire.ProviderToolStep]:
        name, call_id = str(tool.get("name") or tool.get("type")), str(tool.get("index"))
        statuses: list[Any] = [] if call_id in self._tools_started else ["started"]
        self._tools_started.add(call_id)
        if tool.get("output") is not None:
            statuses.append("finished")
        return [wire.ProviderToolStep(name, call_id, status, tool) for status in statuses]

    def _split(self, delta: wire.Delta, is_last: bool) -> None:
        reasoning, answer = self._tags.split(delta.content or "", is_last)
        if answer or delta.content:
            delta.content = answer
        if reasoning:
            delta.reasoning = (delta.reasoning or "") + reasoning

    def _finish(self, delta: wire.Delta, reason: str | None) -> None:
        """Add what was held back to the reply's last delta: buffered text, thinking blocks and citations."""
        self._finished = True
        if self._tags.watching:
            self._split(delta, is_last=True)
        if self._tags.is_unclosed and meaning_of(reason) != CUT:
            # The reply ended normally with <think> unclosed, so the tag was only a word in its answer.
            delta.content, self._tags = "".join(self._tags.opening), ThinkTags()
        elif self._keeps_original and (self._tags.opening or self._thinking):
            blocks = [
                fields | {"thinking": [{"type": "text", "text": "".join(pieces)}]}
                for fields, pieces in self._thinking
            ] or [{"type": "think_tags", "text": "".join(self._tags.opening)}]
            _extras(delta).original = {"api": "chat", "blocks": blocks}
        if cited := [note for each in self._annotations for note in dicts_in(each.get("url_citation"))]:
            _extras(delta).annotations = cited
            self._annotations = []


def _usage(usage: dict[str, Any]) -> wire.LLMUsage | None:
    details = as_dict(usage.get("prompt_tokens_details"))
    cached = (details.get("cached_tokens"), *map(usage.get, _CACHED_COUNTS))
    details = details | {"cached_tokens": next(filter(None, cached), 0 if 0 in cached else None)}
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return usage_of(*counts, details, usage.get("completion_tokens_details"), usage)


def _sources(payload: dict[str, Any]) -> list[wire.Citation]:
    """Perplexity's sources, in the order that marks such as [1] in the text refer to."""
    found = {only(str, each.get("url")): each for each in dicts_in(payload.get("search_results"))}
    urls = (url for url in only(list, payload.get("citations")) or found if isinstance(url, str))
    return [citation_in(found.get(url, {"url": url})) for url in urls]


def _extras(delta: wire.Delta) -> wire.Extras:
    delta.extras = delta.extras or wire.Extras()
    return delta.extras


def _joined(value: Any) -> str:
    """The text in a string, a text part, or any number of them."""
    if isinstance(value, dict):
        value = value.get("text")
    if isinstance(value, str):
        return value
    return "".join(map(_joined, value)) if hasattr(value, "__iter__") else ""
