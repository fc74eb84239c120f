"""One attempt at a run, in whichever process has it. Any attempt after the first is a resume."""

import asyncio
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.json import decode

from agentfn.agents.chat import spec_of
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.function_runs import FunctionRunSpec
from agentfn.errors import AgentError, ConfigError, KeyBusyError, ModelError, StoreError
from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.outcome import Outcome, Stop
from agentfn.events.outputs import EventYield
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.hooks import having
from agentfn.loop.controls.options import Approver
from agentfn.loop.plugin import TurnHandle
from agentfn.memory.users.account import Account, Accounts
from agentfn.pending import LATER
from agentfn.runs.attempts.journal import Journal, root_origin
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.attempts.stand_ins import RunLease, RunMailbox
from agentfn.runs.attempts.unattended import abort_superseded, log
from agentfn.runs.stored.likeness import hook_name
from agentfn.runs.stored.log import Runs, persistently
from agentfn.runs.stored.records import Piece
from agentfn.runs.stored.stored_call import StoredCall, read_answer
from agentfn.storage.runs import attempt_writes
from agentfn.storage.runs.attempt_writes import Ending
from agentfn.storage.runs.state import RunLost, State, is_final
from agentfn.storage.runs.watch import Watcher
from agentfn.storage.schema import OWN_KEY
from agentfn.user_ids import users_key


class HandOver(Exception):
    """The process is draining, and has left the turn between two steps."""


def check_times(drain_seconds: float, keep_seconds: float) -> None:
    if not (0 <= drain_seconds <= 86_400 and keep_seconds >= 1):
        raise ConfigError("the time to drain must be 0 to 86400 s, and the time to keep runs at least 1 s")


def log_failure(run_id: str, error: BaseException) -> None:
    unexpected = not isinstance(error, AgentError)
    log.warning("an attempt at run %r has failed: %r", run_id, error, exc_info=unexpected and error)


async def attempt(
    served: AgentWithSetup,
    runs: Runs,
    run_id: str,
    wakes: int,
    started: float,
    is_last: bool,
    must_leave: Callable[[], bool],
) -> str | None:
    """Work until the run ends or pauses, and give the type of the error that has ended it, if one has.

    If this raises, the driver may try again. An attempt with a later `started` shuts this one out.
    """
    while True:
        holder = os.urandom(12).hex()
        state, json, inherited, users_token = await attempt_writes.claim(runs, run_id, holder, wakes, started)
        if not json:
            return state.error["type"] if state.error else None
        one = _Attempt(served, runs, state, decode(json, type=StoredCall), users_token, is_last, must_leave)
        del json  # it may hold files, which the request has too
        try:
            with runs.watch.watching(state, only_orders=True, may_lag=True) as orders:
                error = await one.run(inherited, orders)
        except (Exception, asyncio.CancelledError):
            with suppress(StoreError):
                await attempt_writes.leave(runs, run_id, holder)
            raise
        # After a pause, claim again: an answer or an abort may have come before the pause was stored.
        if not one.has_paused:
            if error is not None:
                log.warning("run %r has ended in %s", run_id, type(error).__name__)
            return None if error is None else type(error).__name__


