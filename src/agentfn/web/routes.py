"""The routes for threads and runs, which belong to no protocol. The page uses only these."""

import math
import os
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct, to_builtins
from starlette.responses import Response

from agentfn.errors import ToolError
from agentfn.messages.content import text_of
from agentfn.messages.history import digest
from agentfn.messages.jsontext import to_text
from agentfn.runs.stored.reader import Reader
from agentfn.storage.runs.state import UnknownRun
from agentfn.storage.threads import THREADS_AT_ONCE, TurnRow
from agentfn.view.parts import Added, Change, Changed, Emitted, Grew, Removed, TurnView, as_data
from agentfn.web.errors import bad_field, not_found, validated
from agentfn.web.http import STREAM_FAILED, EventStream, Visit, frames, json_response
from agentfn.web.inline_files import file_at, message_of
from agentfn.web.protocols import ag_ui, ai_sdk
from agentfn.web.protocols.values import Pace
from agentfn.web.service import checked_id
from agentfn.web.submitting.deciding import submit
from agentfn.web.submitting.submission import MAX_PARTS, ClientMessage, Content, Submission, Verdict

MAX_LINE_LENGTH = 10_000
"""For an answer to a cell's `input()`."""
_MESSAGES_OF = {"ag-ui": ag_ui.messages_of, "ai-sdk": ai_sdk.messages_of}


class _File(Struct, forbid_unknown_fields=True):
    url: str
    name: str | None = None


class _Message(Struct, forbid_unknown_fields=True):
    text: str = ""
    files: Annotated[list[_File], Meta(max_length=MAX_PARTS)] = []
    request_id: str | None = None

    def content(self) -> Content:
        files = [file_at(file.url, file.name, f"files[{n}].url") for n, file in enumerate(self.files)]
        return message_of([self.text, *files], "text")


class _Start(_Message, kw_only=True):
    thread: str
    message_id: str | None = None
    after: str | None = None


class _First(ClientMessage):
    body: _Start

    def count_parts(self) -> int:
        return len(self.body.files)

    def read(self, field: str) -> Content:
        return self.body.content()


class _Answers(Struct, forbid_unknown_fields=True):
    answers: dict[str, Any]


class _Result(Struct, forbid_unknown_fields=True):
    result: Any = None
    error: str | None = None


class _Line(Struct, forbid_unknown_fields=True):
    line: Annotated[str, Meta(max_length=MAX_LINE_LENGTH)] | None


async def list_threads(visit: Visit) -> Response:
    try:
        before = float(visit.request.query_params.get("before", "inf"))
    except ValueError:
        before = math.nan
    if math.isnan(before):
        raise bad_field("before", "it must be the `updated` of a thread")
    threads = await visit.service.threads.listed(visit.service.name, visit.user, before)
    return json_response({"threads": threads, "has_more": len(threads) == THREADS_AT_ONCE})


async def read_thread(visit: Visit) -> Response:
    service, form = visit.service, visit.request.query_params.get("format")
    if form not in (None, *_MESSAGES_OF):
        raise bad_field("format", "it must be ag-ui or ai-sdk")
    turns = await service.turns(visit.thread)
    views = await service.shown(_up_to_end_of(turns, visit.request.query_params.get("turn")))
    if form is not None:
        return json_response({"messages": _MESSAGES_OF[form](views, service.with_details)})
    after, branches = defaultdict[int, list[str]](list), {}
    for turn in turns:
        after[turn.parent].append(turn.run_id)
        branches[turn.run_id] = after[turn.parent]
    shown = [await _turn_data(visit, view) for view in views]
    shown = [each | {"branches": ids} if (ids := branches[each["run_id"]])[1:] else each for each in shown]
    return json_response({"turns": shown, "last_run": turns[-1].run_id})


def _up_to_end_of(turns: list[TurnRow], run_id: str | None) -> list[TurnRow]:
    """The turns up to the last one on the latest branch that goes through this run."""
    reached = set[int]()
    for turn in turns:
        if run_id in (None, turn.run_id) or turn.parent in reached:
            reached.add(turn.number)
    if not reached:
        raise bad_field("turn", "no turn of this thread has that run")
    return turns[: max(reached)]


async def delete_thread(visit: Visit) -> None:
    await visit.service.delete(visit.thread)


async def abort_thread(visit: Visit) -> None:
    await visit.service.abort((await visit.service.turns(visit.thread))[-1])


async def start_run(visit: Visit) -> Response:
    given = await visit.body(_Start)
    request_id = _request_id(given)
    if given.message_id is not None:
        message_id = checked_id(given.message_id, "message_id")
    else:  # a request that is sent again must get the same id
        message_id = digest(to_text(given), 24) if request_id else os.urandom(12).hex()
    thread = visit.service.thread(visit.user, given.thread, "thread")
    messages: list[tuple[str, ClientMessage]] = [("text", _First(message_id, "user", given))]
    if given.after is not None:  # as a client that sends its whole history names the reply that it follows
        if (await _turn(visit, given.after)).key != thread.key:
            raise bad_field("after", "no turn of this thread has that run")
        messages.insert(0, ("after", ClientMessage(given.after, "assistant")))
    turn = (await submit(visit.service, Submission(thread, messages, bool(request_id), request_id))).turn
    previous = (await visit.service.threads.turns(thread, turn.parent))[0].run_id if turn.parent else None
    return json_response({"run_id": turn.run_id, "message_id": message_id, "previous_run": previous}, 201)


async def read_run(visit: Visit) -> Response:
    return json_response(await _turn_data(visit, (await visit.service.reading(await _turn(visit))).view))


