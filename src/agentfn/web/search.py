"""Searches a user's threads. It reads their views, since the history holds what only the model may see."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from msgspec.json import decode
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from agentfn.memory.searching import MAX_QUERY_LENGTH, TypedQuery, is_query, passages_in
from agentfn.messages.jsontext import to_text
from agentfn.storage.runs.state import UnknownRun
from agentfn.storage.threads import Heading, Json, TurnRow
from agentfn.user_code import in_thread
from agentfn.view.parts import TurnView
from agentfn.web.errors import bad_field
from agentfn.web.http import Visit, json_response
from agentfn.web.service import Service

MOST_THREADS, MATCHES_IN_THREAD = 20, 3
# A search goes from the latest thread to the oldest, and ends at the first of these limits.
MOST_TURNS, MOST_PASSAGES, MOST_BYTES = 20_000, 50_000, 100 * 2**20
MOST_UNSTORED = 20
"""How many views one search makes from their runs' events."""
TURNS_AT_ONCE, BYTES_AT_ONCE = 200, 2 * 2**20
"""What one transaction reads. Other turns wait for it."""

_UNREAD = re.compile(r"/[0-9a-f]{32}-\d+:\S*")
"""What is read in place of a long text that is all base64, which is stored as a file is."""
_searching = WeakValueDictionary[tuple[Service, str], asyncio.Lock]()
"""A user's searches take turns, so that fast typing takes neither many threads nor much memory."""


class _Source(NamedTuple):
    """Where a passage is. That of a title has no turn."""

    turn: str = ""
    role: str = ""


class _Passages:
    def __init__(self) -> None:
        self.sources: dict[tuple[Heading, str], _Source] = {}
        """A text that several of a thread's turns have, as after a retry, leads to the latest."""

    def add(self, turns: list[tuple[Heading, TurnRow]], views: list[Json | TurnView]) -> None:
        for (thread, turn), view in zip(turns, views, strict=False):
            for role, text in _shown_in(view) if view else ():
                for passage in passages_in(text):
                    self.sources.setdefault((thread, passage), _Source(turn.run_id, role))

    def best(self, text: str, threads: set[Heading]) -> list[dict[str, Any]]:
        """The threads in the order of their best passages, and one more than is shown if there is one."""
        for thread in sorted(threads, key=lambda each: -each.updated):
            self.sources.setdefault((thread, thread.title), _Source())
        listed = [*self.sources]
        query = TypedQuery(text, [passage for _, passage in listed])
        found: dict[Heading, dict[str, dict[str, Any]]] = {}
        for thread, passage in (listed[place] for place in query.ranked()):
            if thread in found or len(found) <= MOST_THREADS:
                matches, (turn, role) = found.setdefault(thread, {}), self.sources[thread, passage]
                if turn and turn not in matches and len(matches) < MATCHES_IN_THREAD:
                    matches[turn] = {"turn": turn, "role": role, "excerpt": query.excerpt(passage)}
        return [{**thread._asdict(), "matches": [*matches.values()]} for thread, matches in found.items()]


def _shown_in(view: Json | TurnView) -> Iterator[tuple[str, str]]:
    for part in (view if isinstance(view, TurnView) else decode(view, type=TurnView)).parts:
        if part.kind in ("user", "text", "value") and not part.pane:
            said = _UNREAD.sub("", to_text(part.value) if part.kind == "value" else part.text)
            if text := " ".join(filter(None, [said, *(file.name for file in part.files)])):
                yield "user" if part.kind == "user" else "assistant", text


async def search_threads(visit: Visit) -> Response:
    if not is_query(text := visit.request.query_params.get("q", "")):
        raise bad_field("q", f"a query has at least one word, and at most {MAX_QUERY_LENGTH:,} characters")
    async with _searching.setdefault((visit.service, visit.user), asyncio.Lock()):
        await _check_wanted(visit)
        turns = await visit.service.threads.latest_turns(visit.service.name, visit.user, MOST_TURNS + 1)
        passages, count = await _read(visit, turns[:MOST_TURNS])
        found = await in_thread(lambda: passages.best(text, {thread for thread, _ in turns}))
    about = {"has_more": len(found) > MOST_THREADS, "is_partial": count < len(turns)}
    return json_response({"threads": found[:MOST_THREADS], **about})


async def _read(visit: Visit, turns: list[tuple[Heading, TurnRow]]) -> tuple[_Passages, int]:
    """The passages of as many turns as the limits allow, and the number of those turns."""
    service, passages = visit.service, _Passages()
    place = size = unstored = 0
    while place < len(turns) and size < MOST_BYTES and len(passages.sources) < MOST_PASSAGES:
        some = turns[place : place + TURNS_AT_ONCE]
        stored = await service.threads.views_without_files([turn for _, turn in some], BYTES_AT_ONCE)
        views: list[Json | TurnView] = [*stored]
        for number in (number for number, json in enumerate(stored) if not json):
            if (unstored := unstored + 1) <= MOST_UNSTORED:
                with suppress(UnknownRun):  # its thread has just been deleted
                    views[number] = (await service.reading(some[number][1])).view
        await in_thread(partial(passages.add, some, views))
        await _check_wanted(visit)
        place, size = place + len(stored), size + sum(map(len, stored))
    return passages, place - max(unstored - MOST_UNSTORED, 0)


async def _check_wanted(visit: Visit) -> None:
    if await visit.request.is_disconnected():
        raise ClientDisconnect
