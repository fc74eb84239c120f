"""What the routes of all protocols do with one agent's threads."""

import asyncio
import copy
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from agentfn.decorators.chat_spec import ChatSpec
from agentfn.errors import ConfigError, ToolError
from agentfn.loop.handoffs import Transfer
from agentfn.loop.hooks import having
from agentfn.memory.database import outcome
from agentfn.memory.reference import replayed, store_of
from agentfn.memory.store import MAX_KEY_LENGTH
from agentfn.messages.content import text_of
from agentfn.messages.history import REFUSED, MessageList
from agentfn.runs.client import RunClient
from agentfn.runs.request import ClientTool
from agentfn.runs.served import ServedRuns
from agentfn.tools.tool import is_external
from agentfn.web.errors import Refused, bad_field, busy, not_found
from agentfn.web.parts import OPEN, Opening, Part, TurnView, joined
from agentfn.web.reading import Reading, views_of
from agentfn.web.threads import Thread, Threads, TurnRow, branch_of, steps_after

MAX_ID_LENGTH = 128
MAX_CLIENT_TOOLS = 128
TITLE_LENGTH = 80
ABORT_SECONDS = 10
"""How long an abort is waited for."""
NOT_ANSWERED = "they have sent a new message instead."

_STEERING_ID = re.compile(r"([0-9a-f]{32})-\d+")


@dataclass
class Submission:
    """All that is taken from a client's request."""

    thread: Thread
    user_messages: Sequence[str]
    """Their ids, in order."""
    message: Callable[[], Any]
    """Gives the last of them. It is not read unless it starts a turn."""
    ends_with_message: bool = True
    answers: Callable[[TurnView], dict[str, Any]] = lambda _: {}
    """Gives the client's answers to the calls for which that turn waits."""
    tools: Sequence[ClientTool] = ()
    request_id: str = ""


class Service:
    def __init__(self, client: RunClient[Any], max_runs: int, with_details: bool) -> None:
        self.name, self.with_details = client.__name__, with_details
        self.runs = ServedRuns(client)
        self.threads = Threads(self.runs.log, max_runs)
        _check_signature(self.runs)

    def thread(self, user: str, thread_id: str, field: str) -> Thread:
        thread = Thread(self.name, user, checked_id(thread_id, field))
        if len(thread.key) > MAX_KEY_LENGTH:
            raise bad_field(
                field, f"with the user's id, it is too long for a key of {MAX_KEY_LENGTH} characters"
            )
        return thread

    async def turns(self, thread: Thread) -> list[TurnRow]:
        if not (turns := await self.threads.turns(thread)):
            raise not_found("thread")
        return turns

    async def views(self, turns: list[TurnRow]) -> list[TurnView]:
        return await views_of(self.runs, self.threads, turns)

    async def shown(self, turns: list[TurnRow], latest: TurnView | None = None) -> list[TurnView]:
        """The branch that ends in the last of these turns, whose view may be given."""
        branch = branch_of(turns)
        if latest is None:
            return joined(await self.views(branch))
        return joined([*await self.views(branch[:-1]), copy.copy(latest)])

    async def reading(self, turn: TurnRow, until: int | None = None) -> Reading:
        return await Reading.open(self.runs, self.threads, turn, until)

    async def submit(self, given: Submission) -> tuple[Literal["started", "answered", "known"], TurnRow, int]:
        """It gives what has come of the request, the turn to read, and the last event before that."""
        turns = await self.threads.turns(given.thread)
        view = (await self.views(turns[-1:]))[0] if turns else None
        answers = given.answers(view) if view else {}
        *earlier, last = given.user_messages or [""]
        own = _turn_with(turns, [last])
        if last and own is None:
            parent = _turn_with(turns, earlier)
            follows = parent.number if parent else len(turns)
            return "started", await self._start(given, turns, view, follows, answers), 0
        if view is None:
            raise bad_field("messages", "there is no user message")
        if answers:
            await self.answer(given.thread.user, turns[-1], answers)
            return "answered", turns[-1], view.seq
        if own is None or not given.ends_with_message or (own.request_id or None) == given.request_id:
            return "known", turns[-1], 0
        if view.status == "running" and any(p.id == last and p.text == given.message() for p in view.parts):
            return "known", turns[-1], 0
        if own.message_id != last:
            raise bad_field("messages", "a turn cannot start again from a message that has steered it")
        return "started", await self._start(given, turns, view, own.parent, {}), 0

    async def _start(
        self,
        given: Submission,
        turns: list[TurnRow],
        view: TurnView | None,
        parent: int,
        answers: dict[str, Any],
    ) -> TurnRow:
        thread, tools, run_data = given.thread, [*given.tools], {"user": given.thread.user}
        if view and view.status == "running":
            raise busy()
        spec = await self.runs.spec_for(given.message(), thread.key, run_data)
        _check_names(given.tools, spec)
        opening = Opening(is_reviewed=bool(having("review", spec.hooks)))
        opening.external_tools = [name for name, tool in spec.toolkit.by_name.items() if is_external(tool)]
        opening.external_tools += [tool.name for tool in tools]
        goes_on = view is not None and view.status == "paused" and parent == len(turns)
        if view and goes_on:
            opening.carried = [part for part in view.parts if part.status in OPEN]
            answers = {name: _refusal(part) for name, part in view.waiting.items()} | answers
            needed = {part.name for part in opening.carried} - {tool.name for tool in tools}
            tools += [t for t in (await self.runs.log.request(view.run_id)).client_tools if t.name in needed]
        for turn in (turn for turn in turns[: -1 if goes_on else None] if not turn.has_view):
            await self.abort(turn, "the thread has gone on from another point")
            await self.views([turn])  # which frees its run for pruning
        steps = await self.threads.steps_in(thread)
        history = None if goes_on else await self._history(thread, steps_after(turns, parent, steps), steps)
        ids = os.urandom(16).hex(), given.user_messages[-1], given.request_id
        turn = TurnRow(thread.key, len(turns) + 1, parent, *ids, steps)
        await self.runs.start(
            turn.run_id,
            spec,
            run_data,
            history,
            answers if goes_on else {},
            tools,
            admit=lambda query: self.threads.add(query, thread, turn, opening),
        )
        if not parent:  # from the stored message, because that has been through the hooks
            text = text_of((await self.runs.log.request(turn.run_id)).start.message["content"])
            await self.threads.set_title(
                thread, " ".join(text[:1000].replace("\0", "").split())[:TITLE_LENGTH]
            )
        return turn

    async def _history(self, thread: Thread, steps_wanted: int, steps_now: int) -> MessageList | None:
        """None if the memory key's own history is the right one."""
        if steps_wanted == steps_now:
            return None
        steps = await outcome(store_of(self.runs.log.reference).steps(thread.key, earlier=True))
        return replayed(steps[:steps_wanted]).history()

    async def answer(self, user: str, turn: TurnRow, answers: dict[str, Any]) -> None:
        await self.runs.answer(
            turn.run_id, answers, lambda query: self.threads.admit(query, user, turn.run_id)
        )

    async def abort(self, turn: TurnRow, reason: str = "") -> None:
        """It waits for the run to end, so that the thread can take a new message at once."""
        if turn.has_view:
            return
        await self.runs.client.abort(turn.run_id, reason)
        with suppress(TimeoutError):
            async with asyncio.timeout(ABORT_SECONDS):
                state = await self.runs.log.state(turn.run_id)
                while not state.finished:
                    state = await self.runs.news(turn.run_id, state)
            return
        raise Refused(504, f"the turn is told to stop, but has not ended within {ABORT_SECONDS} seconds")

    async def delete(self, thread: Thread) -> None:
        turns = await self.turns(thread)
        for turn in turns:
            await self.abort(turn, "the thread has been deleted")
        # The memory goes first, so that a failure leaves a thread that can be deleted again.
        await asyncio.to_thread(self.runs.log.reference.delete, thread.key)
        await self.threads.delete(thread, turns[-1])
        await asyncio.to_thread(store_of(self.runs.log.reference).database.scrub)


