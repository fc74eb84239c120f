"""Which messages a request does without for a content filter, as the notes on replies say."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from agentfn.messages.history import NOTES_FIELD, SOURCE_FIELD, MessageList, calls_as_text
from agentfn.messages.jsontext import encode_sorted


def marks_before(messages: MessageList, end: int) -> Iterator[tuple[int, str]]:
    """The position and the mark of each message before `end`, from the latest on.

    A mark is a digest and a count of the equal messages since, so it outlasts a compaction or a hook's
    addition, as a position would not.
    """
    seen: Counter[str] = Counter()
    for position in reversed(range(end)):
        message = messages[position]
        said = encode_sorted([message["role"], message.get("content"), calls_as_text(message)])
        seen[digest := hashlib.sha256(said).hexdigest()[:16]] += 1
        yield position, f"{digest}-{seen[digest]}"


def marked(messages: MessageList, end: int, marks: Iterable[str]) -> set[int]:
    """The positions of the messages before `end` that have these marks."""
    wanted, found, candidates = set(marks), set[int](), marks_before(messages, end)
    while len(found) < len(wanted) and (candidate := next(candidates, None)):
        if candidate[1] in wanted:
            found.add(candidate[0])
    return found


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
