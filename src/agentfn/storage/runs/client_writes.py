"""What a client writes to the log of runs. Each function is one transaction."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec import to_builtins

from agentfn.errors import KeyBusyError
from agentfn.messages.jsontext import decode, encode, to_json
from agentfn.messages.steps import ToolAnswered
from agentfn.messages.transcript import Transcript
from agentfn.storage.keys import lock_key
from agentfn.storage.owners import Ownership, hold_user
from agentfn.storage.query import Query
from agentfn.storage.runs.log import Admit, RunLog, batches_of
from agentfn.storage.runs.state import STATE_COLUMNS, State, reserved_for, state_from, state_of, whole_answers
from agentfn.storage.runs.watch import Batch
from agentfn.storage.schema import RUNNING
from agentfn.storage.texts import packed

LINES_KEPT = 16
"""Every write of a run reads its row, so the answers to `input()` that have long been passed on leave it."""

Choose = Callable[[State, Transcript, Callable[[int], list[Batch]]], dict[str, Any]]
"""Gives the answers that count, from a run's state, its open turn, and a way to read its later events."""


class NewRun(NamedTuple):
    agent: str
    key: str
    kept: bool
    wakes: int
    """1 if no client would launch the run again after a crash. A sweep then does, as for a woken run."""


class _Unwanted(Exception):
    """Rolls a transaction back."""


async def create(
    log: RunLog, run_id: str, row: NewRun, call: object, owner: Ownership | None, admit: Admit | None
) -> State | None:
    """Store a run and give its state, unless there is one with this id."""

    def work(query: Query) -> State:
        hold_user(query, owner)
        statement = f"""INSERT INTO agentfn_runs (id, token, owner, agent, key, kept, wakes, stored_call,
            touched, expires) VALUES (?, ?, ?, ?, ?, ?, ?, ?, NOW, {log.expiry})
            ON CONFLICT DO NOTHING RETURNING {STATE_COLUMNS}"""
        json = packed(query, row.key, encode(call), run_id)
        if not (
            rows := query(statement, run_id, os.urandom(12).hex(), owner.user if owner else "", *row, json)
        ):
            raise _Unwanted
        if owner:  # erasing the user finds the run by its key's row
            lock_key(query, row.key, owner)
        return state_from(rows[0])

    with suppress(_Unwanted):
        return await log.order(run_id, work, admit)
    return None


async def abort(log: RunLog, run_id: str, reason: str) -> None:
    statement = "UPDATE agentfn_runs SET abort_reason = ? WHERE id = ? AND abort_reason = 'null'"
    await log.order(run_id, lambda query: query(statement, to_json(str(reason)), run_id))


async def send(log: RunLog, run_id: str, steering: object, admit: Admit | None, request: str) -> bool:
    """Store a steering message, unless the same `request` has. That is a digest, or empty."""

    def work(query: Query) -> bool:
        if request and state_of(query, run_id, lock=True) and has_sent(query, run_id, request):
            return True
        statement = f"""UPDATE agentfn_runs SET messages_sent = messages_sent + 1 WHERE id = ? AND {RUNNING}
            AND takes_messages AND abort_reason = 'null' RETURNING messages_sent, key"""
        for number, key in (rows := query(statement, run_id)):
            json = packed(query, key, encode(to_builtins(steering) | {"request": request}), run_id)
            query("INSERT INTO agentfn_run_messages VALUES (?, ?, ?)", run_id, number, json)
        return bool(rows)

    return await log.order(run_id, work, admit)


def has_sent(query: Query, run_id: str, request: str) -> bool:
    rows = query("SELECT json FROM agentfn_run_messages WHERE run_id = ?", run_id)
    return any(decode(json).get("request") == request for (json,) in rows)


async def answer_input(log: RunLog, run_id: str, request_id: str, line: str | None) -> bool:
    """Store the first answer to a cell's `input()`, for the run's attempt to pass on."""

    def work(query: Query) -> bool:
        state = state_of(query, run_id, lock=True)
        if not state.is_running or request_id in state.verdicts:
            return False
        dropped = [*state.lines][:-LINES_KEPT]
        verdicts = {name: each for name, each in state.verdicts.items() if name not in dropped}
        verdicts[request_id] = {"line": line}
        query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)
        return True

    return await log.order(run_id, work)


async def answer(log: RunLog, run_id: str, choose: Choose, admit: Admit | None) -> tuple[list[str], bool]:
    """Store the answers to calls that are still open. Gives their ids, and whether a pause has ended."""

    def work(query: Query) -> tuple[list[str], bool]:
        state, holder = state_of(query, run_id, lock=True), reserved_for(run_id)
        if state.finished or state.abort_reason is not None:
            raise _Unwanted
        # A paused run takes its key first, so that no other turn answers the same calls meanwhile.
        has_key = bool(state.pending) and log.store.take_within(query, state.key, holder)
        turn = log.open_turn_within(query, run_id) or Transcript()
        known = state._replace(verdicts=whole_answers(query, state)) if state.pending else state
        if not (new := choose(known, turn, partial(batches_of, query, state, files=False))):
            raise _Unwanted
        verdicts = state.verdicts | new
        for name, each in new.items():
            if isinstance(each, dict) and "value" in each:  # a tool's result, and every write reads this row
                verdicts[name] = {"packed": packed(query, state.key, encode(each), run_id)}
        query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(verdicts), run_id)
        if state.pending:
            if not has_key:
                raise KeyBusyError(f"another turn has the memory key of the run {run_id!r}; answer again")
            statement = f"""UPDATE agentfn_runs SET pending = '[]', wakes = wakes + 1, holder = '',
                claimed = 0, takes_messages = TRUE, touched = NOW, expires = {log.expiry},
                error = 'null' WHERE id = ?"""
            query(statement, run_id)
            for call in turn.pending:
                if call.kind == "approval" and call.id in new:
                    log.store.append_within(query, state.key, holder, ToolAnswered(call.id, new[call.id]))
        return [*new], bool(state.pending)

    with suppress(_Unwanted):
        return await log.order(run_id, work, admit)
    return [], False
