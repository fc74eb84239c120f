"""Anthropic's Messages protocol."""

import re
from typing import Any

from agentfn.errors import ServerError
from agentfn.messages.content import Part
from agentfn.messages.history import SYSTEM_ROLES, Message, MessageList, with_call_ids
from agentfn.messages.jsontext import decode, to_text
from agentfn.messages.wire import FunctionDelta, LLMStreamChunk, ToolCallDelta, chunk_of
from agentfn.models.base import ModelCall
from agentfn.models.chunks import Reader, as_dict, count, dicts_in, only, usage_of
from agentfn.models.http_model import HTTPModel

DEFAULT_MAX_TOKENS = 8192
"""The protocol requires a limit. A thinking budget is added to it."""

_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
_THINKING = ("thinking", "redacted_thinking")
_CACHE = {"cache_control": {"type": "ephemeral"}}
_FINISH_REASONS = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class AnthropicReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._message: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._calls: dict[int | None, int] = {}
        """The position among the calls of each block that is one."""

    def streamed(self, payload: dict[str, Any]) -> LLMStreamChunk | None:
        index, delta = count(payload.get("index")), as_dict(payload.get("delta"))
        match payload.get("type"), delta.get("type"):
            case "content_block_delta", "text_delta":
                return chunk_of(content=self.text(delta.get("text"), "text"))
            case "content_block_delta", "input_json_delta" if index in self._calls:
                function = FunctionDelta(None, self.text(delta.get("partial_json"), index))
                return chunk_of(tool_calls=[ToolCallDelta(self._calls[index], function=function)])
            case "content_block_delta", "thinking_delta":
                text = self.text(delta.get("thinking"), "thinking")
                block = {"type": "thinking", "index": index, "thinking": text}
                return chunk_of(reasoning=text, reasoning_details=[block])
            case "content_block_delta", "signature_delta":
                block = {"type": "thinking", "index": index, "signature": delta.get("signature")}
                return chunk_of(reasoning_details=[block])
            case "content_block_start", _:
                return chunk_of(**self._blocks({index: as_dict(payload.get("content_block"))}))
            case "message_start", _:
                self._message = as_dict(payload.get("message"))
                self._usage = as_dict(self._message.get("usage"))
            case "message_delta", _:
                self._usage |= {name: n for name, n in as_dict(payload.get("usage")).items() if n}
                return self._last_chunk(delta.get("stop_reason"))
            case "message_stop", _:
                self.complete = self.closed = True
        return None

    def whole(self, payload: dict[str, Any]) -> LLMStreamChunk:
        if "content" not in payload:
            raise ServerError(f"the reply has no content: {to_text(payload)[:300]}")
        self._message, self._usage = payload, as_dict(payload.get("usage"))
        blocks: dict[int | None, Any] = dict(enumerate(dicts_in(payload["content"])))
        last = blocks.get(len(blocks) - 1, {})
        if (
            _FINISH_REASONS.get(str(payload.get("stop_reason"))) == "length"
            and last.get("type") == "tool_use"
        ):
            # The server has closed the JSON of a call that it cut off. Open it again, so that it is not run.
            last["input"] = to_text(last.get("input") or {}).removesuffix("}")
        return self._last_chunk(payload.get("stop_reason"), **self._blocks(blocks))

    def _blocks(self, blocks: dict[int | None, dict[str, Any]]) -> dict[str, Any]:
        """The delta that some content blocks amount to."""
        calls, details, text, reasoning = [], [], "", ""
        for index, block in blocks.items():
            if block.get("type") == "tool_use":
                position = self._calls.setdefault(index, len(self._calls))
                function = FunctionDelta(self.text(block.get("name")), to_text(block.get("input") or ""))
                calls.append(ToolCallDelta(position, only(str, block.get("id")), function, "function"))
            elif block.get("type") in _THINKING:
                details.append({**block, "index": index})
                reasoning += self.text(block.get("thinking")) or ""
            elif block.get("type") == "text":
                text += self.text(block.get("text")) or ""
        delta = {"content": text, "reasoning": reasoning, "tool_calls": calls, "reasoning_details": details}
        return {name: value for name, value in delta.items() if value}

    def _last_chunk(self, stop_reason: Any, **delta: Any) -> LLMStreamChunk:
        self.complete = self.complete or bool(stop_reason)
        usage = self._usage
        cached, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
        # Anthropic counts cached tokens apart from the input; OpenAI, and so this library, within it.
        prompt = sum(count(n) or 0 for n in (usage.get("input_tokens"), cached, written))
        thinking = as_dict(usage.get("output_tokens_details")).get("thinking_tokens")
        chunk = chunk_of(
            _FINISH_REASONS.get(str(stop_reason), "stop") if stop_reason else None,
            usage_of(prompt, usage.get("output_tokens"), None, cached, written, thinking),
            **delta,
        )
        chunk.id, chunk.model = (only(str, self._message.get(name)) or "" for name in ("id", "model"))
        return chunk


