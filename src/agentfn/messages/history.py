"""Checking and copying a caller's history, and repairing it so that providers accept it."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import msgspec

from agentfn.messages.jsontext import copy_data, decode, to_data, to_text
from agentfn.messages.marks import MARKS_FIELD, Marks

Message = dict[str, Any]
MessageList = list[Message]
"""A conversation's history: a list of OpenAI-style dicts, such as `{"role": "user", "content": "Hi"}`."""

CANCELLED = "Error: cancelled. The call never started."
INTERRUPTED = "Error: the call was interrupted while it ran, and its outcome is unknown."

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
SYSTEM_ROLES = ("system", "developer")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
SOURCE_FIELD = "reasoning_source"
"""Names the model that wrote a message's reasoning, which only that model may get back."""
NOTES_FIELD = "provider_reply"
ERROR_PREFIX = "Error: "
"""A tool result with this prefix is a failure, unless its message has `is_error: False`."""

_ROLES = ("user", "assistant", "tool", *SYSTEM_ROLES)


class ReplyNotes(TypedDict, total=False):
    """What an assistant message keeps under `NOTES_FIELD`, for its own model only. It is a stored format."""

    api: str
    blocks: list[dict[str, Any]]
    """The reply in its protocol's form. Reasoning and calls are stubs, filled from the message's fields."""
    container: str
    """The id of the container in which the provider's unfinished code runs."""
    paused: bool
    cut: bool
    """The token limit ended this answer."""
    checksum: str
    """Hash of the reply's text and call count. If either is edited later, `blocks` no longer applies."""
    request: str
    """Hash of the request that this reply answered, for providers that tie reasoning to its request."""
    without_files: list[str]
    """Digests of the earlier attachments that the provider has rejected."""
    without_messages: list[str]
    """Digests of the unanswered messages that stay out, because the content filter has rejected them."""
    suspects: list[str]
    """Digests of the other messages that were left out for that filter, for this reply alone."""
    without_reasoning: int
    """How many replies just before this one must be sent without reasoning, as only text and calls."""


def adopt(history: object) -> MessageList:
    """A private copy of a caller's history."""
    if not isinstance(history, list | tuple):
        raise TypeError(f"history must be a list of message dicts, not {type(history).__name__}")
    return [
        message.copy()
        if type(message) is dict
        and len(message) == 2
        and type(message.get("content")) is str
        and message.get("role") in _ROLES
        else _checked(message, position)
        for position, message in enumerate(history)
    ]


def _checked(original: Any, position: int) -> Message:
    message = to_data(original)
    if not isinstance(message, dict):
        raise TypeError(f"history[{position}] must be a message dict, not {type(original).__name__}")
    if message.get("role") not in _ROLES:
        raise TypeError(f"history[{position}] has the role {message.get('role')!r}, not one of {_ROLES}")
    content, calls = message.get("content"), message.get("tool_calls") or []
    if not (isinstance(content, str | None) or _all_dicts(content)):
        raise TypeError(f"history[{position}]['content'] must be text, a list of part dicts or None")
    if not (_all_dicts(calls) and _all_dicts([call.get("function") for call in calls])):
        raise TypeError(f"history[{position}]['tool_calls'] must be a list of dicts with a 'function'")
    for part in content if isinstance(content, list) else ():
        image = part.get("image_url")
        has_url = isinstance(image, dict) and isinstance(image.get("url"), str)
        if part.get("type") == "image_url" and not has_url:
            raise TypeError(f"history[{position}] has an image part whose 'image_url' is not {{'url': ...}}")
    for name, form in ((NOTES_FIELD, ReplyNotes), (MARKS_FIELD, Marks | None)):
        try:
            if name in message:
                msgspec.convert(message[name], form)
        except msgspec.ValidationError as error:
            raise TypeError(f"history[{position}]['{name}'] has been altered: {error}") from None
    return message


