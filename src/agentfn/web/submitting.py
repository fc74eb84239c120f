"""Decides whether a client's request starts a turn, answers a paused one, or brings nothing new."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import BaseModel, StrictBool

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import ConfigError, ToolError
from agentfn.loop.handoffs import Transfer
from agentfn.memory.database import completed
from agentfn.memory.reference import replayed, store_of
from agentfn.messages.content import text_of
from agentfn.messages.history import REFUSED, MessageList, digest
from agentfn.messages.jsontext import to_text
from agentfn.messages.steps import PAUSE_STEPS, Queued, ToolFinished, ToolStarted
from agentfn.runs.answers import stored_answer
from agentfn.runs.stored_call import ClientTool
from agentfn.web.errors import Refused, bad_field
from agentfn.web.parts import OPEN, Opening, Part, TurnView, joined
from agentfn.web.service import Service
from agentfn.web.threads import Thread, TurnRow, steps_after

MAX_CLIENT_TOOLS = 128
NOT_ANSWERED = "they have sent a new message instead."

_OWN_ID = re.compile(r"([0-9a-f]{32})(-\d+[rt]?)?")
"""Matches the id of a message that the server has made, which begins with its run's id."""


class Verdict(BaseModel):
    approved: StrictBool
    reason: str | None = None


@dataclass
class Submission:
    """A client's request, in the form that all protocols share."""

    thread: Thread
    message_ids: Sequence[str]
    """The ids of the client's messages in order, up to the last user message."""
    read_message: Callable[[], Any]
    """Reads the last user message. It is called only if that message may start a turn."""
    ends_with_message: bool = True
    answers: Callable[[TurnView], dict[str, Any]] = lambda _: {}
    """Gives the client's answers to the calls that the given turn waits for."""
    tools: Sequence[ClientTool] = ()
    request_id: str = ""

    @cached_property
    def message(self) -> Any:
        return self.read_message()

    @property
    def fingerprint(self) -> str:
        """A digest that matches a resent request, but not an edit that reuses the request's id."""
        return self.request_id and digest(to_text([self.request_id, self.message]), 32)


async def submit(
    service: Service, given: Submission
) -> tuple[Literal["started", "answered", "known"], TurnRow, int]:
    """Act on a request. Gives its effect, the turn to read, and the event after which to read it."""
    # Count the steps first: if the count still holds when a turn is stored, so does all that is read later.
    steps, turns = await service.threads.steps_in(given.thread), await service.threads.turns(given.thread)
    view = (await service.views(turns[-1:]))[0] if turns else None
    answers = given.answers(view) if view else {}
    *earlier, last = given.message_ids or [""]
    own = _turn_with(turns, [last])
    if last and own is None:
        parent = found.number if (found := _turn_with(turns, earlier)) else len(turns)
        return "started", await _start(service, given, turns, view, parent, answers, steps), 0
    if view is None:
        raise bad_field("messages", "there is no user message")
    if answers:
        await service.answer(given.thread.user, turns[-1], answers)
        return "answered", turns[-1], view.seq
    if own is None or not given.ends_with_message:
        return "known", turns[-1], 0
    if given.request_id and own.request_id == given.fingerprint:
        return "known", own, 0
    if view.status == "running" and any(p.id == last and p.text == given.message for p in view.parts):
        return "known", turns[-1], 0
    if own.message_id != last:
        raise bad_field("messages", "a turn cannot start again from a message that has steered it")
    return "started", await _start(service, given, turns, view, own.parent, {}, steps), 0


