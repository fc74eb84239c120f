"""Finds the passages of stored conversations that best fit some words.

No index is kept. It would store every word a second time, slow down each turn, and keep deleted words. A
search reads one user's conversations, so it costs the same however many users the store has.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import TypedDict

from agentfn.errors import ToolError
from agentfn.memory.conversations import transcripts_of
from agentfn.messages.content import text_of
from agentfn.messages.history import Message
from agentfn.messages.marks import marks_of
from agentfn.messages.steps import Step
from agentfn.storage.keys import Store
from agentfn.storage.owners import Ownership
from agentfn.storage.ranking import best_matches
from agentfn.storage.users.holdings import conversations_with
from agentfn.user_code import in_thread
from agentfn.view.earlier import shown_messages

MAX_QUERY_LENGTH = 1000
MOST_PASSAGES = 10
PASSAGE_LENGTH, OVERLAP = 700, 100
KEYS_AT_ONCE = 10
"""How many conversations one transaction reads. Other turns wait for it."""

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean, in which a space does not end each word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")


class Passage(TypedDict):
    conversation: str
    """"this" or "earlier"."""
    role: str
    text: str


async def search(
    store: Store, key: str, owner: Ownership | None, query: str, asked: Message | None
) -> list[Passage]:
    """Covers the key and its owner's other conversations with the agent, but not the message `asked`."""
    if len(query) > MAX_QUERY_LENGTH or not any(map(str.isalnum, query)):
        raise ToolError(f"a query has at least one word, and at most {MAX_QUERY_LENGTH} characters.")
    found: list[Passage] = await in_thread(lambda: _search(store, key, owner, query, asked))
    return found


def _search(
    store: Store, key: str, owner: Ownership | None, query: str, asked: Message | None
) -> list[Passage]:
    others = conversations_with(store, owner.user, owner.agent).result() if owner and owner.agent else []
    keys, passages = [*dict.fromkeys([key, *others])], dict[tuple[str, str], str]()
    for start in range(0, len(keys), KEYS_AT_ONCE):
        some = keys[start : start + KEYS_AT_ONCE]
        for each, steps in zip(some, store.texts_of(some).result(), strict=True):
            for role, text in _said_in(steps, asked if each == key else None):
                for place in range(0, max(len(text) - OVERLAP, 1), PASSAGE_LENGTH - OVERLAP):
                    passage = text[place : place + PASSAGE_LENGTH]
                    passages.setdefault((role, passage), "this" if each == key else "earlier")
    listed = [*passages.items()]
    best = best_matches((_in_words(text) for (_, text), _ in listed), _phrases_in(query), MOST_PASSAGES)
    return [
        Passage(conversation=where, role=role, text=text) for (role, text), where in (listed[n] for n in best)
    ]


def _said_in(steps: list[Step], asked: Message | None) -> Iterator[tuple[str, str]]:
    """The latest first, which decides between passages that fit equally well."""
    said, searches = list[tuple[str, str]](), set[str]()
    for transcript in transcripts_of(steps):
        for message in shown_messages(transcript):
            if calls := message.get("tool_calls"):
                searches = {
                    call.get("id") for call in calls if call["function"].get("name") == "search_conversations"
                }
            is_echo = message == asked or message.get("tool_call_id") in searches
            if not is_echo and message["role"] in ("user", "assistant", "tool"):
                role = "application" if marks_of(message).get("news") else message["role"]
                said.append((role, text_of(message.get("content"))))
    return (each for each in dict.fromkeys(reversed(said)) if each[1])


def _in_words(text: str) -> str:
    """The text with spaces around each character that may be a word by itself."""
    if text.isascii():
        return text
    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFKC", text))


def _phrases_in(query: str) -> list[str]:
    """Where spaces do not mark the words, each pair of characters stands for one."""
    phrases = []
    for number, piece in enumerate(_UNSPACED_RUN.split(unicodedata.normalize("NFKC", query))):
        if number % 2:
            phrases += [" ".join(piece[place : place + 2]) for place in range(max(len(piece) - 1, 1))]
        else:
            phrases += re.findall(r"[^\s,;:/|\"'()]+", piece)
    return [*dict.fromkeys(phrases)]
