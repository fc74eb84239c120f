"""Adapts a history to one model: its own reasoning stays, and what it would reject is left out."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from agentfn.messages.content import FILE_KINDS, Part, files_in, text_of
from agentfn.messages.history import (
    NOTES_FIELD,
    REASONING_FIELDS,
    SOURCE_FIELD,
    Message,
    MessageList,
    ReplyNotes,
    calls_as_text,
    is_paused,
)
from agentfn.messages.jsontext import encode_sorted

_FOR_THE_PROTOCOL = ("api", "blocks", "container", "paused")
_SAME_FOR_EVERY_MODEL = frozenset(("role", "content", "tool_calls", "tool_call_id"))
_FILTERED = "[This message was left out, because your provider's content filter rejects it or one near it.]"


class Traits(Struct, frozen=True):
    """What the loop must know of a model to shape its requests. Recordings store these fields."""

    schema_mode: bool = True
    """Whether to ask the provider to enforce a JSON schema. If it turns out unable, the prompt is used."""
    schema_with_tools: bool = False
    """Whether tools can still be called while a JSON schema is enforced."""
    schema_subset: str | None = None
    """The subset of JSON Schema that the provider enforces: see `agents/answers/schema_subsets.py`."""
    binds_reasoning: bool = False
    """Whether its reasoning is valid only after exactly the request that produced it."""
    picks_fields: bool = False
    """Whether the model filters a message's fields itself, so that it can be given all of them."""


def fingerprint(value: Any) -> str:
    return hashlib.sha256(encode_sorted(value)).hexdigest()[:16]


def checksum(message: Message) -> str:
    return fingerprint([text_of(message.get("content")), len(message.get("tool_calls") or ())])


def blanked(message: Message) -> Message:
    """A message that only keeps this one's place in the conversation."""
    blank: Message = portable(message) | {"content": _FILTERED}
    if calls := blank.get("tool_calls"):
        blank["tool_calls"] = [call | {"function": call["function"] | {"arguments": "{}"}} for call in calls]
    return blank


def for_model(
    messages: MessageList, source: str, traits: Traits, pending: ReplyNotes | None = None
) -> MessageList:
    """The messages for the model named `source`.

    A reply's notes on what its provider rejected apply to everything before it. `pending` holds
    such notes for the reply that is now being requested.
    """
    if not pending and len(_SAME_FOR_EVERY_MODEL.union(*messages)) == len(_SAME_FOR_EVERY_MODEL):
        return list(messages)
    rejected_files = set(pending.get("without_files", ())) if pending else set()
    plain_replies = pending.get("without_reasoning", 0) if pending else 0
    filtered = rejected_in(messages, source)
    if pending:
        marks = (*pending.get("without_messages", ()), *pending.get("suspects", ()))
        filtered |= marked(messages, len(messages), marks)
    shaped = []
    for position, given in reversed([*enumerate(messages)]):
        message = blanked(given) if position in filtered else given
        if _SAME_FOR_EVERY_MODEL.issuperset(given) and not (rejected_files or plain_replies):
            shaped.append(message)
        elif message.get("role") == "assistant":
            is_own = given.get(SOURCE_FIELD, source) == source
            notes = given.get(NOTES_FIELD, {}) if is_own else {}
            is_edited = "checksum" in notes and notes["checksum"] != checksum(message)
            is_intact = is_own and not (plain_replies or is_edited)
            reply = _own(message, traits) if is_intact else portable(message)
            has_substance = reply.get("content") or "tool_calls" in reply or NOTES_FIELD in reply
            if has_substance or NOTES_FIELD not in message:
                shaped.append(_without_files(reply, rejected_files) if rejected_files else reply)
            plain_replies = max(plain_replies - 1, notes.get("without_reasoning", 0))
            rejected_files.update(notes.get("without_files", ()))
        elif rejected_files and files_in(message.get("content")):
            shaped.append(_without_files(message, rejected_files))
        else:
            shaped.append(message if traits.picks_fields else _without(message, "is_error"))
    shaped.reverse()
    if messages and is_paused(messages[-1]) and not (shaped and is_paused(shaped[-1])):
        shaped.append({"role": "user", "content": "Go on."})  # only the reply's own model can continue it
    return shaped