async def _start(
    service: Service,
    given: Submission,
    turns: list[TurnRow],
    latest: TurnView | None,
    parent: int,
    answers: dict[str, Any],
    steps: int,
) -> TurnRow:
    thread, threads, runs = given.thread, service.threads, service.runs
    if latest and latest.status == "running":
        raise Refused(409, "a turn is running in this thread; wait for it, steer it or abort it")
    request, spec = await runs.prepare(given.message, thread.key, {"user": thread.user})
    _check_names(given.tools, spec)
    paused = latest if latest and latest.status == "paused" and parent == len(turns) else None
    is_left_paused = latest is not None and latest.status == "paused" and not paused
    if left := [turn for turn in turns[: None if is_left_paused else -1] if not turn.has_view]:
        await threads.check_room(thread.user)  # so that a request which is refused ends nothing
        for turn in left:
            await service.abort(turn, "the thread has gone on from another point")
        await service.views(left)  # storing the views frees their runs for pruning
        if not paused:
            steps = await threads.steps_in(thread)
    tools = [*given.tools]
    if paused:
        carried = [part for part in paused.parts if part.status in OPEN]
        answers = {name: _refusal(part) for name, part in paused.waiting.items()} | answers
        request = replace(request, answers={name: stored_answer(each) for name, each in answers.items()})
        needed = {part.name for part in carried} - {tool.name for tool in tools}
        earlier = await runs.log.request(paused.run_id)
        tools += [tool for tool in earlier.client_tools if tool.name in needed]
    else:
        carried = await _ended_later(service, turns, parent)
        if (wanted := steps_after(turns, parent, steps)) != steps:
            request = replace(request, history=await _history(service, thread, wanted))
    external = [name for name, tool in spec.toolkit.by_name.items() if tool.external]
    opening = Opening(carried, [*external, *(tool.name for tool in tools)])
    ids = os.urandom(16).hex(), given.message_ids[-1], given.fingerprint
    new = TurnRow(thread.key, len(turns) + 1, parent, *ids, steps)
    text = text_of(request.start.message["content"])
    request = replace(request, client_tools=tools)
    await runs.start(new.run_id, request, spec, lambda query: threads.add(query, thread, new, opening, text))
    return new


async def _history(service: Service, thread: Thread, steps_wanted: int) -> MessageList:
    steps = await completed(store_of(service.runs.log.reference).steps(thread.key, earlier=True))
    transcript = replayed(steps[:steps_wanted])
    # Calls that were answered together with the next message have had their effect, so their results stay.
    of_batch = (ToolStarted, ToolFinished, *PAUSE_STEPS)
    for step in takewhile(lambda step: transcript.batch and isinstance(step, of_batch), steps[steps_wanted:]):
        if not isinstance(step, Queued):
            transcript.apply(step)
    return transcript.history()


async def _ended_later(service: Service, turns: list[TurnRow], number: int) -> list[Part]:
    """The parts of turn `number` that the next turn has changed or added by answering its calls."""
    if not 0 < number < len(turns) or turns[number].parent != number:
        return []
    views = await service.views(turns[number - 1 : number + 1])
    own = {part.id: part for part in views[0].parts}
    return [part for part in joined(views)[0].parts if own.get(part.id) is not part]


def checked_tools(declared: dict[str, tuple[str, str, Any]]) -> list[ClientTool]:
    """Check a client's tools. `declared` maps each one's field to its name, description and schema."""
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
    error = ToolError(f"{REFUSED} The reason: {NOT_ANSWERED}")
    return NOT_ANSWERED if call.waits_for == "approval" else error


def _turn_with(turns: list[TurnRow], message_ids: Sequence[str]) -> TurnRow | None:
    """The turn that the last known one of these messages belongs to. An edit keeps its id."""
    by_message, by_run = {turn.message_id: turn for turn in turns}, {turn.run_id: turn for turn in turns}
    for message_id in reversed(message_ids):
        made = _OWN_ID.fullmatch(message_id)
        if turn := by_message.get(message_id) or (by_run.get(made[1]) if made else None):
            return turn
    return None


def _check_names(tools: Sequence[ClientTool], spec: ChatSpec) -> None:
    own = {*spec.toolkit.by_name, *(Transfer(target).name for target in spec.handoffs)}
    if taken := [tool.name for tool in tools if tool.name in own]:
        raise bad_field("tools", f"the agent has a tool of its own named {taken[0]}")