def checked_id(given: str, field: str) -> str:
    if not (
        0 < len(given) <= MAX_ID_LENGTH and given.isprintable() and "/" not in given and given.strip(".")
    ):
        raise bad_field(field, f"an id is 1 to {MAX_ID_LENGTH} printable characters, without a slash")
    return given


def checked_tools(declared: dict[str, tuple[str, str, Any]]) -> list[ClientTool]:
    """From the name, the description and the schema of each, by its place in the request."""
    if len(declared) > MAX_CLIENT_TOOLS:
        raise bad_field("tools", f"a client has at most {MAX_CLIENT_TOOLS} tools")
    tools: dict[str, ClientTool] = {}
    for field, (name, description, parameters) in declared.items():
        if not isinstance(parameters, dict | None):
            raise bad_field(f"{field}.parameters", "it must be a JSON schema")
        if name in tools:
            raise bad_field(f"{field}.name", "two tools have this name")
        tools[name] = ClientTool(name, description, parameters)
        try:
            _ = tools[name].as_tool().definition
        except ConfigError as error:
            raise bad_field(field, str(error).partition(" Set one with")[0][:300]) from None
    return [*tools.values()]


def verdict_of(approved: bool, reason: str | None) -> bool | str:
    return approved or reason or False


def _refusal(call: Part) -> Any:
    return (
        NOT_ANSWERED if call.waits_for == "approval" else ToolError(f"{REFUSED} The reason: {NOT_ANSWERED}")
    )


def _turn_with(turns: list[TurnRow], message_ids: Sequence[str]) -> TurnRow | None:
    """The turn that the last known one of these messages has started or steered. An edit keeps its id."""
    by_message, by_run = {turn.message_id: turn for turn in turns}, {turn.run_id: turn for turn in turns}
    for message_id in reversed(message_ids):
        steering = _STEERING_ID.fullmatch(message_id)
        if turn := by_message.get(message_id) or (by_run.get(steering[1]) if steering else None):
            return turn
    return None


def _check_names(tools: Sequence[ClientTool], spec: ChatSpec) -> None:
    own = {*spec.toolkit.by_name, *(Transfer(target).name for target in spec.handoffs)}
    if taken := [tool.name for tool in tools if tool.name in own]:
        raise bad_field("tools", f"the agent has a tool of its own named {taken[0]}")


def _check_signature(runs: ServedRuns) -> None:
    spec, names = runs.spec, [*runs.spec.parameters[:1], *filter(None, [runs.spec.history_parameter])]
    try:
        runs.signature.bind(**dict.fromkeys(names))
    except TypeError:
        pass
    else:
        if spec.parameters:
            return
    raise ConfigError(
        f"{spec.name} cannot be served: its first parameter gets the user's message, and any other but the "
        "history needs a default. Pass the rest through setup, as deps or template_params."
    )
