"""What the test server accepts and answers in each protocol. Every reply reports the same usage."""

import json
import re

PROMPT, CACHED, COMPLETION, REASONING = 10, 4, 5, 2
SIGNATURE = "c2lnbmVk"


def pieces(text, say):
    return [text[start : start + say.piece] for start in range(0, len(text), say.piece)]


def check_call(name, arguments):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"illegal tool name {name!r}"
    assert isinstance(arguments, dict), "arguments are not an object"


def check_chat(body):
    assert body["messages"], "no messages"
    assert body.get("stream") or "stream_options" not in body, "stream_options without stream"
    assert body.get("tools") or not {"tools", "tool_choice"} & body.keys(), "no tools to choose from"
    for message in body["messages"]:
        assert not {"reasoning_source", "provider_reply", "is_error"} & message.keys(), "an unknown field"
    check_history(body["messages"])


def check_history(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result without its call"
            assert "image_url" not in str(message["content"]), "an image in a tool message"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, f"calls without results: {waiting}"
        assert message.get("tool_calls", True), "an empty tool_calls"
        assert message["role"] != "assistant" or message.get("content") or message.get("tool_calls"), (
            "empty message"
        )
        for call in message.get("tool_calls", ()):
            assert call["id"] and call["id"] not in waiting, "a call without an id of its own"
            check_call(call["function"]["name"], json.loads(call["function"]["arguments"]))
            waiting.append(call["id"])
    assert not waiting, f"calls without results: {waiting}"


def check_responses(body):
    waiting = []
    for item, after in zip(body["input"], [*body["input"][1:], {}], strict=True):
        if item.get("type") == "function_call":
            check_call(item["name"], json.loads(item["arguments"]))
            waiting.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            assert item["call_id"] in waiting, "a result without its call"
            waiting.remove(item["call_id"])
        elif item.get("type") == "reasoning":
            assert item["encrypted_content"].startswith(SIGNATURE), "reasoning that is not this server's"
            assert after.get("id"), "reasoning without the item that followed it"
        else:
            assert not waiting, f"calls without results: {waiting}"
    assert not waiting, f"calls without results: {waiting}"


def check_anthropic(body):
    assert body["max_tokens"] > 0
    assert json.dumps(body).count('"cache_control"') <= 4, "too many cache breakpoints"
    waiting, seen = [], set()
    for position, turn in enumerate(body["messages"]):
        assert turn["role"] == ("user", "assistant")[position % 2], "roles do not alternate"
        assert turn["content"], "empty message"
        first = turn["content"][: len(waiting)]
        assert sorted(block["tool_use_id"] for block in first) == sorted(waiting), "results must come first"
        waiting = []
        for block in turn["content"][len(first) :]:
            assert block["type"] != "tool_result", "a result without its call"
            assert block["type"] != "text" or block["text"].strip(), "a blank text block"
            assert block["type"] != "thinking" or block["signature"].startswith(SIGNATURE), "a bad signature"
            if block["type"] == "tool_use":
                assert re.fullmatch(r"[\w-]+", block["id"]) and block["id"] not in seen, "a bad call id"
                check_call(block["name"], block["input"])
                waiting.append(block["id"])
                seen.add(block["id"])
    assert not waiting, f"calls without results: {waiting}"


def reasoning_as(form, text):
    """A chat message's fields for some reasoning, in one of the forms that providers use."""
    if form == "content":
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}
    if form == "reasoning_details":
        detail = {"type": "reasoning.text", "text": text, "signature": SIGNATURE, "index": 0}
        return {"reasoning": text, "reasoning_details": [detail]}
    return {form: text} if form and text else {}


