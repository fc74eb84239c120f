"""OpenAI's Responses protocol, used without server-side state."""

import re
from typing import Any, ClassVar

from agentfn.errors import ServerError
from agentfn.messages.content import Part, text_of
from agentfn.messages.history import Message, with_call_ids
from agentfn.messages.jsontext import to_text
from agentfn.messages.wire import FunctionDelta, LLMStreamChunk, ToolCallDelta, chunk_of
from agentfn.models.base import ModelCall
from agentfn.models.chunks import Reader, as_dict, dicts_in, only, usage_of
from agentfn.models.failures import provider_error
from agentfn.models.http_model import HTTPModel

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_FOLLOWER = "followed_by"
"""Our note, on a reasoning item, of the item after it. The API takes the two back only together."""


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[dict[str, Any]] = []
        self._streamed: set[str] = set()
        self._calls: dict[str, int] = {}
        """The position of each call, by every name that the stream has for it."""
        self._call_count = 0
        self._have_arguments: set[int] = set()

    def streamed(self, payload: dict[str, Any]) -> LLMStreamChunk | None:
        kind, item = str(payload.get("type")), as_dict(payload.get("item"))
        if name := _DELTA_FIELDS.get(kind):
            self._streamed.add(name)
            delta: dict[str, Any] = {name: self.text(payload.get("delta"), name)}
            return chunk_of(**delta)
        if kind == "response.function_call_arguments.delta":
            index = self._calls.get(str(payload.get("item_id")))
            if index is None:
                index = self._calls.get(f"at {payload.get('output_index')}", self._call_count - 1)
            if arguments := self.text(payload.get("delta"), index):
                self._have_arguments.add(index)
            return chunk_of(tool_calls=[ToolCallDelta(index, function=FunctionDelta(None, arguments))])
        if kind == "response.output_item.added" and item.get("type") == "function_call":
            call = self._call({**item, "arguments": ""})
            self._calls[f"at {payload.get('output_index')}"] = call.index or 0
            return chunk_of(tool_calls=[call])
        if kind == "response.output_item.done":
            self._items.append(item)
            if item.get("type") == "function_call":
                call = self._call(item)
                return chunk_of(tool_calls=[call]) if call.id or call.function.arguments else None
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            response = as_dict(payload.get("response"))
            return self.whole({"status": kind.removeprefix("response."), **response})
        return None

    def whole(self, payload: dict[str, Any]) -> LLMStreamChunk:
        """A finished response, less whatever of it has been streamed."""
        if payload.get("error") or payload.get("status") == "failed":
            raise provider_error(payload.get("error") or "the provider reports that the response failed")
        if "output" not in payload and "status" not in payload:
            raise ServerError(f"the reply has no output: {to_text(payload)[:300]}")
        self.complete = self.closed = True
        items = dicts_in(payload.get("output")) or self._items
        parts = [part for item in items for key in ("summary", "content") for part in dicts_in(item.get(key))]
        texts: dict[str, Any] = {
            name: "".join(self.text(part.get(key)) or "" for part in parts if part.get("type") in kinds)
            or None
            for name, key, kinds in (
                ("content", "text", ("output_text",)),
                ("refusal", "refusal", ("refusal",)),
                ("reasoning", "text", ("summary_text", "reasoning_text")),
            )
            if name not in self._streamed
        }
        calls = [self._call(item) for item in items if item.get("type") == "function_call"]
        details = [
            {**item, "index": position, _FOLLOWER: {key: after.get(key) for key in ("type", "id", "call_id")}}
            for position, (item, after) in enumerate(zip(items, [*items[1:], {}], strict=False))
            if item.get("type") == "reasoning"
        ]
        reason = "tool_calls" if self._call_count else "stop"
        if payload.get("status") == "incomplete":
            filtered = as_dict(payload.get("incomplete_details")).get("reason") == "content_filter"
            reason = "content_filter" if filtered else "length"
        usage = as_dict(payload.get("usage"))
        chunk = chunk_of(
            reason,
            usage_of(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                usage.get("total_tokens"),
                as_dict(usage.get("input_tokens_details")).get("cached_tokens"),
                as_dict(usage.get("input_tokens_details")).get("cache_write_tokens"),
                as_dict(usage.get("output_tokens_details")).get("reasoning_tokens"),
            ),
            tool_calls=[call for call in calls if call.id or call.function.arguments] or None,
            reasoning_details=details or None,
            **texts,
        )
        chunk.id, chunk.model = only(str, payload.get("id")) or "", only(str, payload.get("model")) or ""
        return chunk

    def _call(self, item: dict[str, Any]) -> ToolCallDelta:
        """What is new in a function call item."""
        names = [str(item[key]) for key in ("call_id", "id") if item.get(key)]
        arguments = to_text(item.get("arguments") or "")
        index = next((self._calls[name] for name in names if name in self._calls), None)
        is_new = index is None
        if index is None:
            index = self._call_count
            self._call_count += 1
            self._calls |= dict.fromkeys(names, index)
        if index in self._have_arguments:
            arguments = ""
        elif arguments:
            self._have_arguments.add(index)
        if not is_new:
            return ToolCallDelta(index, function=FunctionDelta(None, arguments))
        function = FunctionDelta(self.text(item.get("name")), arguments)
        return ToolCallDelta(index, names[0] if names else f"call_{index}", function, "function")