def _without(message: Message, *names: str) -> Message:
    if message.keys().isdisjoint(names):
        return message
    return {name: value for name, value in message.items() if name not in names}


def _own(message: Message, traits: Traits) -> Message:
    # Beside `reasoning_details`, `reasoning` only repeats their text for display.
    is_for_display = SOURCE_FIELD in message and ("reasoning_details" in message or not traits.picks_fields)
    own = _without(message, SOURCE_FIELD, NOTES_FIELD, *["reasoning"] * is_for_display)
    wanted = (*_FOR_THE_PROTOCOL, *["request"] * traits.binds_reasoning)
    notes = {name: value for name, value in message.get(NOTES_FIELD, {}).items() if name in wanted}
    return {**own, NOTES_FIELD: notes} if notes else own


def portable(message: Message) -> Message:
    """A reply as only its text and its calls."""
    message = _without(message, SOURCE_FIELD, NOTES_FIELD, *REASONING_FIELDS)
    if calls := message.get("tool_calls"):
        return {**message, "tool_calls": [_without(call, "extra_content") for call in calls]}
    return message


def _without_files(message: Message, rejected: set[str]) -> Message:
    if not files_in(message.get("content")):
        return message
    return {**message, "content": [_unless_in(rejected, part) for part in message["content"]]}


def _unless_in(rejected: set[str], part: Part) -> Part:
    if part.get("type") not in FILE_KINDS or fingerprint(part) not in rejected:
        return part
    kind = FILE_KINDS[part["type"]]
    return {"type": "text", "text": f"[This {kind} was left out, because your provider does not accept it.]"}


def with_valid_reasoning(messages: MessageList, tools: object) -> tuple[MessageList, str, bool]:
    """The messages with only the reasoning that still follows the request which produced it.

    Also returns this request's digest, and whether the request before the latest reply has changed.
    """
    running = hashlib.sha256(encode_sorted(tools))
    kept: MessageList = []
    hashed, has_changed = 0, False
    for message in messages:
        if "request" in (notes := message.get(NOTES_FIELD, ())):
            running.update(encode_sorted(kept[hashed:]))
            hashed, has_changed = len(kept), notes["request"] != running.hexdigest()[:16]
            message = _without(message, NOTES_FIELD, *(REASONING_FIELDS if has_changed else ()))
            if len(notes) > 1:
                message = {**message, NOTES_FIELD: _without(notes, "request")}
        kept.append(message)
    running.update(encode_sorted(kept[hashed:]))
    return kept, running.hexdigest()[:16], has_changed


def marks_before(messages: MessageList, end: int) -> Iterator[tuple[int, str]]:
    """The position and the mark of each message before `end`, from the latest on.

    A mark is a digest and a count of the equal messages since, so it outlasts a compaction or a hook's
    addition, as a position would not.
    """
    seen: Counter[str] = Counter()
    for position in reversed(range(end)):
        message = messages[position]
        digest = fingerprint([message["role"], message.get("content"), calls_as_text(message)])
        seen[digest] += 1
        yield position, f"{digest}-{seen[digest]}"


def marked(messages: MessageList, end: int, marks: Iterable[str]) -> set[int]:
    """The positions of the messages before `end` that have these marks."""
    wanted = set(marks)
    found = (position for position, mark in marks_before(messages, end) if mark in wanted)
    return set(islice(found, len(wanted)))


def rejected_in(messages: MessageList, source: str | None = None) -> set[int]:
    """The unanswered messages that stay out for good, for the model named `source` or else for any."""
    return {
        position
        for end, reply in enumerate(messages)
        if NOTES_FIELD in reply and (marks := reply[NOTES_FIELD].get("without_messages"))
        if source is None or reply.get(SOURCE_FIELD, source) == source
        for position in marked(messages, end, marks)
    }


def suspects_in(messages: MessageList) -> set[int]:
    """The other messages that had to be left out to get the latest reply."""
    for end in reversed(range(len(messages))):
        if messages[end]["role"] == "assistant":
            return marked(messages, end, messages[end].get(NOTES_FIELD, {}).get("suspects", ()))
    return set()
