"""Finds the passages of stored conversations that best fit some words.

No index is kept. It would store every word a second time, slow down each turn, and keep deleted words. A
search reads one user's conversations, so it costs the same however many users the store has.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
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
MOST_COMPLETIONS = 20
EXCERPT_LENGTH, BEFORE_MATCH = 200, 50

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean, in which a space does not end each word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_LETTER = f"[^\\W_{_UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+")


class Passage(TypedDict):
    conversation: str
    """"this" or "earlier"."""
    role: str
    text: str


def is_query(query: str) -> bool:
    return len(query) <= MAX_QUERY_LENGTH and any(map(str.isalnum, query))


def passages_in(text: str) -> Iterator[str]:
    for place in range(0, max(len(text) - OVERLAP, 1), PASSAGE_LENGTH - OVERLAP):
        yield text[place : place + PASSAGE_LENGTH]


class TypedQuery:
    """A person's query over some passages. Its last word may be unfinished."""

    def __init__(self, query: str, passages: list[str]) -> None:
        self._passages, self._phrases = passages, _phrases_in(query)
        if self._phrases and query.endswith(last := self._phrases[-1]) and _WORD.fullmatch(last):
            longer = re.compile(f"(?<!{_LETTER}){last}{_LETTER}+", re.IGNORECASE)
            likely = (each for each in passages if last.lower() in each.lower())
            words = dict.fromkeys(word.lower() for each in likely for word in longer.findall(each))
            self._phrases += islice(words, MOST_COMPLETIONS)

    def ranked(self) -> list[int]:
        """The places of the passages that fit, the best first."""
        if not self._phrases:
            return []
        return best_matches(map(_in_words, self._passages), self._phrases, len(self._passages))

    def excerpt(self, passage: str) -> list[str]:
        """The text around the first match, in pieces. Every second piece is a match."""
        text, wanted = " ".join(passage.split()), _WORD.findall(" ".join(self._phrases))
        words = [*{*_WORD.findall(text)}]
        fitting = best_matches(map(_in_words, words), wanted, len(words)) if wanted else []
        patterns = [f"(?<!{_LETTER}){words[place]}(?!{_LETTER})" for place in fitting]
        patterns += [each.replace(" ", "") for each in self._phrases if _UNSPACED_RUN.match(each)]
        match = re.compile(f"({'|'.join(patterns) or '(?!)'})")
        start = max(first.start() - BEFORE_MATCH, 0) if (first := match.search(text)) else 0
        if start and first:  # at a word's beginning
            start = max(text.find(" ", start, first.start()) + 1, start)
        end = start + EXCERPT_LENGTH
        return match.split("…" * bool(start) + text[start:end] + "…" * (end < len(text)))


async def search(
    store: Store, key: str, owner: Ownership | None, query: str, asked: Message | None
) -> list[Passage]:
    """Covers the key and its owner's other conversations with the agent, but not the message `asked`."""
    if not is_query(query):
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
                for passage in passages_in(text):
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