class OpenAIResponsesCompatible(HTTPModel):
    """A model at `{base_url}/responses`."""

    _api = "responses"
    _path = "/responses"
    _reader = ResponsesReader
    _optional_fields: ClassVar = {
        "include": r"(?i)['\"`]include\b|(parameter|field):? include\b|encrypted.content"
    }

    def _body(self, call: ModelCall, fields: dict[str, Any]) -> dict[str, Any]:
        for name in ("max_tokens", "max_completion_tokens"):
            if name in fields:
                fields["max_output_tokens"] = fields.pop(name)
        if "reasoning_effort" in fields:
            fields["reasoning"] = {**fields.get("reasoning", {}), "effort": fields.pop("reasoning_effort")}
        if form := fields.pop("response_format", None):
            fields["text"] = {
                **fields.get("text", {}),
                "format": {"type": form["type"], **form.get("json_schema", {})},
            }
        choice = fields.pop("tool_choice", None)
        if call.tools:
            fields["tools"] = [
                {"type": "function", "strict": False, **tool["function"]} for tool in call.tools
            ]
            if choice:
                named = isinstance(choice, dict) and "function" in choice
                fields["tool_choice"] = {"type": "function", **choice["function"]} if named else choice
        if not fields.setdefault("store", False):
            fields.setdefault("include", ["reasoning.encrypted_content"])
        if call.stream:
            fields["stream"] = True
        items = [item for message in with_call_ids(call.messages, _CALL_ID) for item in _items(message)]
        return {"model": self.model_name, "input": items, **fields}


def _items(message: Message) -> list[dict[str, Any]]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(content)}
        ]
    if role != "assistant":
        return [{"role": role, "content": [*map(_part, content)] if isinstance(content, list) else content}]

    items: dict[str | None, dict[str, Any]] = {}
    if text := text_of(content):
        items[None] = {"type": "message", "role": "assistant", "content": text}
    for call in message.get("tool_calls") or ():
        items[call["id"]] = {"type": "function_call", "call_id": call["id"], **call["function"]}
    reasoning: dict[str | None, list[dict[str, Any]]] = {}
    run: list[dict[str, Any]] = []
    for detail in dicts_in(message.get("reasoning_details")):
        follower = as_dict(detail.get(_FOLLOWER))
        if detail.get("encrypted_content") or detail.get("content"):  # an id alone refers to nothing stored
            run.append(
                {key: value for key, value in detail.items() if key not in (_FOLLOWER, "index", "status")}
            )
        if follower.get("type") == "reasoning":
            continue
        key = follower.get("call_id")
        if run and follower.get("id") and key in items and key not in reasoning:
            reasoning[key] = run
            items[key]["id"] = follower["id"]
            if key is None:
                output_text = {"type": "output_text", "text": text, "annotations": []}
                items[key] |= {"status": "completed", "content": [output_text]}
        run = []
    return [each for key, item in items.items() for each in (*reasoning.get(key, ()), item)]


def _part(part: Part) -> Part:
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return {"type": "input_text", "text": part["text"]} if part.get("type") == "text" else part
