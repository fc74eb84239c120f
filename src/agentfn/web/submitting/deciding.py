"""Decides whether a client's request starts a turn, answers a paused one, or brings nothing new."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from agentfn.errors import OverLimit
from agentfn.messages.history import ERROR_PREFIX, INTERRUPTED, digest
from agentfn.messages.jsontext import to_text
from agentfn.storage.runs.state import is_final
from agentfn.storage.threads import ThreadChanged, TurnRow
from agentfn.view.parts import Part, TurnView
from agentfn.view.updates import user_part
from agentfn.web.errors import Refused, bad_field
from agentfn.web.inline_files import joined_content
from agentfn.web.service import Reading, Service, is_id
from agentfn.web.submitting.starting import NewTurn, TurnRunning, start
from agentfn.web.submitting.submission import Content, Submission

NEWS_SECONDS = 60
"""How long a new message waits for turns that news has started, of which its client could not know."""
_OWN_ID = re.compile(r"([0-9a-f]{32})(-\d+[rtv]?)?")
"""Matches the id of a message that the server has made, which begins with its run's id."""


class Effect(NamedTuple):
    kind: Literal["started", "answered", "known"]
    turn: TurnRow
    after: int = 0
    """The number of the turn's last event that the client is known to have."""
    reading: Reading | None = None
    """Of a turn that has been started, so that the request need not read back what it has stored."""
    missed: Sequence[TurnRow] = ()
    """The turns that news has started before this one, and that the client does not have."""


async def submit(service: Service, given: Submission) -> Effect:
    deadline, waited_for = time.monotonic() + NEWS_SECONDS, ""
    while True:
        try:
            return await _submit(service, given)
        except (TurnRunning, ThreadChanged):
            latest = (await service.threads.look_up(given.thread, []))[1][-1:]
            if (
                not (latest and latest[0].is_news)
                or latest[0].run_id == waited_for
                or time.monotonic() > deadline
            ):
                raise
        with suppress(TimeoutError):
            ending = service.runs.until_ended(waited_for := latest[0].run_id, or_paused=True)
            await asyncio.wait_for(ending, deadline - time.monotonic())


async def _submit(service: Service, given: Submission) -> Effect:
    message_id, named = given.message_id, [each.id for _, each in given.asked if is_id(each.id)]
    runs = [made[1] for made in map(_OWN_ID.fullmatch, named) if made]
    _, turns, view = standing = await service.standing(given.thread, named + runs)
    answers, turn_with = given.answers(view) if view else {}, _finder(turns)
    own = turn_with(message_id)
    if not (message_id and (own is None or given.ends_with_message)):
        if view is None:
            raise bad_field("messages", "there is no user message")
        return await _answer(service, given, turns[-1], view, answers)
    ids, contents = given.new_messages(lambda name: turn_with(name) and not (own and own.holds(name)))
    if ran := await _turn_that_ran(service, given, contents, turns):
        return Effect("known", ran)
    if own and own.message_id != message_id:
        raise bad_field("messages", "a turn cannot start again from a message that has steered it")
    found = next(filter(None, (turn_with(message.id) for _, message in reversed(given.asked))), None)
    is_first = given.is_whole_history and sum(m.role == "user" for _, m in given.asked) == len(contents)
    edited = own or next((turn for turn in reversed(turns) if turn.holds(ids[0])), None)
    parent = edited.parent if edited else found.number if found else 0 if is_first else standing.length
    missed = [] if edited or parent == standing.length else await _news_after(service, given, parent)
    parent, digests = missed[-1].number if missed else parent, "".join(_digests(given, contents))
    new = NewTurn("/".join(ids), contents, digests, parent, {} if edited else answers)
    try:
        reading = await start(service, given, new, standing)
    except (Refused, OverLimit, ThreadChanged):  # a copy of this request may have got in first
        later = await service.threads.turns(given.thread, standing.length + 1)
        if ran := await _turn_that_ran(service, given, contents, later):
            return Effect("known", ran)
        raise
    return Effect("started", reading.turn, 0, reading, missed)


