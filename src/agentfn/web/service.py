"""One agent's threads, as the routes of all protocols read, answer, stop and delete them."""

import asyncio
import copy
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.json import decode

from agentfn.agents.function_runs import FunctionAsChat
from agentfn.errors import ConfigError, KeyBusyError, error_from_data
from agentfn.loop.tool_calls.asking import UnfitAnswer
from agentfn.memory.deleting import delete_conversation
from agentfn.runs.clients.client import RunClient
from agentfn.runs.clients.following import news
from agentfn.runs.served import ServedRuns, roles_needed, typed_content
from agentfn.runs.stored.reader import Reader
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.keys import MAX_KEY_LENGTH
from agentfn.storage.runs.state import State
from agentfn.storage.threads import Json, Thread, Threads, TurnRow
from agentfn.user_code import in_thread
from agentfn.view.folding import Folder
from agentfn.view.parts import Change, Opening, Part, TurnView, joined
from agentfn.view.updates import user_part
from agentfn.web.errors import Refused, bad_field, not_found
from agentfn.web.function_arguments import FunctionArguments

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
        self.arguments = _arguments_of(self.runs)
        """None for a chat agent."""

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

    async def reading(self, turn: TurnRow, until: int | None = None) -> "Reading":
        """Start a reading whose view includes the events up to `until`, or all so far."""
        threads, log = self.threads, self.runs.log
        if until is None and turn.has_view and (stored := (await threads.views([turn])).get(turn.run_id)):
            return Reading(turn, decode(stored, type=TurnView))  # its run may be pruned
        call, opening = await log.request(turn.run_id), decode(await threads.opening(turn), type=Opening)
        reading = RunReading(self, turn, call, opening, await log.state(turn.run_id))
        await reading.skip_to(until)
        return reading

    async def answer(self, user: str, turn: TurnRow, view: TurnView, answers: dict[str, Any]) -> list[str]:
        """Gives the ids of the answers that count. A call carried from the last turn already has its own."""
        new = {n: answers[n] for n, call in view.waiting.items() if n in answers and view.pause_of(call)}
        if not new:
            return []
        try:
            return await self.runs.answer(turn.run_id, new, lambda q: self.threads.wake(q, user, turn))
        except UnfitAnswer as error:
            raise Refused(422, str(error)) from None

    async def abort(self, turn: TurnRow, reason: str = "") -> None:
        """Abort a turn and wait for its run to end, so that the thread can take a new message at once."""
        if turn.has_view:
            return
        await self.runs.client.abort(turn.run_id, reason)
        try:
            await asyncio.wait_for(self.runs.until_ended(turn.run_id), ABORT_SECONDS)
        except TimeoutError:
            raise Refused(504, _NOT_ENDED.format(ABORT_SECONDS)) from None

    async def delete(self, thread: Thread) -> None:
        def delete() -> bool:
            with self.runs.log.store.database.deleting():
                return delete_conversation(self.runs.log.store, thread.key, abort_reason=_DELETED)

        await self.turns(thread)
        deadline = time.monotonic() + ABORT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KeyBusyError):
                await in_thread(delete)
                return
            await asyncio.sleep(0.05)
        raise Refused(504, _NOT_ENDED.format(ABORT_SECONDS))


@dataclass
class Reading:
    """One client's reading of a turn. This one has a stored view, to which nothing is added."""

    turn: TurnRow
    view: TurnView
    messages_sent: int = 0
    """How many steering messages the run has been sent, as far as `follow` has come."""

    async def follow(self) -> AsyncGenerator[Iterator[Change], None]:
        """The further changes up to the run's end or its pause, in batches."""
        yield iter(())


class RunReading(Reading):
    """It reads a run from the store, so a slow client holds up nobody."""

    def __init__(
        self, service: Service, turn: TurnRow, call: StoredCall, opening: Opening, run: State
    ) -> None:
        first = Part(id=turn.message_id, kind="note", name="news", text=call.note)
        first = first if turn.is_news else user_part(turn.message_id, typed_content(call))
        times = service.with_details, call.arrival
        self._folder = Folder(turn.run_id, first, call.start.message, opening, *times)
        super().__init__(turn, self._folder.view)
        self._runs, self._threads, self._state = service.runs, service.threads, run
        self._reader = Reader(self._runs.log, run, brief=True)
        self._is_stored, self._awaits_more = turn.has_view, True

    async def skip_to(self, until: int | None) -> None:
        state = self._state
        self._awaits_more = state.is_running or until is not None
        last = state.last_seq if until is None else min(until, state.last_seq)
        while self._reader.seq < last:
            for _ in self._folder.fold(await self._reader.more(last)):
                pass
        if state.is_running:  # also between an answer and the first event that follows it
            self.view.status = "running"
        elif state.finished and last == state.last_seq:
            await self._store()

    async def follow(self) -> AsyncGenerator[Iterator[Change], None]:
        reader, seq = self._reader, self.view.seq
        state = self._state if self._state.is_running else await self._runs.log.state(self.turn.run_id)
        with self._runs.log.watch.watching(state) as watcher:
            while True:
                if state.messages_sent != self.messages_sent:
                    self.messages_sent = state.messages_sent
                    yield iter(())
                while reader.seq < state.last_seq:
                    yield self._folder.fold(await reader.more(state.last_seq, watcher))
                if not state.is_running:
                    break
                state = await news(watcher, self._runs.driver, state)
        if state.finished:
            await self._store()
        elif state.error and self._awaits_more and self.view.seq == seq:  # its setup failed after an answer
            raise error_from_data(state.error)

    async def _store(self) -> None:
        if not self._is_stored:
            self._is_stored = True
            await self._threads.store_view(self.turn, self.view)


def is_id(given: str) -> bool:
    fits_in_path = given.isprintable() and "/" not in given and given.strip(".") != ""
    return fits_in_path and len(given) <= MAX_ID_LENGTH


def checked_id(given: str, field: str) -> str:
    if not is_id(given):
        raise bad_field(field, f"an id is 1 to {MAX_ID_LENGTH} printable characters, without a slash")
    return given


def _arguments_of(runs: ServedRuns) -> FunctionArguments | None:
    if not isinstance(function := runs.served.agent, FunctionAsChat):
        _check_signature(runs)
        return None
    if roles_needed(runs.spec):
        raise ConfigError(
            f"{runs.spec.name} has a tool with approved_by, but a typed function has no conversation that "
            "the decision can reach. Use an @llm_chat agent with output_type."
        )
    return FunctionArguments(function)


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
