"""One agent's threads, as the routes of all protocols read, answer, stop and delete them."""

import asyncio
import copy
import time
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.json import decode

from agentfn.errors import ConfigError, KeyBusyError
from agentfn.memory.reference import delete_conversation
from agentfn.runs.clients.client import RunClient
from agentfn.runs.served import ServedRuns
from agentfn.storage.keys import MAX_KEY_LENGTH
from agentfn.storage.threads import Json, Thread, Threads, TurnRow
from agentfn.user_code import in_thread
from agentfn.view.parts import TurnView, joined
from agentfn.web.errors import Refused, bad_field, not_found
from agentfn.web.reading import Reading

MAX_ID_LENGTH = 128
ABORT_SECONDS = 10
"""How long a request waits for an aborted run to end."""
_NOT_ENDED = "the turn is told to stop, but has not ended within {} seconds"
_DELETED = "the thread has been deleted"


class Standing(NamedTuple):
    """What one request needs to know of a thread, however long that is."""

    steps: int
    turns: list[TurnRow]
    """Not all, but those that the request names, those without a view, and the latest."""
    view: TurnView | None
    """That of the latest turn."""

    @property
    def length(self) -> int:
        return self.turns[-1].number if self.turns else 0


class Service:
    def __init__(self, client: RunClient[Any], max_runs: int, with_details: bool) -> None:
        self.name, self.with_details = client.__name__, with_details
        self.runs = ServedRuns(client)
        self.threads = Threads(self.runs.log, max_runs)
        _check_signature(self.runs)

    def thread(self, user: str, thread_id: str, field: str) -> Thread:
        thread = Thread(self.name, user, checked_id(thread_id, field))
        if len(thread.key) > MAX_KEY_LENGTH:
            problem = f"with the user's id, it is too long for a key of {MAX_KEY_LENGTH} characters"
            raise bad_field(field, problem)
        return thread

    async def turns(self, thread: Thread) -> list[TurnRow]:
        if not (turns := await self.threads.turns(thread)):
            raise not_found("thread")
        return turns

    async def standing(self, thread: Thread, ids: list[str]) -> Standing:
        steps, turns, stored = await self.threads.look_up(thread, ids)
        return Standing(steps, turns, await self._view(turns[-1], stored) if turns else None)

    async def views(self, turns: list[TurnRow]) -> list[TurnView]:
        stored = await self.threads.views(turns) if turns else {}
        return [await self._view(turn, stored) for turn in turns]

    async def _view(self, turn: TurnRow, stored: dict[str, Json]) -> TurnView:
        json = stored.get(turn.run_id)
        return decode(json, type=TurnView) if json else (await self.reading(turn)).view

    async def shown(self, turns: list[TurnRow], latest: TurnView | None = None) -> list[TurnView]:
        """The views of the branch that ends in the last turn. `latest` is that turn's view, if known."""
        branch = turns[-1:]
        while branch[-1].parent:
            branch.append(turns[branch[-1].parent - 1])
        if latest is None:
            return joined(await self.views(branch[::-1]))
        return joined([*await self.views(branch[:0:-1]), copy.copy(latest)])

    async def reading(self, turn: TurnRow, until: int | None = None) -> Reading:
        return await Reading.open(self.runs, self.threads, turn, until)

    async def answer(self, user: str, turn: TurnRow, view: TurnView, answers: dict[str, Any]) -> list[str]:
        """Gives the ids of the answers that count. A call carried from the last turn already has its own."""
        new = {n: answers[n] for n, call in view.waiting.items() if n in answers and view.pause_of(call)}
        if not new:
            return []
        return await self.runs.answer(turn.run_id, new, lambda query: self.threads.wake(query, user, turn))

    async def abort(self, turn: TurnRow, reason: str = "") -> None:
        """Abort a turn and wait for its run to end, so that the thread can take a new message at once."""
        if turn.has_view:
            return
        await self.runs.client.abort(turn.run_id, reason)
        with suppress(TimeoutError):
            async with asyncio.timeout(ABORT_SECONDS):
                await self.runs.until_ended(turn.run_id)
            return
        raise Refused(504, _NOT_ENDED.format(ABORT_SECONDS))

    async def delete(self, thread: Thread) -> None:
        def delete() -> bool:
            with self.runs.log.store.database.deleting():
                return delete_conversation(self.runs.log.reference, thread.key, abort_reason=_DELETED)

        await self.turns(thread)
        deadline = time.monotonic() + ABORT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KeyBusyError):
                await in_thread(delete)
                return
            await asyncio.sleep(0.05)
        raise Refused(504, _NOT_ENDED.format(ABORT_SECONDS))


def is_id(given: str) -> bool:
    fits_in_path = given.isprintable() and "/" not in given and given.strip(".") != ""
    return fits_in_path and len(given) <= MAX_ID_LENGTH


def checked_id(given: str, field: str) -> str:
    if not is_id(given):
        raise bad_field(field, f"an id is 1 to {MAX_ID_LENGTH} printable characters, without a slash")
    return given


def _check_signature(runs: ServedRuns) -> None:
    spec, names = runs.spec, [*runs.spec.parameters[:1], *filter(None, [runs.spec.history_parameter])]
    with suppress(TypeError):
        if spec.parameters:
            runs.signature.bind(**dict.fromkeys(names))
            return
    raise ConfigError(
        f"{spec.name} cannot be served: its first parameter gets the user's message, and any other but the "
        "history needs a default. Pass the rest through setup, as deps or template_params."
    )
