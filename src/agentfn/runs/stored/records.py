"""Events as stored records. This is a stored format.

A run's messages and tool definitions are numbered, and each is stored once, in the `new` of the first
record that needs it. Lists of them are ranges of numbers, so a step does not cost the whole history.
"""

from collections import defaultdict
from typing import Any

from msgspec import Raw
from msgspec.json import decode

from agentfn.events.base import ReActEvent, event_data, list_fields
from agentfn.events.outputs import EventYield
from agentfn.events.types import LLMCallStartEvent, LLMChunkArriveEvent
from agentfn.messages.deferred import Deferred, GrowingText, defer
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import copy_data, encode

Ranges = list[list[int]]


def event_in(stored: Raw) -> Any:
    """A record's event as data, for whoever needs none of its lists."""
    return decode(stored)["event"]


class Reader:
    """Takes a run's records in order, from the first."""

    def __init__(self) -> None:
        self.items: list[dict[str, Any]] = []
        self._history_ranges: Ranges = []
        self.history = self.new_history()
        self._texts: dict[str, GrowingText] = defaultdict(GrowingText)

    def read(self, stored: Raw) -> EventYield:
        record = decode(stored)
        self.items += record.get("new", ())
        if "history" in record:
            self._history_ranges = record["history"]
            self.history = self.new_history()
        event = ReActEvent.from_dict(record["event"])
        for name in list_fields(event.event_type):
            setattr(event, name, self._list(getattr(event, name)))
        if isinstance(event, LLMCallStartEvent):
            self._texts.pop(event.origin.agent_call_id, None)
        elif isinstance(event, LLMChunkArriveEvent):
            text = self._texts[event.origin.agent_call_id]
            text.add(event.delta)
            event.accumulated_content = defer(text.read, text.length)
        return EventYield(event, event.origin, self.history)

    def new_history(self) -> Deferred[MessageList]:
        """A copy of the current history that no event shares."""
        return self._list(self._history_ranges)

    def _list(self, ranges: Ranges) -> Deferred[MessageList]:
        items = self.items
        return defer(lambda: [copy_data(item) for first, end in ranges for item in items[first:end]])


class Writer:
    """Continues the records that `stored` has read."""

    def __init__(self, stored: Reader) -> None:
        self._numbers = {encode(item): number for number, item in enumerate(stored.items)}
        self._count = len(stored.items)
        self._history: Deferred[MessageList] | None = None

    def write(self, event: ReActEvent, history: Deferred[MessageList]) -> bytes:
        record: dict[str, Any] = {}
        if history is not self._history:
            self._history = history
            record["history"] = self._ranges(history.get(), record)
        lists = {name: self._ranges(getattr(event, name), record) for name in list_fields(event.event_type)}
        record["event"] = event_data(event, **lists)
        return encode(record)

    def _ranges(self, items: list[dict[str, Any]], record: dict[str, Any]) -> Ranges:
        ranges: Ranges = []
        for item in items:
            number = self._numbers.setdefault(encode(item), self._count)
            if number == self._count:
                self._count += 1
                record.setdefault("new", []).append(item)
            if ranges and ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        return ranges
