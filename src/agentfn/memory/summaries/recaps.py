"""Finding a summary that has been written before, so that no message is paid for twice."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from agentfn.messages.content import files_in, text_of
from agentfn.messages.history import SYSTEM_ROLES, MessageList, calls_as_text, digest
from agentfn.messages.jsontext import to_text
from agentfn.messages.plan import latest_plan, split_plan, with_plan
from agentfn.messages.steps import Recap

HEADING = "The conversation so far was compacted. Its summary:\n\n"
ACKNOWLEDGED = {"role": "assistant", "content": "Understood."}


def system_of(history: MessageList) -> MessageList:
    """The one system message that counts, if there is any."""
    return [message for message in history if message["role"] in SYSTEM_ROLES][-1:]


def conversation_of(history: MessageList) -> MessageList:
    return [message for message in history if message["role"] not in SYSTEM_ROLES]


def summary_in(conversation: MessageList) -> tuple[str, str]:
    """The summary and the plan with which a compacted conversation begins."""
    first = text_of(conversation[0].get("content")) if conversation else ""
    return split_plan(first.removeprefix(HEADING)) if first.startswith(HEADING) else ("", "")


def compacted(history: MessageList, summary: str, kept: MessageList) -> MessageList:
    """The history's system message, the summary with the model's plan, and the messages that stay."""
    messages = system_of(history)
    plan = latest_plan(history, kept) or summary_in(conversation_of(history))[1]
    if summary := with_plan(summary, plan):
        messages.append({"role": "user", "content": HEADING + summary})
        if kept and kept[0]["role"] == "user":  # some chat templates insist that the roles alternate
            messages.append(ACKNOWLEDGED)
    return messages + kept


def digests(items: Iterable[Any], seed: str) -> list[str]:
    """For each item, a digest of it and of all those before it."""
    return [*accumulate(items, lambda last, item: digest(last + to_text(item), 32), initial=seed)][1:]


def history_digests(conversation: MessageList) -> list[str]:
    """`digests` of the messages' contents only, so that a caller may change ids and other fields."""
    said = (
        [m["role"], m.get("name"), text_of(m.get("content")), files_in(m.get("content")), calls_as_text(m)]
        for m in conversation
    )
    return digests(said, "history")


class Recaps:
    """A cache of the `most` recently used recaps, each found by the digest of the text that it covers."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._by_digest: OrderedDict[str, Recap] = OrderedDict()

    def all(self) -> list[Recap]:
        return list(self._by_digest.values())

    def add(self, recap: Recap) -> None:
        self.discard(recap)
        self._by_digest[recap.digest] = recap
        if len(self._by_digest) > self._most:
            self._by_digest.popitem(last=False)

    def discard(self, recap: Recap | None) -> None:
        if recap is not None:
            self._by_digest.pop(recap.digest, None)

    def find(self, chain: list[str]) -> tuple[int, Recap | None]:
        """Find the recap that covers the most of a list of `digests`. Gives that count and the recap."""
        for count in range(len(chain), 0, -1):
            if recap := self._by_digest.get(chain[count - 1]):
                self.add(recap)
                return count, recap
        return 0, None


class OwnHistory:
    """A history that the caller keeps, and so may pass whole again after it has been compacted."""

    def __init__(self, given: MessageList, recaps: Recaps) -> None:
        self._given = list(given)
        self._recaps = recaps
        self._used: Recap | None = None

    def recalled(self) -> MessageList:
        """The history, with an earlier turn's summary in place of the start that it was made from."""
        if not self._recaps.all():
            return self._given
        conversation = conversation_of(self._given)
        count, self._used = self._recaps.find(history_digests(conversation))
        return compacted(self._given, self._used.summary, conversation[count:]) if self._used else self._given

    def remember(self, summary: str, left: int) -> None:
        """Keep a summary of all but the last `left` messages."""
        if chain := history_digests(conversation_of(self._given))[: -left or None]:
            self._recaps.discard(self._used)
            self._used = Recap(chain[-1], summary)
            self._recaps.add(self._used)
