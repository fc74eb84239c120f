"""Starts a thread's next turn: its message, its history, and what it takes over from a paused turn."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import refused
from agentfn.loop.tool_calls.asking import UnfitAnswer, answer_to
from agentfn.messages.jsontext import encode
from agentfn.messages.news import without_news_tag
from agentfn.runs.clients.couriers import news_call
from agentfn.runs.served import typed_content
from agentfn.runs.stored.stored_call import StoredCall, read_answer, redacted_answer, stored_answer
from agentfn.storage.query import Query
from agentfn.storage.threads import Thread, ThreadChanged, TurnRow
from agentfn.storage.users import news
from agentfn.view.parts import OPEN, Opening, Part, TurnView, joined
from agentfn.web.errors import Refused
from agentfn.web.inline_files import file_at, joined_content
from agentfn.web.service import Reading, RunReading, Service, Standing
from agentfn.web.submitting.submission import Content, Submission, check_names, left_out
from agentfn.web.titles import title_from

MAX_CLIENT_BYTES = 2**20
"""The most that a request may bring for `setup`, since each turn stores it."""
NOT_ANSWERED = "they have sent a new message instead."


class TurnRunning(Refused):
    def __init__(self) -> None:
        super().__init__(409, "a turn is running in this thread; wait for it, steer it or abort it")


class NewTurn(NamedTuple):
    message_ids: str
    contents: list[Content]
    digests: str
    parent: int
    answers: dict[str, Any]


class _Base(NamedTuple):
    parent: int
    from_step: int | None = None
    """How many of the key's steps make up the turn's history, unless all do."""
    unheard: Sequence[Part] = ()
    """The user's messages that the thread shows before the turn, and that this history lacks."""
    carried: Sequence[Part] = ()
    """The parts of the parent that a turn on another branch has ended."""


async def start(service: Service, given: Submission, new: NewTurn, standing: Standing) -> Reading:
    thread, threads, runs = given.thread, service.threads, service.runs
    steps, turns, latest = standing
    if latest and latest.status == "running":
        raise TurnRunning
    request, spec = await _request(service, given, new.contents)
    goes_on = new.parent == standing.length and not service.arguments  # a function's call stands alone
    paused = latest if latest and latest.status == "paused" and goes_on else None
    is_left_paused = latest is not None and latest.status == "paused" and not paused
    if left := [turn for turn in turns[: None if is_left_paused else -1] if not turn.has_view]:
        await threads.check_room(thread.user)  # so that a request which is refused ends nothing
        for turn in left:
            await service.abort(turn, "the thread has gone on from another point")
        await service.views(left)  # storing the views frees their runs for pruning
        if not paused:
            steps = (await threads.look_up(thread, []))[0]
    base = (
        _Base(new.parent) if service.arguments else await _base_after(service, thread, standing, new.parent)
    )
    parent, request.from_step, unheard, carried = base
    _put_before(request, unheard)
    if paused:
        carried = [part for part in paused.parts if part.status in OPEN]
        answers = {name: _answer_for(part, new.answers, spec) for name, part in paused.waiting.items()}
        request.answers = {name: stored_answer(each) for name, each in answers.items()}
        needed = {part.name for part in carried} - {tool.name for tool in given.tools}
        earlier = await runs.log.request(paused.run_id)
        request.client_tools += [tool for tool in earlier.client_tools if tool.name in needed]
    opening = _opening(request, spec, carried)
    ids = os.urandom(16).hex(), new.message_ids, new.digests
    row = TurnRow(thread.key, standing.length + 1, parent, *ids, steps, given.may_be_cut_off)
    add = partial(threads.add, thread, row, opening, title_from(typed_content(request)))
    state = await runs.start(row.run_id, request, spec, add)
    return RunReading(service, row, request, opening, state)


async def start_from_news(service: Service, waiting: news.Waiting) -> None:
    """Unlike a user's message, news refuses no call that waits, and so starts no turn in a paused thread."""
    thread = Thread.with_key(waiting.key)
    steps, _, latest = standing = await service.standing(thread, [])
    if latest is None or latest.status in ("running", "paused"):
        raise ThreadChanged
    request, spec = await news_call(service.runs.served, service.runs.log, waiting)
    parent, request.from_step, unheard, carried = await _base_after(
        service, thread, standing, standing.length
    )
    _put_before(request, unheard)
    request.in_thread, run_id = True, os.urandom(16).hex()
    # It counts as cut off, so that an AI SDK client which resumes gets it.
    row = TurnRow(thread.key, standing.length + 1, parent, run_id, f"{run_id}-0", "", steps, is_cut_off=True)

    def admit(query: Query) -> None:
        service.threads.add(thread, row, _opening(request, spec, carried), "", query)
        news.claim(waiting, query)

    await service.runs.driver.connect()
    await service.runs.start(run_id, request, spec, admit)