def _all_dicts(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def copy_messages(messages: Iterable[Message]) -> MessageList:
    return [m.copy() if len(m) == 2 and type(m.get("content")) is str else copy_data(m) for m in messages]


def tool_message(call_id: str, content: str, is_error: bool | None = None) -> Message:
    message = {"role": "tool", "tool_call_id": call_id, "content": content}
    return message if is_error is None else {**message, "is_error": is_error}


def is_paused(message: Message) -> bool:
    """Whether this is a reply that its model has yet to finish."""
    return NOTES_FIELD in message and bool(message[NOTES_FIELD].get("paused"))


def calls_as_text(message: Message) -> list[str]:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return [f"{function.get('name')}({function.get('arguments')})" for function in functions]


def digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def legal_tool_name(name: str) -> str:
    """A name that every provider accepts. Different names stay different."""
    if TOOL_NAME.fullmatch(name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{digest(name, 6)}"


def repair(history: Sequence[Message]) -> tuple[Message | None, MessageList]:
    """The latest system message, and the other messages in a form that a strict provider accepts.

    Each call is followed by one result, moved up or made up if need be. Results without a call and
    messages with nothing in them are left out. The input is not changed.
    """
    system = None
    messages: MessageList = []
    result_slots: dict[Any, list[int]] = {}
    for message in history:
        role = message["role"]
        if MARKS_FIELD in message:
            message = {name: value for name, value in message.items() if name != MARKS_FIELD}
        if role == "user":
            messages.append(message if message.get("content") is not None else {**message, "content": ""})
        elif role == "assistant":
            if "tool_calls" not in message:
                if message.get("content") or NOTES_FIELD in message:
                    messages.append(message)
                continue
            calls = _sendable_calls(message["tool_calls"] or [], len(messages))
            if calls:
                messages.append({**message, "tool_calls": calls})
            elif message.get("content"):
                messages.append({key: value for key, value in message.items() if key != "tool_calls"})
            for given in message["tool_calls"] or []:
                result_slots[given.get("id")] = []
            for given, call in zip(message["tool_calls"] or [], calls, strict=True):
                result_slots[given.get("id")].append(len(messages))
                messages.append(tool_message(call["id"], INTERRUPTED))
        elif role != "tool":
            system = message
        elif slots := result_slots.get(message.get("tool_call_id")):
            slot = slots.pop(0)
            content = message.get("content") or ""
            messages[slot] = tool_message(messages[slot]["tool_call_id"], content, message.get("is_error"))
    return system, messages


class RepairedHistory:
    """`repair` over a list that only grows, at the cost of what is new in it."""

    def __init__(self) -> None:
        self._history: MessageList | None = None

    def of(self, history: MessageList) -> tuple[Message | None, MessageList]:
        if history is not self._history:
            self._history, self._read = history, 0
            self._system: Message | None = None
            self._messages: MessageList = []
        system, new = repair(history[self._read :])
        self._read, self._system = len(history), system or self._system
        self._messages += new
        return self._system, self._messages


def _sendable_calls(calls: list[dict[str, Any]], position: int) -> list[dict[str, Any]]:
    sendable: dict[str, dict[str, Any]] = {}
    for call in calls:
        call_id = str(call.get("id") or "")
        if not call_id or call_id in sendable:
            call_id = f"call_{position}_{len(sendable)}"
        arguments = to_text(call["function"].get("arguments"))
        try:
            is_object = isinstance(decode(arguments), dict)
        except ValueError:
            is_object = False
        function = {
            "name": legal_tool_name(str(call["function"].get("name") or "")),
            "arguments": arguments if is_object else "{}",
        }
        sendable[call_id] = {"id": call_id, "type": "function", "function": function}
        if call.get("extra_content"):
            sendable[call_id]["extra_content"] = call["extra_content"]
    return list(sendable.values())


def with_call_ids(messages: Iterable[Message], legal: re.Pattern[str]) -> MessageList:
    """The messages with illegal or repeated call ids replaced, on the call and on its result."""
    used: set[str] = set()
    current: dict[str, str] = {}
    renamed = []
    for message in messages:
        if calls := message.get("tool_calls"):
            for call in calls:
                new_id = call["id"]
                if new_id in used or not legal.fullmatch(new_id):
                    new_id = digest(str(len(used)), 9)
                used.add(new_id)
                current[call["id"]] = new_id
            message = {**message, "tool_calls": [{**call, "id": current[call["id"]]} for call in calls]}
        elif message.get("tool_call_id") in current:
            message = {**message, "tool_call_id": current[message["tool_call_id"]]}
        renamed.append(message)
    return renamed
