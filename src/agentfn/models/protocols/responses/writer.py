"""Requests in OpenAI's Responses protocol, used without server-side state."""

import re
from typing import Any

from agentfn.messages.content import Part, text_of
from agentfn.messages.history import Message, with_call_ids
from agentfn.models.base import ModelCall
from agentfn.models.protocols.shared import FOLLOWER, LIMIT_FIELDS, as_text, form_of, unsupported
from agentfn.models.providers import Provider
from agentfn.models.reply.chunks import as_dict, dicts_in, kept_of

FIELDS = frozenset(
    """access_programs background background_options context_management conversation image include
    instructions max_output_tokens max_tool_calls metadata moderation parallel_tool_calls previous_response_id
    prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier
    service_tier storage_routing store temperature text tool_choice top_logprobs top_p truncation
    user""".split()  # noqa: SIM905
)
TRANSLATED_FIELDS = frozenset(
    {*LIMIT_FIELDS, "reasoning_effort", "response_format", "verbosity", "stream_options", "n"}
)
CHAT_ONLY_FIELDS = frozenset({"seed", "frequency_penalty", "presence_penalty", "prediction"})
"""Fields that Responses lacks, and that are safe to drop because they only tune a reply."""

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OUTPUT_ONLY = {
    "reasoning": ("status", "index", FOLLOWER),
    "compaction": ("status",),
    "image_generation_call": ("action", "background", "output_format", "quality", "revised_prompt", "size"),
}
"""By type of item, the fields that the API writes and does not take back."""


def body(call: ModelCall, fields: dict[str, Any], provider: Provider) -> dict[str, Any]:
    for name in LIMIT_FIELDS:
        if name in fields:
            fields["max_output_tokens"] = fields.pop(name)
    if "reasoning_effort" in fields:
        fields["reasoning"] = {**fields.get("reasoning", {}), "effort": fields.pop("reasoning_effort")}
    if form := fields.pop("response_format", None):
        text_format = {"type": form["type"], **form.get("json_schema", {})}
        fields["text"] = {**fields.get("text", {}), "format": text_format}
    if "verbosity" in fields:
        fields["text"] = {**fields.get("text", {}), "verbosity": fields.pop("verbosity")}
    if fields.get("n") == 1:
        del fields["n"]
    options = {k: v for k, v in fields.pop("stream_options", {}).items() if k != "include_usage"}
    choice = fields.pop("tool_choice", None)
    functions = [{"type": "function", "strict": False, **tool["function"]} for tool in call.tools or ()]
    if tools := [*functions, *call.provider_tools]:
        fields["tools"] = tools
        if choice:
            named = isinstance(choice, dict) and "function" in choice
            fields["tool_choice"] = {"type": "function", **choice["function"]} if named else choice
    if not fields.setdefault("store", False) and provider.encrypted_reasoning and fields.get("include") != []:
        fields["include"] = list(dict.fromkeys([*fields.get("include", ()), "reasoning.encrypted_content"]))
    if call.stream or provider.streams_only:
        fields |= {"stream": True, "stream_options": options} if options else {"stream": True}
    items = [item for message in with_call_ids(call.messages, _CALL_ID) for item in _items(message)]
    return {"input": items, **fields}


def _items(message: Message) -> list[dict[str, Any]]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        output = text_of(content)
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}]
    if role != "assistant":
        return [{"role": role, "content": [*map(_part, content)] if isinstance(content, list) else content}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    details = [each for each in dicts_in(message.get("reasoning_details")) if FOLLOWER in each]
    if blocks := kept_of(message, "responses"):
        return _as_they_came(blocks, details, calls)
    return _rebuilt(text_of(content), details, calls)


def _as_input(item: dict[str, Any]) -> dict[str, Any]:
    unwanted = ("created_by", *_OUTPUT_ONLY.get(str(item.get("type")), ()))
    return {key: value for key, value in item.items() if key not in unwanted}


def _can_go_back(reasoning: dict[str, Any]) -> bool:
    """Whether a reasoning item can be sent back. It needs content, since the server stores nothing."""
    return bool(reasoning.get("encrypted_content") or reasoning.get("content"))


def _as_they_came(
    blocks: list[dict[str, Any]], details: list[dict[str, Any]], calls: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    reasoning = {str(detail.get("index")): detail for detail in details if _can_go_back(detail)}
    items, waiting, is_whole = [], iter(calls), True
    for block in blocks:
        if block.get("type") == "reasoning":
            is_whole &= (detail := reasoning.get(str(block.get("index")))) is not None
            items += dicts_in(detail)
        elif block.get("type") != "function_call":
            items.append(block)
        elif call := next(waiting, None):
            items.append(block | call)
    items += waiting
    if not is_whole:  # the API takes an item's id only together with the reasoning before it
        return [unlinked for item in items if (unlinked := _unlinked(item))]
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    return [*map(_as_input, items)]


def _unlinked(item: dict[str, Any]) -> dict[str, Any] | None:
    if item.get("type") == "function_call":
        return _as_input({key: value for key, value in item.items() if key != "id"})
    if item.get("type") != "message":
        return _as_input(item) if item.get("type") == "compaction" else None
    text = "".join(str(part.get("text") or "") for part in dicts_in(item.get("content")))
    return _message(text) | {key: item[key] for key in item.keys() & {"phase"}} if text else None


def _message(text: str) -> dict[str, Any]:
    return {"type": "message", "role": "assistant", "content": text}


def _rebuilt(text: str, details: list[dict[str, Any]], calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The items of a message that has no blocks. Each run of reasoning goes before the item that it names."""
    items: dict[str | None, dict[str, Any]] = {None: _message(text)} if text else {}
    items |= {call["call_id"]: call for call in calls}
    reasoning: dict[str | None, list[dict[str, Any]]] = {}
    run: list[dict[str, Any]] = []
    for detail in details:
        follower = as_dict(detail[FOLLOWER])
        if _can_go_back(detail):
            run.append(_as_input(detail))
        if follower.get("type") == "reasoning":
            continue
        key, is_ours = follower.get("call_id"), follower.get("type") in ("message", "function_call")
        if run and is_ours and follower.get("id") and key in items and key not in reasoning:
            reasoning[key] = run
            items[key]["id"] = follower["id"]
            if key is None:
                output_text = {"type": "output_text", "text": text, "annotations": []}
                items[key] |= {"status": "completed", "content": [output_text]}
        run = []
    return [each for key, item in items.items() for each in (*reasoning.get(key, ()), item)]


def _part(part: Part) -> Part:
    kind, form = part.get("type"), form_of(part)
    if kind == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if kind == "text" or form == "text":
        return {"type": "input_text", "text": as_text(part) if form else part["text"]}
    if form == "PDF at a URL":
        return {"type": "input_file", "file_url": part["file"]["url"]}
    if kind == "file":
        return {"type": "input_file", **as_dict(part.get("file"))}
    if form is not None:
        raise unsupported(part, "The Responses protocol")
    return part