async def _news_after(service: Service, given: Submission, parent: int) -> list[TurnRow]:
    """A new message follows these turns even if its client lacks them, or the model would lose them."""
    chain, reached = list[TurnRow](), {parent}
    for turn in await service.threads.turns(given.thread, parent + 1):
        # News goes on from the turn before it, or from an earlier one if that has failed before it began.
        if turn.is_news and reached & {turn.parent, turn.number - 1}:
            chain = [*(each for each in chain if each.number <= turn.parent), turn]
            reached.add(turn.number)
    return chain


def _finder(turns: list[TurnRow]) -> Callable[[str], TurnRow | None]:
    """A function from a message's id to its turn. An edit keeps its id, so the latest counts."""
    by_message, by_run = {turn.message_id: turn for turn in turns}, {turn.run_id: turn for turn in turns}

    def turn_with(message_id: str) -> TurnRow | None:
        made = _OWN_ID.fullmatch(message_id)
        return by_message.get(message_id) or (by_run.get(made[1]) if made else None)

    return turn_with


def _digests(given: Submission, contents: list[Content]) -> tuple[str, str]:
    """Of the messages, and of the request if it has an id. The first is short, as hooks may hide the text."""
    of_request = given.request_id and digest(to_text([given.request_id, *contents]), 32)
    return digest(to_text(contents), 8), of_request


async def _turn_that_ran(
    service: Service, given: Submission, contents: list[Content], turns: list[TurnRow]
) -> TurnRow | None:
    """The turn to give in place of a new one, if the request may have been sent again."""
    if (own := _finder(turns)(message_id := given.message_id)) is None:
        return None
    of_message, of_request = _digests(given, contents)
    for turn in turns:
        if of_request and turn.message_id == message_id and turn.request_id.endswith(of_request):
            return turn
    (view,) = await service.views([own])
    # A client that has loaded the thread sends the message as it is shown, after the hooks.
    as_shown = user_part(message_id, joined_content([getattr(each, "content", each) for each in contents]))
    if not (as_shown in view.parts or (own.message_id == message_id and own.request_id[:8] == of_message)):
        return None
    if given.runs_again is None and turns[-1].is_news:
        news = await _news_after(service, given, own.number)
        if news and news[-1].number >= turns[-1].number:  # the client may have come for it
            return news[-1]
    # AG-UI cannot ask for a new reply, so a new `runId` stands for that, unless it would repeat a tool.
    is_harmless = own.message_id == message_id and not any(part.kind == "tool" for part in view.parts)
    runs_again = is_harmless if given.runs_again is None else given.runs_again
    return None if runs_again and view.status != "running" else own


async def _answer(
    service: Service, given: Submission, turn: TurnRow, view: TurnView, answers: dict[str, Any]
) -> Effect:
    if not answers:
        return Effect("known", turn)
    if not (taken := await service.answer(given.thread.user, turn, view, answers)):
        await _check_agreement(service, turn, answers)
    after = min(view.pause_of(view.asked[name]) for name in answers)
    return Effect("answered" if len(taken) == len(answers) else "known", turn, after)


async def _check_agreement(service: Service, turn: TurnRow, answers: dict[str, Any]) -> None:
    """Refuse a verdict that has come too late, unless the one that counted says the same."""
    log, stored = service.runs.log, {}
    if not turn.has_view:  # a verdict stays in the run's row until its events show the effect
        stored = (await log.request(turn.run_id)).answers | (await log.state(turn.run_id)).verdicts
    for name, call in (await service.reading(turn)).view.asked.items():
        if name in answers and call.pending and call.pending.kind == "approval":
            is_approved = stored[name] is True if is_final(stored.get(name)) else _has_run(call)
            if is_approved != (answers[name] is True):
                decision = "approved" if is_approved else "refused or stopped"
                raise Refused(409, f"the call of {call.name} has already been {decision}")


def _has_run(call: Part) -> bool:
    if call.status == "stopped":
        return ERROR_PREFIX + call.shown_error(with_details=True) == INTERRUPTED
    return call.status not in ("waiting", "refused")
