"""Requests in OpenAI's Chat Completions protocol, which most servers speak."""

import re
from typing import Any

from agentfn.messages.content import Part, text_of
from agentfn.messages.history import SYSTEM_ROLES, Message, MessageList, with_call_ids
from agentfn.models.base import ModelCall
from agentfn.models.protocols.shared import FOLLOWER, LIMIT_FIELDS, address_of, as_text, form_of, unsupported
from agentfn.models.providers import Provider
from agentfn.models.reply.chunks import CACHE_MARK, dicts_in, kept_of

_MESSAGE_FIELDS = (
    *("role", "content", "name", "tool_calls", "tool_call_id", "refusal", "function_call"),
    *("cache_control", "prefix", "partial"),  # server-specific fields, which only a user sets
)


def body(call: ModelCall, fields: dict[str, Any], provider: Provider) -> dict[str, Any]:
    tools = [*(call.tools or ()), *call.provider_tools]
    wants_only_json = "response_format" in fields and fields.get("tool_choice") == "none"
    if wants_only_json and not provider.schema_beside_tools:
        tools = []
    if tools:
        fields["tools"] = tools
    else:
        fields.pop("tool_choice", None)
        fields.pop("parallel_tool_calls", None)
    for name in LIMIT_FIELDS:
        if provider.limit_field and name in fields:
            fields[provider.limit_field] = fields.pop(name)
    if call.stream or provider.streams_only:
        fields["stream"] = True
        if provider.stream_usage:
            fields.setdefault("stream_options", {"include_usage": True})
    else:
        fields.pop("stream_options", None)
    messages = _messages(call, provider)
    if provider.cache_marks and "cache_control" not in fields:  # with that field, the provider places them
        messages = _with_cache_marks(messages)
    return {"messages": messages, **fields}


def _messages(call: ModelCall, provider: Provider) -> MessageList:
    messages = [
        sendable
        for m in call.messages
        if (sendable := m if len(m) == 2 and type(m.get("content")) is str else _sendable(m, provider))
    ]
    if provider.call_id:
        messages = with_call_ids(messages, re.compile(provider.call_id))
    if not provider.user_after_tool:
        messages = _bridged(messages)
    if provider.needs_reasoning_content:
        messages = [
            {"reasoning_content": "", **m}
            if m.get("tool_calls") or (call.tools and m["role"] == "assistant")
            else m
            for m in messages
        ]
    if provider.stand_in_signature:
        messages = [_signed(message, provider.stand_in_signature) for message in messages]
    return messages


def _sendable(given: Message, provider: Provider) -> Message | None:
    """The message with only the protocol's fields, or None if nothing in it can be sent."""
    content = given.get("content", [])
    # Every request repeats the history, so the usual calls and results pass without being copied.
    is_call_or_result = given.get("tool_calls") or given.get("tool_call_id")
    if is_call_or_result and len(given) == 3 and not isinstance(content, list):
        return given
    taken = (*_MESSAGE_FIELDS, *provider.reasoning_fields)
    message = {k: v for k, v in given.items() if k in taken and (v is not None or k == "content")}
    if content and isinstance(content, list):
        message["content"] = [_shaped(part, provider) for part in content]
    if message["role"] != "assistant":
        return message
    for name in ("refusal", "function_call"):  # some servers fill these with blanks
        if not (value.get("name") if isinstance(value := message.get(name), dict) else value):
            message.pop(name, None)
    if not (content or message.get("tool_calls") or "function_call" in message):
        return None
    if isinstance(audio := given.get("audio"), dict) and audio.get("id"):
        message["audio"] = {"id": audio["id"]}
    # Drop reasoning items from the Responses protocol, which the same model may have used earlier.
    if details := [each for each in dicts_in(message.pop("reasoning_details", None)) if FOLLOWER not in each]:
        message["reasoning_details"] = details
    match kept_of(given, "chat"):
        case [{"type": "think_tags", "text": str(opening)}]:
            message["content"] = opening + text_of(content)
            message.pop("reasoning", None)
        case [_, *_] as parts if provider.thinking_parts:
            message["content"] = [*parts, {"type": "text", "text": content}] if content else parts
    return message


def _shaped(part: Part, provider: Provider) -> Part:
    """A document or audio in the shape in which the provider takes it."""
    if (form := form_of(part)) is None:
        return part
    if form == "text":
        return {"type": "text", "text": as_text(part)}
    match shape := provider.file_shapes.get(form):
        case "as_it_is":
            return part
        case "file":
            inner = {key: value for key, value in part["file"].items() if key != "url"}
            return {**part, "file": inner | {"file_data": address_of(part)}}
        case "image_url" | "audio_url":
            return {"type": shape, shape: {"url": address_of(part)}}
        case "document_url" | "input_audio":
            return {"type": shape, shape: address_of(part)}
    raise unsupported(part, "This provider's Chat Completions")


def _signed(message: Message, signature: str) -> Message:
    calls = message.get("tool_calls")
    if not calls or any(call.get("extra_content") for call in calls):
        return message
    first = {**calls[0], "extra_content": {"google": {"thought_signature": signature}}}
    return {**message, "tool_calls": [first, *calls[1:]]}


def _bridged(messages: MessageList) -> MessageList:
    bridged: MessageList = []
    for message in messages:
        if message["role"] == "user" and bridged and bridged[-1]["role"] == "tool":
            bridged.append({"role": "assistant", "content": "I have the results."})
        bridged.append(message)
    return bridged


def _with_cache_marks(messages: MessageList) -> MessageList:
    """Add cache marks after the system prompt, at the end of the previous request, and at the end of this."""
    # Only a part can carry a mark. All text becomes parts, so a message keeps its form when the mark moves.
    messages = [
        {**m, "content": [{"type": "text", "text": m["content"]}]}
        if m["role"] != "assistant" and m.get("content") and isinstance(m["content"], str)
        else m
        for m in messages
    ]
    if any("cache_control" in each for m in messages for each in (m, *dicts_in(m.get("content")))):
        return messages  # the user has placed their own, and only four are allowed
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    system = [0] if messages and messages[0]["role"] in SYSTEM_ROLES else []
    for position in {*system, *(reply - 1 for reply in replies[-1:] if reply), len(messages) - 1} - {-1}:
        if parts := dicts_in(messages[position].get("content")):
            messages[position] = {**messages[position], "content": [*parts[:-1], parts[-1] | CACHE_MARK]}
    return messages
