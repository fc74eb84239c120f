"""How large a transcript is, and which part of it can stay. Sizes are estimated tokens."""

from itertools import pairwise

from agentfn.memory.summaries.recaps import system_of
from agentfn.messages.content import Part, estimate_tokens, files_in, start_of, text_of
from agentfn.messages.documents import document_text
from agentfn.messages.history import NOTES_FIELD, Message, MessageList
from agentfn.messages.jsontext import to_json, to_text

FILE_TOKENS = 1000
"""The assumed size of an image, a PDF or an audio file."""
BLOCK_TOKENS = 20_000
"""The most that one of a provider's own blocks counts, because a large one is mostly a file in base64."""
MESSAGE_TOKENS = 8
LEAST_ROOM = 200
"""The room that messages are given however full the window is."""

_TEXT_BLOCKS = ("text", "message")
_CUT_SHORT = "\n[Cut short to fit the context window.]"


def size(messages: MessageList) -> int:
    total = MESSAGE_TOKENS * len(messages)
    for message in messages:
        content = message.get("content")
        if isinstance(content, str):
            total += estimate_tokens(content)
        elif isinstance(content, list):
            total += estimate_tokens(text_of(content))
            total += sum(_file_size(part) for part in content if part.get("type") != "text")
        if "tool_calls" in message:
            total += estimate_tokens(to_json(message["tool_calls"]))
        if "reasoning_content" in message:
            total += estimate_tokens(to_text(message["reasoning_content"]))
        if NOTES_FIELD in message:
            blocks = (b for b in message[NOTES_FIELD].get("blocks", ()) if b.get("type") not in _TEXT_BLOCKS)
            total += sum(min(estimate_tokens(to_text(block)), BLOCK_TOKENS) for block in blocks)
    return total


class RunningSize:
    """Token counts of a history and of its system message. If it has only grown, just the rest is counted."""

    def __init__(self) -> None:
        self._known: MessageList = []
        self._all = self._system = 0

    def of(self, history: MessageList) -> tuple[int, int]:
        # The comparison is quick where the messages are the same objects.
        if history[: len(self._known)] != self._known:
            self._known, self._all, self._system = [], 0, 0
        new, self._known = history[len(self._known) :], history.copy()
        self._all += size(new)
        if system := system_of(new):
            self._system = size(system)
        return self._all, self._system


def _file_size(part: Part) -> int:
    return FILE_TOKENS if (text := document_text(part)) is None else estimate_tokens(text)


def latest_steps_start(messages: MessageList, tokens: int) -> int:
    """The index at which the latest steps that fit in `tokens` begin. The last step is always included."""
    start, total = len(messages), 0
    for position in reversed(range(len(messages))):
        total += size([messages[position]])
        role = messages[position]["role"]
        after_result = position > 0 and messages[position - 1]["role"] == "tool"
        # A call stays with its results, and so does the user message that holds their files.
        if role == "assistant" or (role == "user" and not (after_result and _has_files(messages[position]))):
            if total > tokens and start < len(messages):
                break
            start = position
    return start


def _has_files(message: Message) -> bool:
    return isinstance(message.get("content"), list)


def shortened(messages: MessageList, tokens: int) -> tuple[MessageList, MessageList]:
    """The messages with their longest results and arguments cut to fit, and the originals of those cut."""
    texts = [text_of(m.get("content")) for m in messages if m["role"] == "tool"]
    all_calls = [call for m in messages for call in m.get("tool_calls") or ()]
    texts += [to_text(call["function"].get("arguments")) for call in all_calls]
    with_files = {id(m) for before, m in pairwise(messages) if before["role"] == "tool" and _has_files(m)}
    files = (part for m in messages if id(m) in with_files for part in files_in(m["content"]))
    texts += filter(None, map(document_text, files))
    share, sizes = tokens, sorted(map(estimate_tokens, texts))
    for position, own in enumerate(sizes):  # what a short text does not use goes to the longer ones
        share = tokens // (len(sizes) - position)
        if own > share:
            break
        tokens -= own

    def cut(text: str) -> str | None:
        too_long = estimate_tokens(text) > share + 2 * estimate_tokens(_CUT_SHORT)
        return start_of(text, share) + _CUT_SHORT if too_long else None

    def fitted_part(part: Part) -> Part:
        text = cut(document_text(part) or "")
        return part if text is None else {"type": "text", "text": text}

    def fitted(message: Message) -> Message:
        if id(message) in with_files and message["role"] == "user":
            return {**message, "content": [*map(fitted_part, message["content"])]}
        if message["role"] == "tool":
            text = cut(text_of(message.get("content")))
            return message if text is None else {**message, "content": text}
        calls = [
            {**call, "function": {**call["function"], "arguments": to_text({"arguments": text})}}
            if (text := cut(to_text(call["function"].get("arguments"))))
            else call
            for call in message.get("tool_calls") or ()
        ]
        return {**message, "tool_calls": calls} if calls else message

    kept = [fitted(message) for message in messages]
    return kept, [whole for whole, short in zip(messages, kept, strict=True) if whole != short]