async def run_events(visit: Visit) -> Response:
    """Each server-sent event is a JSON list of changes, and its id is the `seq` of the turn after them."""
    turn, with_details = await _turn(visit), visit.service.with_details
    after = visit.request.headers.get("last-event-id", "0")
    last_seq = (await visit.service.runs.log.state(turn.run_id)).last_seq
    if not (after.isdecimal() and float(after) <= last_seq):
        raise bad_field("Last-Event-ID", f"it must be a whole number from 0 to {last_seq}")
    reading = await visit.service.reading(turn, int(float(after)))
    view, pace = reading.view, Pace()

    def is_due(change: Change) -> bool:
        return not (isinstance(change, Changed) and change.part.kind == "value") or pace.admits(change.part)

    async def stream() -> AsyncGenerator[bytes, None]:
        if not view.seq:
            yield frames([_change_data(Added(part), with_details) for part in view.parts])
        told, taken, totals = (0, 0), _messages_taken(view), view.details.get("totals")
        async with aclosing(reading.follow()) as batches:
            async for changes in batches:
                data = [_change_data(change, with_details) for change in changes if is_due(change)]
                taken += sum(each["type"] == "add" and each["part"]["kind"] == "user" for each in data)
                if (counts := (reading.messages_sent, taken)) != told:
                    told = counts
                    data.append({"type": "queued", "queued": await _queued(visit, view, taken)})
                if with_details and totals is not view.details.get("totals"):
                    data.append({"type": "totals", "totals": (totals := view.details["totals"])})
                if data:
                    yield b"id: %d\n%b" % (view.seq, frames(data))
        ending = {name: value for name, value in as_data(view, with_details).items() if name != "parts"}
        yield b"id: %d\n%b" % (view.seq, frames([{"type": "end", **ending}]))

    return EventStream(stream(), frames([{"type": "error", "error": STREAM_FAILED}]))


async def send(visit: Visit) -> Response:
    """With a `request_id`, a request that is sent again steers the turn only once."""
    turn, service = await _turn(visit), visit.service
    given, admit = await visit.body(_Message), partial(service.threads.steer, turn)
    message, request = given.content(), _request_id(given) and digest(to_text(given), 32)
    try:
        return json_response({"sent": await service.runs.send(turn.run_id, message, admit, request)})
    except UnknownRun:  # it has ended and been pruned
        return json_response({"sent": False})


async def answer(visit: Visit) -> Response:
    turn = await _turn(visit)
    given, view = await visit.body(_Answers), (await visit.service.reading(turn)).view
    kinds = {part.pending.id: part.pending.kind for part in view.parts if part.pending}
    answers, lines = dict[str, Any](), {}
    for name, value in given.answers.items():
        field = f"answers.{name:.80}"
        if name not in kinds:
            if not (isinstance(value, dict) and "line" in value):
                raise bad_field(field, "no call of this run has that id")
            lines[name] = validated(_Line, value, field).line
        elif kinds[name] == "approval":
            answers[name] = validated(Verdict, value, field).answer
        elif kinds[name] == "input":
            answers[name] = value
        else:
            result = validated(_Result, value, field)
            answers[name] = result.result if result.error is None else ToolError(result.error)
    answered = await visit.service.answer(visit.user, turn, view, answers)
    for name in lines.keys() & {part.asks.id for part in view.parts if part.asks}:
        answered += [name] * await visit.service.runs.answer_input(turn.run_id, name, lines[name])
    return json_response({"answered": answered})


async def abort_run(visit: Visit) -> None:
    await visit.service.abort(await _turn(visit))


async def read_event(visit: Visit) -> Response:
    """One event as the agent gave it, system prompt and all. Only an app with the page has this route."""
    turn, runs, number = await _turn(visit), visit.service.runs, visit.request.path_params["number"]
    reader = Reader(runs.log, state := await runs.log.state(turn.run_id))
    if not (number.isdecimal() and 0 < float(number) <= state.last_seq):
        raise not_found("event")
    while reader.seq < float(number):
        *_, last = await reader.more(int(float(number)))
    return json_response(last.to_dict())


def _request_id(given: _Message) -> str:
    return "" if given.request_id is None else checked_id(given.request_id, "request_id")


async def _turn(visit: Visit, given: str = "") -> TurnRow:
    run_id, service = visit.request.path_params.get("run", given), visit.service
    if not (run_id.isalnum() and (turn := await service.threads.turn_of(run_id, service.name, visit.user))):
        raise not_found("run")
    return turn


async def _turn_data(visit: Visit, view: TurnView) -> dict[str, Any]:
    """A view as JSON data, with the steering messages that the turn has not read yet."""
    data = as_data(view, visit.service.with_details)
    if view.status == "running":
        data["queued"] = await _queued(visit, view, _messages_taken(view))
    return data


def _messages_taken(view: TurnView) -> int:
    return sum(part.kind == "user" and part.id.startswith(view.run_id) for part in view.parts)


async def _queued(visit: Visit, view: TurnView, taken: int) -> list[str]:
    queued = await visit.service.runs.log.steering_messages(view.run_id, taken)
    return [text_of(steering.message["content"]) for steering in queued]


def _change_data(change: Change, with_details: bool) -> dict[str, Any]:
    match change:
        case Added(part):
            return {"type": "add", "part": as_data(part, with_details)}
        case Grew(part, text, argument):
            target = {} if argument is None else {"argument": argument}
            return {"type": "append", "id": part.id, "text": text, **target}
        case Changed(part, names):
            fields = {name: getattr(part, name) for name in names if with_details or name != "details"}
            return {"type": "set", "id": part.id, "fields": to_builtins(fields)}
        case Removed(parts):
            return {"type": "remove", "ids": [part.id for part in parts]}
        case Emitted(_, tool, name, data):
            return {"type": "custom", "id": tool, "name": name, "data": data}
