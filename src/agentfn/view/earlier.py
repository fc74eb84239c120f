"""What a person sees of a conversation that is continued, where there is a history but no events."""

from agentfn.messages.content import text_of
from agentfn.messages.from_history import files_by_call
from agentfn.messages.history import MessageList
from agentfn.messages.marks import marks_of
from agentfn.view.parts import Part
from agentfn.view.updates import user_part

SHOWN_TURNS = 3


def shown_messages(history: MessageList) -> MessageList:
    """The history without the answers that were not accepted, and without the feedback on them."""
    shown, is_withheld = [], False
    for message in reversed(history):
        is_answer = message["role"] == "assistant" and not message.get("tool_calls")
        is_withheld = bool(marks_of(message).get("withheld")) or (is_withheld and is_answer)
        if not (is_withheld or files_by_call(message)):
            shown.append(message)
    return shown[::-1]


def last_turns(history: MessageList) -> list[Part]:
    history = shown_messages(history)
    if not (starts := [number for number, message in enumerate(history) if message["role"] == "user"]):
        return []
    shown = starts[-SHOWN_TURNS:]
    share = f" These are the last {len(shown)} of its {len(starts):,} turns." * (len(starts) > len(shown))
    parts = [Part(id="", kind="note", text=f"Continuing an earlier conversation.{share}")]
    for start, stop in zip(shown, [*shown[1:], len(history)], strict=True):
        parts.append(user_part("", history[start].get("content")))
        replies = [message for message in history[start:stop] if message["role"] == "assistant"]
        calls = [call for reply in replies for call in reply.get("tool_calls") or ()]
        if names := [str(call["function"].get("name")) for call in calls]:
            parts.append(Part(id="", kind="note", text=f"Used {', '.join(dict.fromkeys(names))}."))
        if replies and (answer := text_of(replies[-1].get("content"))):
            parts.append(Part(id="", kind="text", text=answer))
    return parts
