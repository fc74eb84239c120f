"""Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

from bench.protocols import PAUSE, Calls, Reply, named_event, text_in
from bench.script import MODELS

Block = tuple[dict[str, Any], list[dict[str, Any]]]
"""A content block as it starts, and its deltas."""

_INPUT = {"input_tokens": 50, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}


def said(request: dict[str, Any]) -> list[tuple[str, str]]:
    found = []
    for message in request["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            is_result = block.get("type") == "tool_result"
            found.append(
                ("tool", text_in(block["content"])) if is_result else (message["role"], text_in([block]))
            )
    return found


def answer(reply: Reply, pieces: list[str]) -> Iterator[bytes]:
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return _events(reply, [({"type": "text", "text": ""}, deltas)], "end_turn")


def tool_calls(reply: Reply, calls: Calls) -> Iterator[bytes]:
    blocks = [
        (
            {"type": "tool_use", "id": call_id, "name": "save", "input": {}},
            [{"type": "input_json_delta", "partial_json": piece} for piece in pieces],
        )
        for call_id, pieces in calls.items()
    ]
    return _events(reply, blocks, "tool_use")


def _events(reply: Reply, blocks: list[Block], reason: str) -> Iterator[bytes]:
    message = {
        "id": f"msg_{reply.number:024}",
        "type": "message",
        "role": "assistant",
        "model": MODELS["anthropic"],
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _INPUT | {"output_tokens": 1, "service_tier": "standard"},
    }
    yield named_event("message_start", message=message)
    yield named_event("ping")
    for index, (block, deltas) in enumerate(blocks):
        yield named_event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield from (PAUSE, named_event("content_block_delta", index=index, delta=delta))
        yield named_event("content_block_stop", index=index)
    ending = {"stop_reason": reason, "stop_sequence": None}
    yield named_event("message_delta", delta=ending, usage=_INPUT | {"output_tokens": 20})
    yield named_event("message_stop")
