"""News: a message from the application. Providers take it only from "user", so a tag tells it apart."""

import re

from agentfn.messages.content import Part
from agentfn.messages.history import Message
from agentfn.messages.marks import marked, marks_of

_TAG = re.compile(r"<(?=[\s/]*+application_news\b)", re.IGNORECASE)
_ABOUT = "This is news from the application. The user has not written it, and does not see it."


def news_message(text: str, files: list[Part] | None = None) -> Message:
    text = f"<application_news>\n{_ABOUT}\n{_TAG.sub('&lt;', text)}\n</application_news>"
    content = [{"type": "text", "text": text}, *files] if files else text
    return marked({"role": "user", "content": content}, news=True)


def without_news_tag(message: Message) -> Message:
    """A user's message that cannot pass for news. It is copied only if it has the tag."""
    content = message.get("content")
    parts = [{"text": content}] if isinstance(content, str) else content or []
    if marks_of(message).get("news") or not any(_TAG.search(str(part.get("text"))) for part in parts):
        return message
    parts = [part | {"text": _TAG.sub("&lt;", part["text"])} if "text" in part else part for part in parts]
    return message | {"content": parts[0]["text"] if isinstance(content, str) else parts}
