"""Requests in Anthropic's Messages protocol."""

import re
from typing import Any

from agentfn.messages.content import Part, text_of
from agentfn.messages.documents import document_text, split_data_url
from agentfn.messages.history import ERROR_PREFIX, SYSTEM_ROLES, Message, MessageList, with_call_ids
from agentfn.messages.jsontext import decode
from agentfn.models.base import ModelCall
from agentfn.models.protocols.anthropic.reader import THINKING
from agentfn.models.protocols.shared import form_of, unsupported
from agentfn.models.providers import Provider
from agentfn.models.reply.chunks import CACHE_MARK, as_dict, dicts_in, kept_of

MAX_CACHE_MARKS = 4

_LONG_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_CALL_ID = re.compile(r"[A-Za-z0-9_-]+")


def body(call: ModelCall, fields: dict[str, Any], provider: Provider) -> dict[str, Any]:
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    budget = as_dict(fields.get("thinking")).get("budget_tokens", 0)
    fields.setdefault("max_tokens", provider.default_max_tokens + budget)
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
    tools = [*map(_tool, call.tools or ()), *call.provider_tools]
    if tools:
        fields["tools"] = tools
        if choice:
            fields["tool_choice"] = choice
    fields["stream"] = True  # Anthropic requires it of a reply that may take ten minutes
    latest_reply = next((m for m in reversed(call.messages) if m["role"] == "assistant"), {})
    if container := kept_of(latest_reply, "anthropic", "container"):
        fields.setdefault("container", container)
    system = [block for m in call.messages if m["role"] in SYSTEM_ROLES for block in _blocks(m["content"])]
    if system:
        fields["system"] = system
    turns = _turns(with_call_ids(call.messages, _CALL_ID))
    if "cache_control" not in fields:  # with that field, the provider places the marks
        _mark([tools, system, *(turn["content"] for turn in turns)])
    return {"messages": turns, **fields}


def _mark(sections: list[list[Part]]) -> None:
    """Add cache marks to the tools, the system prompt, and the ends of the previous request and this one.

    `sections` has the tools, the system prompt and each turn's blocks, beginning with the user's.
    """
    given = [
        (position, block["cache_control"])
        for position, blocks in enumerate(sections)
        for outer in blocks
        for block in ((outer, *dicts_in(outer["content"])) if "content" in outer else (outer,))
        if "cache_control" in block
    ]
    # No mark may be shorter-lived than a later one.
    last_long = max((position for position, mark in given if as_dict(mark).get("ttl") == "1h"), default=0)
    taken, users = len(given), range(2, len(sections), 2)
    for position in (*users[:-3:-1], 1, 0):
        last = sections[position][-1] if sections[position] else None
        if last and taken < MAX_CACHE_MARKS and "cache_control" not in last and not last.get("defer_loading"):
            sections[position][-1] = last | (_LONG_MARK if position < last_long else CACHE_MARK)
            taken += 1


def _tool(definition: dict[str, Any]) -> dict[str, Any]:
    function = definition["function"]
    described = {"description": function["description"]} if function.get("description") else {}
    schema = function.get("parameters", {"type": "object"})
    return {"name": function["name"], **described, "input_schema": schema}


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
            if "cache_control" in message:  # OpenRouter takes a mark there, and Anthropic only on a block
                blocks[-1] = blocks[-1] | {"cache_control": message["cache_control"]}
            role = "assistant" if message["role"] == "assistant" else "user"
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": _blocks("(no message)")})
    return turns


def _message_blocks(message: Message) -> list[Part]:
    content = message.get("content")
    if message["role"] == "user":
        return _blocks(content) or _blocks("(no message)")
    if message["role"] == "assistant":
        return _blocks(content) if len(message) == 2 and content else _reply_blocks(message)
    result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    if blocks := _blocks(content):
        result["content"] = blocks
    if message.get("is_error", text_of(content).startswith(ERROR_PREFIX)):
        result["is_error"] = True
    return [result]


def _reply_blocks(message: Message) -> list[Part]:
    details = [each for each in dicts_in(message.get("reasoning_details")) if each.get("type") in THINKING]
    thinking = [{key: value for key, value in detail.items() if key != "index"} for detail in details]
    calls = map(_tool_use, message.get("tool_calls") or ())
    original = kept_of(message, "anthropic") or []
    blocks = [] if original else thinking + _blocks(message.get("content"))
    by_index = {str(detail.get("index")): block for detail, block in zip(details, thinking, strict=True)}
    for block in original:
        if block.get("type") in THINKING:
            blocks += dicts_in(by_index.get(str(block.get("index"))))
        elif block.get("type") != "tool_use":
            blocks.append(block)
        elif call := next(calls, None):
            blocks.append(call | block)
    blocks += calls
    while blocks and blocks[-1].get("type") in THINKING:  # the API takes no message that ends in thinking
        blocks.pop()
    return blocks


def _tool_use(call: dict[str, Any]) -> Part:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    return {"type": "tool_use", "id": call["id"], "name": name, "input": decode(arguments, exact=True)}


def _blocks(content: Any) -> list[Part]:
    if not isinstance(content, list):
        # The API rejects a text block that is blank.
        return [{"type": "text", "text": content}] if content and content.strip() else []
    parts = (part for part in content if part.get("text", ".").strip())
    return [_block(part) | {name: part[name] for name in part.keys() & CACHE_MARK} for part in parts]


def _block(part: Part) -> Part:
    if part.get("type") == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    if (form := form_of(part)) is None:
        return part
    if part["type"] != "file":
        raise unsupported(part, "Anthropic's protocol")
    file = part["file"]
    if form == "text":
        source = {"type": "text", "media_type": "text/plain", "data": document_text(part)}
    else:
        source = _source(file.get("url") or file["file_data"])
    title = {"title": file["filename"]} if "filename" in file else {}
    return {"type": "document", "source": source, **title}


def _source(url: str) -> dict[str, Any]:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, data = split_data_url(url)
    return {"type": "base64", "media_type": media_type, "data": data}
