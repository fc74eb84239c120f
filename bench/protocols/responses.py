"""OpenAI's Responses."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from bench.protocols import PAUSE, Calls, Reply, named_event, text_in
from bench.script import MODELS

Event = tuple[str, dict[str, Any]]

_USAGE = {
    "input_tokens": 50,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 20,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 70,
}
_PADDING = {"obfuscation": "Qx7Lm2Pz9"}


def said(request: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("tool", text_in(item["output"]))
        if item.get("type") == "function_call_output"
        else (item.get("role", "assistant"), text_in(item.get("content")))
        for item in request["input"]
        if item.get("role") not in ("system", "developer")
    ]


def answer(reply: Reply, pieces: list[str]) -> Iterator[bytes]:
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": "".join(pieces)}
    item = {"id": f"msg_{reply.number:050}", "type": "message", "role": "assistant"}
    whole = item | {"status": "completed", "content": [part]}
    at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        ("output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}),
        ("content_part.added", at | {"part": part | {"text": ""}}),
        *(("output_text.delta", at | {"delta": piece, "logprobs": []} | _PADDING) for piece in pieces),
        ("output_text.done", at | {"text": part["text"], "logprobs": []}),
        ("content_part.done", at | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": whole}),
    ]
    return _events(reply, events, [whole])


def tool_calls(reply: Reply, calls: Calls) -> Iterator[bytes]:
    events: list[Event] = []
    output = []
    for index, (call_id, pieces) in enumerate(calls.items()):
        item = {"id": f"fc_{call_id}", "type": "function_call", "call_id": call_id, "name": "save"}
        begun = item | {"status": "in_progress", "arguments": ""}
        output.append(whole := item | {"status": "completed", "arguments": "".join(pieces)})
        at = {"item_id": item["id"], "output_index": index}
        events += [
            ("output_item.added", {"output_index": index, "item": begun}),
            *(("function_call_arguments.delta", at | {"delta": piece} | _PADDING) for piece in pieces),
            ("function_call_arguments.done", at | {"name": "save", "arguments": whole["arguments"]}),
            ("output_item.done", {"output_index": index, "item": whole}),
        ]
    return _events(reply, events, output)


def _events(reply: Reply, middle: Iterable[Event], output: list[dict[str, Any]]) -> Iterator[bytes]:
    begun = {
        "id": f"resp_{reply.number:050}",
        "object": "response",
        "created_at": 1_760_000_000,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": MODELS["responses"],
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
    }
    ended = begun | {"status": "completed", "output": output, "usage": _USAGE}
    opening = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    numbers = count()
    for kind, fields in [*opening, *middle, ("completed", {"response": ended})]:
        if kind.endswith(".delta"):
            yield PAUSE
        yield named_event(f"response.{kind}", sequence_number=next(numbers), **fields)
