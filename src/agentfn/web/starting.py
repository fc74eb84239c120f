"""Starts a thread's next turn: its message, its history, and what it takes over from a paused turn."""

import os
from typing import Any, NamedTuple

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import refused
from agentfn.messages.content import text_of
from agentfn.messages.jsontext import encode
from agentfn.runs.served import ServedRuns, typed_content
from agentfn.runs.stored.answers import stored_answer
from agentfn.runs.stored.stored_call import StoredCall
from agentfn.storage.threads import TurnRow, steps_after
from agentfn.view.parts import OPEN, Opening, Part, TurnView, joined
from agentfn.web.client_tools import check_names
from agentfn.web.errors import Refused
from agentfn.web.inline_files import joined_content
from agentfn.web.service import Service
from agentfn.web.submission import Content, Submission, left_out

MAX_CLIENT_BYTES = 2**20
"""The most that a request may bring for `setup`, since each turn stores it."""
NOT_ANSWERED = "they have sent a new message instead."


class NewTurn(NamedTuple):
    message_ids: str
    contents: list[Content]
    digests: str
    parent: int
    answers: dict[str, Any]
    steps: int
    """How many steps the thread's key had before the thread was read."""


async def start(
    service: Service, given: Submission, new: NewTurn, turns: list[TurnRow], latest: TurnView | None
) -> TurnRow:
    thread, threads, runs, parent, steps = given.thread, service.threads, service.runs, new.parent, new.steps
    if latest and latest.status == "running":
        raise Refused(409, "a turn is running in this thread; wait for it, steer it or abort it")
    request, spec = await _request(runs, given, new.contents)
    check_names(given.tools, spec)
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
        answers = {name: new.answers.get(name, _refusal(part)) for name, part in paused.waiting.items()}
        request = replace(request, answers={name: stored_answer(each) for name, each in answers.items()})
        needed = {part.name for part in carried} - {tool.name for tool in tools}
        earlier = await runs.log.request(paused.run_id)
        tools += [tool for tool in earlier.client_tools if tool.name in needed]
    else:
        carried = await _ended_later(service, turns, parent)
        if (wanted := steps_after(turns, parent, steps)) != steps:
            request = replace(request, from_step=wanted)
    external = [name for name, tool in spec.toolkit.by_name.items() if tool.external]
    opening = Opening(carried, [*external, *(tool.name for tool in tools)])
    ids = os.urandom(16).hex(), new.message_ids, new.digests
    row = TurnRow(thread.key, len(turns) + 1, parent, *ids, steps)
    text, request = text_of(typed_content(request)), replace(request, client_tools=tools)
    await runs.start(row.run_id, request, spec, lambda query: threads.add(query, thread, row, opening, text))
    return row


async def _request(
    runs: ServedRuns, given: Submission, contents: list[Content]
) -> tuple[StoredCall, ChatSpec]:
    """The hooks get each message as it was typed, so that what they leave of it can be shown."""
    client_data = given.client_data if runs.reads_client_data else {}
    if client_data and len(encode(client_data)) > MAX_CLIENT_BYTES:
        raise Refused(413, f"{', '.join(client_data):.200} may take {MAX_CLIENT_BYTES:,} bytes in all")
    call = await runs.set_up(given.thread.key, given.thread.user, client_data)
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
    return replace(request, start=start), spec


async def _ended_later(service: Service, turns: list[TurnRow], number: int) -> list[Part]:
    """The parts of turn `number` that the next turn has changed or added by answering its calls."""
    if not 0 < number < len(turns) or turns[number].parent != number:
        return []
    views = await service.views(turns[number - 1 : number + 1])
    own = {part.id: part for part in views[0].parts}
    return [part for part in joined(views)[0].parts if own.get(part.id) is not part]


def _refusal(call: Part) -> Any:
    return NOT_ANSWERED if call.waits_for == "approval" else refused(NOT_ANSWERED)