class AnthropicCompatible(HTTPModel):
    """A model at `{base_url}/v1/messages`. The `/v1` may be part of `base_url` or not."""

    _api = "anthropic"
    _path = "/v1/messages"
    _reader = AnthropicReader

    def _auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def _body(self, call: ModelCall, fields: dict[str, Any]) -> dict[str, Any]:
        if "max_completion_tokens" in fields:
            fields["max_tokens"] = fields.pop("max_completion_tokens")
        fields.setdefault(
            "max_tokens", DEFAULT_MAX_TOKENS + as_dict(fields.get("thinking")).get("budget_tokens", 0)
        )
        if stop := fields.pop("stop", None):
            fields["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        output = dict(fields.get("output_config", {}))
        if "reasoning_effort" in fields:
            output["effort"] = fields.pop("reasoning_effort")
        if schema := fields.pop("response_format", {}).get("json_schema"):
            output["format"] = {"type": "json_schema", "schema": schema["schema"]}
        if output:
            fields["output_config"] = output
        choice = _tool_choice(fields.pop("tool_choice", None), fields.pop("parallel_tool_calls", True))
        if call.tools:
            fields["tools"] = [_tool(definition["function"]) for definition in call.tools]
            if choice:
                fields["tool_choice"] = choice
        if call.stream:
            fields["stream"] = True
        system = [
            block for m in call.messages if m["role"] in SYSTEM_ROLES for block in _blocks(m["content"])
        ]
        turns = _turns(with_call_ids(call.messages, _CALL_ID))
        if system:
            fields["system"] = system
        # Breakpoints: after what never changes, where the last request ended, and where this one does.
        users = [turn["content"] for turn in turns if turn["role"] == "user"]
        for blocks in filter(None, [fields.get("tools"), system, *users[-2:]]):
            blocks[-1] = blocks[-1] | _CACHE
        return {"model": self.model_name, "messages": turns, **fields}


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    described = {"description": function["description"]} if function.get("description") else {}
    return {"name": function["name"], **described, "input_schema": function["parameters"]}


def _tool_choice(choice: Any, parallel: bool) -> dict[str, Any]:
    if isinstance(choice, str):
        choice = {"type": "any" if choice == "required" else choice}
    elif choice and "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    if parallel or choice == {"type": "none"}:
        return choice or {}
    return {"type": "auto", **(choice or {}), "disable_parallel_tool_use": True}


def _turns(messages: MessageList) -> list[dict[str, Any]]:
    """The conversation as turns that alternate, beginning with the user's."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] not in SYSTEM_ROLES and (blocks := _message_blocks(message)):
            role = "assistant" if message["role"] == "assistant" else "user"
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": _blocks("(no message)")})
    return turns


def _message_blocks(message: Message) -> list[Part]:
    blocks = _blocks(message.get("content"))
    if message["role"] == "tool":
        return [
            {
                "type": "tool_result",
                "tool_use_id": message["tool_call_id"],
                **({"content": blocks} if blocks else {}),
            }
        ]
    if message["role"] == "user":
        return blocks or _blocks("(no message)")
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": decode(arguments)})
    thinking = [
        {key: value for key, value in detail.items() if key != "index"}
        for detail in dicts_in(message.get("reasoning_details"))
        if detail.get("type") in _THINKING
    ]
    return thinking + blocks if blocks else []


def _blocks(content: Any) -> list[Part]:
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    # The API rejects a text block that is blank.
    return [_image(p) if p.get("type") == "image_url" else p for p in parts if p.get("text", ".").strip()]


def _image(part: Part) -> Part:
    url = part["image_url"]["url"]
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.partition(",")
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": header[5:].split(";")[0], "data": data},
    }
