"""The lists in a run's events: histories, requests and tools. This is a stored format.

The items are numbered. Those that a memory key held before the run are only referred to, and any other is
stored once. A list is stored as how much it keeps of the last of its kind, and then ranges of numbers.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from agentfn.messages.content import text_of
from agentfn.messages.deferred import Deferred, StoredHistory, defer
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import copy_data, encode

Item = dict[str, Any]
Fields = dict[str, "Fields"]
"""The fields that a request leaves out of a history's messages. An empty value means the whole field."""
Range = tuple[int, int] | tuple[int, int, Fields]
StoredList = list[Any]
"""How many items are kept, if any are, and then a `Range` for each run of further ones."""


class Source(NamedTuple):
    """Items that are the history after some steps of a memory key."""

    key: str
    token: str
    """The key's, since a helper's key may be deleted and then used anew."""
    first_step: int
    last_step: int
    length: int


class ListReader:
    def __init__(self) -> None:
        self.items: list[Item | None] = []
        """None stands for a message that has been deleted with its memory key."""
        self.keys: set[str] = set()
        self._latest: dict[Hashable, tuple[list[Range], int]] = {}

    def add_source(self, source: Source, messages: MessageList) -> None:
        self.items += messages or [None] * source.length
        self.keys.add(source.key)

    def read(self, kind: Hashable, stored: StoredList) -> Deferred[MessageList]:
        kept, added = (stored[0], stored[1:]) if stored and type(stored[0]) is int else (0, stored)
        before, length = self._latest[kind] if kept else ([], 0)
        ranges = before.copy()
        while length > kept:
            first, end, *fields = ranges.pop()
            length -= end - first
            if length < kept:
                ranges.append((first, first + kept - length, *fields))  # type: ignore[arg-type]
        self._latest[kind] = ranges + added, kept + sum(each[1] - each[0] for each in added)
        return self.latest(kind)

    def latest(self, kind: Hashable) -> Deferred[MessageList]:
        """A new copy of the last list of this kind."""
        return defer(_copy, self.items, self._latest[kind][0] if kind in self._latest else [])


def _copy(items: list[Item | None], ranges: list[Range]) -> MessageList:
    return [
        copy_data(_without(item, fields[0]) if fields else item)
        for first, end, *fields in ranges
        for item in items[first:end]
        if item is not None
    ]


class ListWriter:
    """Continues the lists that `stored` has read. It relies on their items never being changed."""

    def __init__(self, stored: ListReader) -> None:
        self._items: list[Item | None] = []
        self._numbers: dict[Hashable, int] = {}
        """Where to look for an item, by its `_clue`."""
        self._latest: dict[Hashable, list[Item]] = {}
        self._keys = stored.keys
        self._number(stored.items)

    def add_source(self, history: StoredHistory) -> Source | None:
        if history.key in self._keys:
            return None
        self._keys.add(history.key)
        self._number(history.messages)
        return Source(history.key, history.token, history.first, history.last, len(history.messages))

    def write(self, kind: Hashable, items: list[Item], new: list[Item]) -> StoredList:
        """The stored form of a list. Items that have no number yet are added to `new`."""
        kept = _common_length(self._latest.get(kind, []), items)
        self._latest[kind], known = items, self._items
        ranges: list[list[Any]] = []
        following, fields = len(known), Fields()
        for item in items[kept:]:
            expected = known[following] if following < len(known) else None
            if (_without(expected, fields) if fields else expected) == item:
                number = following
            else:
                number, found = self._find(item, following, fields)
                if number == len(known):
                    self._numbers[_clue(item)] = number
                    known.append(item)
                    new.append(item)
                if number != following or found != fields or not ranges:
                    ranges.append([number, number, found] if found else [number, number])
                fields = found
            following = ranges[-1][1] = number + 1
        return [kept, *ranges] if kept else [*ranges]

    def _find(self, item: Item, following: int, fields: Fields) -> tuple[int, Fields]:
        """The number of the item, or of one that has more fields, and those. A new item gets the next."""
        for number in (following, self._numbers.get(_clue(item), len(self._items))):
            if number < len(self._items) and (known := self._items[number]) is not None:
                # The fields so far are kept if they can be, so that one range covers the rest of a request.
                for earlier in (fields, {}):
                    if _without(known, found := _missing(known, item, earlier)) == item:
                        return number, found
        return len(self._items), fields if _without(item, fields) == item else {}

    def _number(self, items: list[Any]) -> None:
        for number, item in enumerate(items, len(self._items)):
            self._numbers.setdefault(item and _clue(item), number)
        self._items += items


def _clue(item: Item) -> Hashable:
    """What a message has in common with its form in a request. It is quick to get, and mostly unique."""
    if calls := item.get("tool_calls"):
        return str(calls[0].get("id"))
    if type(content := item.get("content")) is str:
        return item.get("tool_call_id"), content
    return (text_of(content), len(content or ())) if "role" in item else encode(item)


def _common_length(one: list[Item], other: list[Item]) -> int:
    """The length of a beginning that both have, not far short of the longest."""
    length, step = min(len(one), len(other)), 1
    while one[:length] != other[:length]:
        length, step = max(length - step, 0), step * 2
    return length


def _without(data: Any, fields: Fields) -> Any:
    if type(data) is list:
        return [_without(each, fields) for each in data]
    if type(data) is not dict:
        return data
    return {
        name: _without(value, fields[name]) if name in fields else value
        for name, value in data.items()
        if name not in fields or fields[name]
    }


def _missing(whole: Any, part: Any, earlier: Fields) -> Fields:
    """The `earlier` fields, and those that `whole` has and `part` lacks."""
    if type(whole) is list and type(part) is list:
        for one, other in zip(whole, part, strict=False):
            earlier = _missing(one, other, earlier)
    elif type(whole) is dict and type(part) is dict:
        for name, value in whole.items():
            inner = _missing(value, part[name], earlier.get(name, {})) if name in part else {}
            if inner or name not in part:
                earlier = earlier | {name: inner}
    return earlier
