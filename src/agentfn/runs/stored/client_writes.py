"""What a client writes to the log of runs. Each function is one transaction."""

from typing import Any

from agentfn.errors import KeyBusyError
from agentfn.loop.controls.mailbox import SteeringMessage
from agentfn.memory.database import Query
from agentfn.messages.jsontext import to_json
from agentfn.messages.steps import ToolAnswered
from agentfn.messages.transcript import Transcript
from agentfn.runs.stored.log import Admit, Runs, batches_of, column_of, records_in, reserved_for, state_of
from agentfn.runs.stored.questions import Questions, answers_that_count, undecided
from agentfn.runs.stored.state import RUNNING
from agentfn.runs.stored.stored_call import StoredCall


class TooEarly(Exception):
    """It is not known yet whether an answer would count."""


class _NothingTaken(Exception):
    """Rolls back the transaction of answers that have come too late."""


async def create(runs: Runs, run_id: str, request: StoredCall, admit: Admit | None = None) -> bool:
    """Store a run, unless there is one with this id."""
    statement = f"""INSERT INTO agentfn_runs (id, agent, key, request, kept, touched, expires)
        VALUES (?, ?, ?, ?, ?, NOW, {runs.expiry}) ON CONFLICT (id) DO NOTHING RETURNING id"""
    values = (run_id, request.agent, request.key, to_json(request), request.in_thread)
    return bool(await runs.order(run_id, lambda query: query(statement, *values), admit))


async def abort(runs: Runs, run_id: str, reason: str) -> None:
    statement = "UPDATE agentfn_runs SET abort_reason = ? WHERE id = ? AND abort_reason = 'null'"
    await runs.order(run_id, lambda query: query(statement, to_json(str(reason)), run_id))


async def send(runs: Runs, run_id: str, steering: SteeringMessage, admit: Admit | None = None) -> bool:
    def work(query: Query) -> bool:
        statement = f"""UPDATE agentfn_runs SET letters = letters + 1
            WHERE id = ? AND {RUNNING} AND takes_letters AND abort_reason = 'null' RETURNING letters"""
        if rows := query(statement, run_id):
            statement = "INSERT INTO agentfn_run_letters VALUES (?, ?, ?)"
            query(statement, run_id, rows[0][0], to_json(steering))
        return bool(rows)

    return await runs.order(run_id, work, admit)


async def answer(
    runs: Runs,
    run_id: str,
    answers: dict[str, Any],
    questions: Questions | None,
    admit: Admit | None,
    can_wait: bool,
) -> tuple[list[str], bool]:
    """Store the answers to calls that are still open. Gives their ids, and whether a pause has ended."""

    def work(query: Query) -> tuple[list[str], bool]:
        state = state_of(query, run_id, lock=True)
        if state.finished or state.abort_reason is not None:
            raise _NothingTaken
        key, holder = column_of(query, run_id, "key"), reserved_for(run_id)
        # A paused run takes its key first, so that no other turn answers the same calls meanwhile.
        has_key = bool(state.pending) and runs.store.take_within(query, key, holder)
        turn = runs.open_turn_within(query, run_id) or Transcript()
        while not state.pending and questions and questions.seq < state.last_seq:
            questions.read(records_in(batches_of(query, run_id, questions.seq), questions.seq))
        if (
            can_wait
            and questions
            and not state.pending
            and answers.keys() & undecided(state, turn, questions)
        ):
            raise TooEarly
        new = answers_that_count(answers, state, turn, questions)
        if not new:
            raise _NothingTaken
        query("UPDATE agentfn_runs SET verdicts = ? WHERE id = ?", to_json(state.verdicts | new), run_id)
        if state.pending:
            if not has_key:
                raise KeyBusyError(f"another turn has the memory key of the run {run_id!r}; answer again")
            statement = f"""UPDATE agentfn_runs SET pending = '[]', wakes = wakes + 1, holder = '',
                held_since = 0, takes_letters = TRUE, touched = NOW, expires = {runs.expiry},
                error = 'null' WHERE id = ?"""
            query(statement, run_id)
            for call in turn.pending:
                if call.kind == "approval" and call.id in new:
                    runs.store.append_within(query, key, holder, ToolAnswered(call.id, new[call.id]))
        return [*new], bool(state.pending)

    try:
        return await runs.order(run_id, work, admit)
    except _NothingTaken:
        return [], False