def render_chat(say, calls, sign=list, reasoning_form="reasoning_content"):
    head = {"id": "chatcmpl-1", "created": 1, "model": "test-model"}
    reason = "length" if say.truncated else "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": PROMPT,
        "completion_tokens": COMPLETION,
        "total_tokens": PROMPT + COMPLETION,
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens_details": {"reasoning_tokens": REASONING},
    }
    message = {"role": "assistant", "content": say.text or None}
    deltas = [{"role": "assistant", "content": ""}]
    if say.reasoning:
        message |= reasoning_as(reasoning_form, say.reasoning)
        if say.text and reasoning_form == "content":
            message["content"].append({"type": "text", "text": say.text})
    deltas += [reasoning_as(reasoning_form, piece) for piece in pieces(say.reasoning, say)]
    deltas += [{"content": piece} for piece in pieces(say.text, say)]
    written = [{"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
    for index, call in enumerate(sign(written)):
        name, arguments = call["function"].values()
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in pieces(arguments, say)
        ]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [
        *({**chunk, "choices": [c]} for c in choices),
        {**chunk, "choices": [], "usage": usage},
        "[DONE]",
    ]
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def items_of(say, calls):
    summary = [{"type": "summary_text", "text": say.reasoning}]
    return [
        *[{"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}]
        * bool(say.reasoning),
        *[message_item(say.text)] * bool(say.text),
        *(
            {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": name, "arguments": arguments}
            for i, name, arguments in calls
        ),
    ]


def message_item(text, annotations=(), **more):
    part = {"type": "output_text", "text": text, "annotations": list(annotations)}
    head = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return head | {"content": [part], **more}


def item_events(item, position, say):
    empty, kind, text, opening, at = {}, "", "", [], {"output_index": position, "item_id": item["id"]}
    if item["type"] == "reasoning":
        empty, kind, at = {"summary": []}, "reasoning_summary_text", at | {"summary_index": 0}
        text = "".join(part["text"] for part in item["summary"])
    elif item["type"] == "message":
        empty, kind, at = {"content": []}, "output_text", at | {"content_index": 0, "logprobs": []}
        text = item["content"][0]["text"]
        opening = [{"type": "response.content_part.added", "part": item["content"][0] | {"text": ""}, **at}]
    elif item["type"] == "function_call":
        empty, kind, text = {"arguments": ""}, "function_call_arguments", item["arguments"]
    return [
        {"type": "response.output_item.added", "output_index": position, "item": item | empty},
        *opening,
        *({"type": f"response.{kind}.delta", "delta": piece, **at} for piece in pieces(text, say)),
        {"type": "response.output_item.done", "output_index": position, "item": item},
    ]


def render_responses(say, calls, sign=list):
    items = sign(say.blocks or items_of(say, calls))
    events = [event for position, item in enumerate(items) for event in item_events(item, position, say)]
    status = "incomplete" if say.truncated else "completed"
    begun = {"id": "resp_1", "object": "response", "created_at": 1, "model": "test-model", "output": []}
    begun |= {
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": "in_progress",
        "error": None,
    }
    whole = begun | {
        "output": items,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if say.truncated else None,
        "usage": {
            "input_tokens": PROMPT,
            "output_tokens": COMPLETION,
            "total_tokens": PROMPT + COMPLETION,
            "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": REASONING},
        },
    }
    events = [
        {"type": "response.created", "response": begun},
        *events,
        {"type": f"response.{status}", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def blocks_of(say, calls):
    return [
        *[{"type": "thinking", "thinking": say.reasoning, "signature": SIGNATURE}] * bool(say.reasoning),
        *[{"type": "text", "text": say.text}] * bool(say.text),
        *(
            {
                "type": "tool_use",
                "id": i,
                "name": name,
                "input": {} if say.truncated else json.loads(arguments),
            }
            for i, name, arguments in calls
        ),
    ]


def block_events(block, index, say, arguments):
    empty, deltas = {}, []
    if block["type"] == "thinking":
        empty = {"thinking": "", "signature": ""}
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"], say)]
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
    elif block["type"] == "text":
        empty = {"text": "", "citations": []} if "citations" in block else {"text": ""}
        deltas = [{"type": "citations_delta", "citation": cited} for cited in block.get("citations", ())]
        deltas += [{"type": "text_delta", "text": piece} for piece in pieces(block["text"], say)]
    elif "input" in block:
        empty, text = {"input": {}}, arguments.get(block["id"], json.dumps(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text, say)]
    return [
        {"type": "content_block_start", "content_block": block | empty, "index": index},
        *({"type": "content_block_delta", "delta": delta, "index": index} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def render_anthropic(say, calls, sign=list):
    blocks = sign(say.blocks or blocks_of(say, calls))
    arguments = {call_id: text for call_id, _, text in calls}
    events = [e for index, block in enumerate(blocks) for e in block_events(block, index, say, arguments)]
    has_calls = any(block["type"] == "tool_use" for block in blocks)
    reason = "max_tokens" if say.truncated else "tool_use" if has_calls else "end_turn"
    stop = {"stop_reason": say.stop_reason or reason, "stop_sequence": None}
    taken = {
        "input_tokens": PROMPT - CACHED,
        "cache_read_input_tokens": CACHED,
        "cache_creation_input_tokens": 0,
    }
    given = {"output_tokens": COMPLETION, "output_tokens_details": {"thinking_tokens": REASONING}}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "test-model"}
    return head | stop | {"content": blocks, "usage": taken | given}, [
        {"type": "message_start", "message": head | {"content": [], "usage": taken | {"output_tokens": 1}}},
        {"type": "ping"},
        *events,
        {"type": "message_delta", "delta": stop, "usage": given},
        {"type": "message_stop"},
    ]


CHECKS = {"chat": check_chat, "responses": check_responses, "anthropic": check_anthropic}
RENDERERS = {"chat": render_chat, "responses": render_responses, "anthropic": render_anthropic}
