"""The end of an earlier conversation, to show when it is continued."""

from agentfn.messages.content import text_of
from agentfn.messages.from_history import files_by_call
from agentfn.messages.history import MessageList
from agentfn.ui.blocks import Passage
from agentfn.ui.flow import Flow, MarkdownFlow
from agentfn.ui.text import clipped, content_text

SHOWN_TURNS = 3


def last_turns(history: MessageList) -> list[Passage]:
    starts = [n for n, m in enumerate(history) if m["role"] == "user" and not files_by_call(m)]
    if not starts:
        return []
    shown = starts[-SHOWN_TURNS:]
    part = f" These are the last {len(shown)} of its {len(starts):,} turns." * (len(starts) > len(shown))
    passages = [Passage(Flow(f"Continuing an earlier conversation.{part}", "dim"))]
    for start, stop in zip(shown, [*shown[1:], len(history)], strict=True):
        passages.append(Passage(Flow(clipped(content_text(history[start].get("content"))), "bold"), "> "))
        replies = [message for message in history[start:stop] if message["role"] == "assistant"]
        calls = [call for reply in replies for call in reply.get("tool_calls") or ()]
        if names := [str(call["function"].get("name")) for call in calls]:
            passages.append(Passage(Flow(f"Used {', '.join(dict.fromkeys(names))}.", "dim")))
        if replies and (answer := text_of(replies[-1].get("content"))):
            passages.append(Passage(MarkdownFlow(answer)))
    return passages
