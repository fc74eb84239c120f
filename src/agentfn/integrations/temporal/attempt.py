"""One worker's attempt at a run. Any attempt after the first is a resume."""

import asyncio
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

from msgspec.structs import replace

from agentfn.decorators.chat import ChatAgent, spec_of
from agentfn.decorators.chat_spec import ChatSpec
from agentfn.decorators.options import for_call
from agentfn.errors import AgentError, KeyBusyError, ModelError, StoreError
from agentfn.events.outputs import EventYield
from agentfn.events.types import LLMCallErrorEvent, LLMCallStartEvent, ReactEndEvent, ToolApprovalRequestEvent
from agentfn.integrations.temporal.journal import Journal, root_origin
from agentfn.integrations.temporal.lease import RunLease
from agentfn.integrations.temporal.runs import OWN_KEY, Request, Runs, State, Verdict, hook_name, run_lost
from agentfn.integrations.temporal.watch import Watch
from agentfn.loop.abort import AbortSignal
from agentfn.loop.plugin import TurnHandle


class HandOver(Exception):
    """The worker is draining, and has left the turn between two steps."""


class Attempt:
    """`run` returns once the run has ended, also in an error. If it raises, another attempt may do better."""

    def __init__(
        self, runs: Runs, watch: Watch, run_id: str, is_last: bool, must_leave: Callable[[], bool]
    ) -> None:
        self._runs, self._watch, self._run_id = runs, watch, run_id
        self._is_last, self._must_leave = is_last, must_leave
        self._holder = os.urandom(12).hex()
        self._signal = AbortSignal()
        self._last_event: ReactEndEvent | None = None

    async def run(self, agent: ChatAgent[..., Any], started: float) -> str | None:
        """The type of the error that ended the run, if one did."""
        runs, run_id = self._runs, self._run_id
        inherited = await runs.claim(run_id, self._holder, started)
        state = await runs.state(run_id)
        if state.finished:
            return state.error["type"] if state.error else None
        self._obey(state)
        self._request = request = await runs.request(run_id)
        self._journal = await Journal.open(runs, run_id, state)
        self._lease = RunLease(runs.reference, request.key, self._holder, inherited, self._journal)
        tasks = [asyncio.create_task(self._work(agent)), asyncio.create_task(self._take_orders(state))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            error = next(task for task in tasks if task in done).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._journal.stop_timer()
            await self._lease.leave()
        return None if error is None else type(error).__name__

    async def _work(self, agent: ChatAgent[..., Any]) -> BaseException | None:
        journal, request = self._journal, self._request
        try:
            spec = self._spec(agent, request)
        except AgentError as error:  # such as a template field that the client's version does not have
            await journal.end(request, error, None)
            return error
        journal.take_over()
        earlier = journal.progress.so_far(request.start.run_id or "", root_origin(self._run_id, request))
        try:
            async with aclosing(replace(spec, earlier=earlier).outputs()) as outputs:
                async for output in outputs:
                    if not isinstance(output, EventYield):
                        break
                    if output.origin.is_root and isinstance(output.event, ReactEndEvent):
                        self._last_event = output.event
                    elif (turn := self._lease.turn) is not None:  # without the key, it is about to end
                        await self._store(output, turn)
        except Exception as error:
            if self._last_event is None:  # it is not the turn's
                raise
            return await self._end(error)
        return await self._end(None)

    async def _store(self, output: EventYield, turn: TurnHandle) -> None:
        event, is_root = output.event, output.origin.is_root
        if is_root and isinstance(event, LLMCallStartEvent) and self._must_leave():
            await self._journal.commit()
            raise HandOver
        if is_root and isinstance(event, LLMCallErrorEvent) and self._may_heal(event.error):
            event.will_retry = True
        self._journal.add(event, turn.transcript.snapshot)
        if not turn.has_unread_events:
            await self._journal.caught_up()

    async def _end(self, error: BaseException | None) -> BaseException | None:
        journal, turn = self._journal, self._lease.turn
        if error is not None and self._may_heal(error):
            await journal.commit()
            raise error
        if turn is not None and self._last_event is not None:
            journal.add(self._last_event, turn.transcript.snapshot)
            await journal.commit(finished=True, error=error)
        else:
            await journal.end(self._request, error, self._signal.reason)
        return error

    def _may_heal(self, error: BaseException) -> bool:
        if isinstance(error, ModelError):
            return error.retryable and not self._is_last
        return isinstance(error, StoreError) and not isinstance(error, KeyBusyError) and not self._is_last

    def _spec(self, agent: ChatAgent[..., Any], request: Request) -> ChatSpec:
        own, has_memory = spec_of(agent), not request.key.startswith(OWN_KEY)
        served = agent.using(
            self_reference=self._runs.reference,
            auto_compact=own.auto_compact if has_memory else bool(own.auto_compact),
            abort_signal=self._signal,
            too_long_to_file=request.too_long_to_file or own.too_long_to_file,
            approve=self._ask_clients if request.client_approves else own.approve,
        )
        has_begun = self._journal.progress.root is not None
        # A run that an earlier release has stored does not say where its key came from.
        is_users = request.key_is_users or (has_memory and request.key != own.memory_key)
        spec = replace(
            spec_of(served).resumed(request.start),
            start=request.start,
            history=request.history,
            arguments=request.arguments,
            shared_params={**own.shared_params, **request.shared_params},
            screened_by=tuple(h for h in own.hooks if has_begun or hook_name(h) in request.screened_by),
            own_key=request.key,
            users_key=request.key if is_users else None,
            lease=self._lease,
        )
        spec.values()  # raises if this worker's template has a field that the client's had not
        return for_call(spec, {})

    async def _take_orders(self, state: State) -> None:
        while True:
            with suppress(StoreError):  # if it lasts, the turn's own writes fail
                state = await self._watch.changed(self._run_id, state)
            self._obey(state)

    def _obey(self, state: State) -> None:
        if state.holder != self._holder:
            raise run_lost(self._run_id)
        if state.abort_reason is not None:
            self._signal.abort(state.abort_reason)

    async def _ask_clients(self, call: ToolApprovalRequestEvent) -> Verdict:
        seq = self._journal.progress.agents[call.origin.agent_call_id].approvals[call.tool_call_id]
        await self._journal.stored(seq)  # or a later attempt could give its number to another request
        state = None
        while state is None or (verdict := state.verdicts.get(seq)) is None:
            with suppress(StoreError):
                state = await self._watch.changed(self._run_id, state)
                if seq not in state.verdicts:
                    await self._runs.put_verdict(self._run_id, seq, None)
        return verdict