def _put_before(request: StoredCall, unheard: Sequence[Part]) -> None:
    if unheard:
        message, earlier = request.start.message, joined_content([*map(_pieces_of, unheard)])
        message["content"] = joined_content(
            [without_news_tag({"content": earlier})["content"], message["content"]]
        )


def _opening(request: StoredCall, spec: ChatSpec, carried: Sequence[Part]) -> Opening:
    external = [name for name, tool in spec.toolkit.by_name.items() if tool.external]
    return Opening([*carried], [*external, *(tool.name for tool in request.client_tools)])


async def _request(
    service: Service, given: Submission, contents: list[Content]
) -> tuple[StoredCall, ChatSpec]:
    """The hooks get each message as it was typed, so that what they leave of it can be shown."""
    runs = service.runs
    client_data = given.client_data if runs.reads_client_data else {}
    if client_data and len(encode(client_data)) > MAX_CLIENT_BYTES:
        raise Refused(413, f"{', '.join(client_data):.200} may take {MAX_CLIENT_BYTES:,} bytes in all")
    call = await runs.set_up(given.thread.key, given.thread.user, client_data)
    if service.arguments:  # its model gets nothing but the arguments, which are in the last message
        typed = contents[-1] if isinstance(contents[-1], str) else contents[-1].content
        return await call.function_request(service.arguments.of(typed), typed)
    earlier = []
    for content in contents[:-1]:
        try:
            earlier.append((await call.screened(content))["content"])
        except HTTPException as error:
            if error.status_code >= 500:
                raise
            earlier.append(left_out(error))
    message = await call.screened(contents[-1])
    request, spec = call.request(joined_content([*earlier, message["content"]]))
    whole = [request.start.message["content"]]
    if given.context:
        whole.append((await call.screened(given.context))["content"])
    start = replace(request.start, message={**message, "content": joined_content(whole)})
    check_names(given.tools, spec)
    return replace(request, start=start, client_tools=[*given.tools]), spec


async def _base_after(service: Service, thread: Thread, standing: Standing, parent: int) -> _Base:
    """A turn may end before its message is in the history, and the thread must still agree with the model.

    So a stopped turn passes its messages on. A failed one leaves the branch, as they may be why it failed.
    """
    if parent == standing.length and (standing.view is None or _has_surely_begun(standing.view)):
        return _Base(parent)
    if len(turns := await service.threads.turns(thread)) != standing.length:
        raise ThreadChanged
    steps_after = [*(turn.steps_before for turn in turns), standing.steps]
    number, unbegun = parent, list[TurnView]()
    while number:
        (view,) = await service.views([turn := turns[number - 1]])
        if _has_surely_begun(view) or await service.threads.has_message(turn, steps_after[number]):
            break
        number, unbegun = turn.parent, [view, *unbegun]
    if unbegun and unbegun[-1].status == "failed":
        parent, unbegun = number, []
    unheard = [part for view in unbegun for part in view.parts if part.kind == "user" and not part.pane]
    is_answered = 0 < parent < len(turns) and turns[parent].parent == parent
    carried = _ended_later(await service.views(turns[parent - 1 : parent + 1])) if is_answered else []
    return _Base(parent, steps_after[number] if number < len(turns) else None, unheard, carried)


def _has_surely_begun(view: TurnView) -> bool:
    return view.status in ("completed", "paused") or any(p.kind == "step" and not p.pane for p in view.parts)


def _ended_later(views: list[TurnView]) -> list[Part]:
    """The parts of a turn that the next one has changed or added by answering its calls."""
    own = {part.id: part for part in views[0].parts}
    return [part for part in joined(views)[0].parts if own.get(part.id) is not part]


def _pieces_of(message: Part) -> list[Any]:
    pieces: list[Any] = [message.text]
    for file in message.files:
        try:
            pieces.append(file_at(file.url, file.name, "file"))
        except Refused as error:  # a hook has added it, by its URL
            pieces.append(left_out(error))
    return pieces


def _answer_for(call: Part, answers: dict[str, Any], spec: ChatSpec) -> Any:
    """The client's own, or else a refusal. An unfit one must not hold up every later message."""
    with suppress(UnfitAnswer):
        if call.pending and call.pending.id in answers:
            if call.pending.form:
                stored = redacted_answer(stored_answer(answers[call.pending.id]), spec.redactor)
                answer_to(call.pending.form, read_answer(stored))
            return answers[call.pending.id]
    return NOT_ANSWERED if call.waits_for == "approval" else refused(NOT_ANSWERED)