@dataclass
class _Attempt:
    _served: AgentWithSetup
    _runs: Runs
    _state: State
    _request: StoredCall
    _users_token: str
    _is_last: bool
    _must_leave: Callable[[], bool]
    _signal: AbortSignal = field(default_factory=AbortSignal)
    _last_event: ev.ReactEndEvent | None = None
    has_paused: bool = False

    async def run(self, inherited: bool, orders: Watcher) -> BaseException | None:
        runs, state = self._runs, self._state
        self._obey(state)
        self._request = await runs.with_history(self._request)
        self._answers = await runs.answers(state)
        self._journal = await Journal.open(runs, state)
        self._lease = RunLease(self._journal, state.key, inherited)
        jobs = self._work(), self._take_orders(orders), self._journal.mend_batches()
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task in done).result()
        finally:
            for task in tasks:
                task.cancel()
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:  # also if the worker is stopped just now, or later turns on the key would wait
                self._journal.close()
                await self._lease.leave()

    async def _work(self) -> BaseException | None:
        journal, request = self._journal, self._request
        try:
            spec = await self._spec(request)
        except Exception as error:  # from `setup`, or from a template field that the client did not have
            return await self._cannot_begin(error)
        journal.take_over()
        earlier = journal.progress.so_far(request.start.run_id or "", root_origin(self._state.id, request))
        try:
            async with aclosing(spec.with_call(earlier=earlier).outputs()) as outputs:
                async for output in outputs:
                    if not isinstance(output, EventYield):
                        break
                    event, turn = output.event, self._lease.turn
                    if isinstance(event, ev.ReactEndEvent) and event.origin.is_root:
                        self._last_event = event
                    elif turn is not None:  # a turn that got no key is about to end
                        if isinstance(event, Piece):
                            journal.add_piece(event)
                            turn.channel.take_pieces = None if spec.observers else journal.take_pieces
                        else:
                            await self._store(event, turn)
                        if not turn.channel.events and journal.caught_up():
                            await journal.commit()
        except Exception as error:
            if self._last_event is None:  # the error is ours, not the turn's
                raise
            return await self._end(error)
        return await self._end(None)

    async def _cannot_begin(self, error: Exception) -> BaseException | None:
        journal, root = self._journal, self._journal.progress.root
        if self._signal.is_aborted:
            return await self._end(None)
        # `setup` has worked for this run before, so the failure may be temporary: retry.
        if root and not (self._is_last or isinstance(error, ConfigError)):
            raise error
        redactor = self._served.spec.redactor
        shown = redactor.error(error) if redactor else error
        log_failure(self._state.id, shown)
        if not (root and root.is_paused):
            return await self._end(shown)
        self.has_paused = True
        await journal.commit(Ending(shown, journal.progress.pending, keeps_answers=True))
        return shown

    async def _store(self, event: ReActEvent, turn: TurnHandle) -> None:
        is_root = event.origin.is_root
        await self._journal.make_way()
        if is_root and isinstance(event, ev.LLMCallStartEvent) and self._must_leave():
            await self._journal.commit()
            raise HandOver
        if is_root and isinstance(event, ev.LLMCallErrorEvent) and self._may_heal(event.error):
            event.will_retry = True
        self._journal.add(event, turn.transcript.snapshot)
        if is_root and isinstance(event, ev.ReactStartEvent) and self._request.answers:
            await self._journal.commit()
            await abort_superseded(self._runs, key=self._request.key)

    async def _end(self, error: BaseException | None) -> BaseException | None:
        journal, turn = self._journal, self._lease.turn
        if error is not None and self._may_heal(error):
            await journal.commit()
            raise error
        if turn is not None and self._last_event is not None:
            pending = [call.id for call in self._last_event.pending]
            journal.add(self._last_event, turn.transcript.snapshot)
            self.has_paused = bool(pending)
            await journal.commit(Ending(error, pending))
        else:
            ended = Outcome(agent_name="")  # its time may have been up before it got its key
            if self._last_event is not None:
                ended.read(self._last_event)
            await journal.end(self._request, error, ended.stop or Stop(reason=self._signal.reason))
        return error

    def _may_heal(self, error: BaseException) -> bool:
        if isinstance(error, ModelError):
            return error.retryable and not self._is_last
        return isinstance(error, StoreError) and not isinstance(error, KeyBusyError) and not self._is_last

    async def _spec(self, request: StoredCall) -> ChatSpec:
        progress, verdicts = self._journal.progress, self._answers
        has_begun = progress.root is not None
        agent, options = await self._served.for_run(request.run_data, user := self._state.user or None)
        key = options.get("self_reference_key")
        if key is not None and users_key(user, key) != request.key and not request.in_thread:
            raise ConfigError("setup gives another memory key than the run has; give the key to the call")
        own, has_memory = spec_of(agent), not request.key.startswith(OWN_KEY)
        self._lease.ends_with_turn |= isinstance(own, FunctionRunSpec)  # a thread's key holds only its steps
        screened_by = [h for h in having("on_message", own.hooks) if hook_name(h) in request.screened_by]
        answers = request.answers | {call_id: verdicts.get(call_id) for call_id in progress.pending}
        spec = own.with_options(
            self_reference=self._runs.reference,
            self_reference_key=request.key,
            auto_compact=own.options["auto_compact"] if has_memory else bool(own.options["auto_compact"]),
            abort_signal=self._signal,
            too_long_to_file=request.too_long_to_file or own.options["too_long_to_file"],
            approve=self._approver(request, options.get("approve")) or own.options["approve"],
            answers={call_id: read_answer(answer) for call_id, answer in answers.items() if is_final(answer)},
        )
        spec = spec.resumed(request.start).with_call(
            start=request.start,
            history=request.history,
            arguments=request.arguments,
            lines=request.lines,
            params_for_children={**own.params_for_children, **request.shared_params},
            screened_by=own.hooks if has_begun or request.start.news else tuple(screened_by),
            lease=self._lease,
            key=request.key,
            run_data=request.run_data,
            asks_user=request.in_thread or request.is_served,
            within_user=request.within_user or request.is_served,
            meter=self._meter(request),
            client_tools=tuple(each.as_tool() for each in request.client_tools),
            mailbox=RunMailbox(self._journal, self._lease, self._may_heal),
        )
        spec.values()  # raises if this process's template has a field that the client's had not
        return spec.for_call({}).metered()

    def _meter(self, request: StoredCall) -> Accounts | None:
        if not self._state.user:
            return None
        account = Account(self._runs.store, self._state.user, self._users_token)
        return Accounts((account,), tuple((account, allowance) for allowance in request.quotas))

    def _approver(self, request: StoredCall, from_setup: Approver | None) -> Approver | None:
        if from_setup and not request.has_approver:
            return from_setup
        return LATER if request.pauses else self._ask_clients if request.client_approves else None

    async def _take_orders(self, orders: Watcher) -> None:
        state = self._state
        while True:
            # If an outage lasts, the turn's own writes will fail.
            self._obey(state := await persistently(partial(orders.changed, state)))

    def _obey(self, state: State) -> None:
        if state.holder != self._state.holder and not self.has_paused:  # a quick answer clears the holder
            raise RunLost(self._state.id)
        if state.abort_reason is not None:
            self._signal.abort(state.abort_reason)
        for request_id, line in state.lines.items():
            from agentfn.repl.execution import Typed, submit_input  # only a run with a REPL has loaded it

            submit_input(request_id, None if line is None else Typed(line))

    async def _ask_clients(self, call: ev.ToolApprovalRequestEvent) -> Any:
        async def ask() -> State:
            await attempt_writes.ask_clients(self._runs, self._state.id, call.id)
            return await self._runs.until(self._state.id, lambda now: now.verdicts.get(call.id) is not None)

        return read_answer((await persistently(ask)).verdicts[call.id])
