"""What a history alone tells of its turns and their steps."""

import re
from itertools import takewhile

from agentfn.messages.content import Part, text_of
from agentfn.messages.history import CANCELLED, INTERRUPTED, Message, MessageList
from agentfn.messages.steps import Replaced, Replied, Step, ToolFinished, ToolStarted, TurnStarted

_FILES_LABEL = re.compile(r"\w+ from tool call (\d+), [^\n]*:")


def files_by_call(message: Message) -> dict[int, list[Part]]:
    """The attachments of each call, by its number. Empty unless the message carries a batch's attachments."""
    files: dict[int, list[Part]] = {}
    content = message.get("content")
    for part in content if message["role"] == "user" and isinstance(content, list) else ():
        if label := _FILES_LABEL.fullmatch(str(part.get("text"))):
            current = files[int(label[1])] = []
        elif files:
            current.append(part)
        else:
            break
    return files


def turn_start_in(history: MessageList) -> int:
    """The index of the user's latest message, or 0."""
    asked = (i for i in reversed(range(len(history))) if history[i]["role"] == "user")
    return next((i for i in asked if not files_by_call(history[i])), 0)


def unanswered_in(history: MessageList) -> MessageList:
    """The user's messages at the end of the history, which no reply has followed."""
    last = takewhile(lambda message: message["role"] == "user" and not files_by_call(message), history[::-1])
    return [*last][::-1]


def steps_of(history: MessageList, turn: TurnStarted | None = None) -> list[Step]:
    """Steps that lead to a given history.

    In its last batch, a call whose result is `CANCELLED` has not started. A call whose result is
    `INTERRUPTED`, or is missing, is under way.
    """
    files = files_by_call(history[-1]) if history else {}
    end = last = len(history) - bool(files)
    while end and history[end - 1]["role"] == "tool":
        end -= 1
    calls = history[end - 1].get("tool_calls") if end else None
    ids = [call.get("id") for call in calls or []]
    if not ids or not all(ids) or len(set(ids)) < len(ids):
        return [Replaced(history, turn=turn)]
    results = {m.get("tool_call_id"): m for m in history[end:last]}
    steps: list[Step] = [Replaced(history[: end - 1], turn=turn), Replied(history[end - 1])]
    for number, call_id in enumerate(ids, 1):
        result = results.get(call_id, {"content": INTERRUPTED})
        if (text := text_of(result.get("content"))) != CANCELLED:
            steps.append(ToolStarted(call_id))
        if text not in (CANCELLED, INTERRUPTED):
            steps.append(ToolFinished(call_id, text, files.get(number, []), result.get("is_error")))
    return steps
