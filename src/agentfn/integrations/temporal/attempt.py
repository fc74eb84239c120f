"""One worker's attempt at a run. Any attempt after the first is a resume."""

import asyncio
import copy
import os
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

from agentfn.decorators.agent import CallOptions
from agentfn.decorators.chat import ChatAgent
from agentfn.decorators.memory import MemoryOptions
from agentfn.errors import AgentError, KeyBusyError, ModelError, StoreError
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import EventYield
from agentfn.events.types import LLMCallErrorEvent, LLMCallStartEvent, ReactEndEvent, ToolApprovalRequestEvent
from agentfn.integrations.temporal.hold import Hold
from agentfn.integrations.temporal.journal import Journal, root_origin
from agentfn.integrations.temporal.runs import OWN_KEY, Request, Runs, State, Verdict, run_lost
from agentfn.integrations.temporal.watch import Watch
from agentfn.loop.abort import AbortSignal
from agentfn.loop.turn import Turn
from agentfn.memory.session import session_of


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
        self._hold = Hold(runs.reference, request.key, self._holder, inherited, self._journal)
        tasks = [asyncio.create_task(self._work(agent)), asyncio.create_task(self._listen(state))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            error = next(task for task in tasks if task in done).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._journal.stop_timer()
            await self._hold.leave()
        return None if error is None else type(error).__name__

    async def _work(self, agent: ChatAgent[..., Any]) -> BaseException | None:
        journal, request = self._journal, self._request
        try:
            turn = self._turn(agent, request)
        except AgentError as error:  # such as a template field that the client's version does not have
            await journal.end(request, error, None)
            return error
        journal.take_over()
        self._carry_totals(turn)
        async with aclosing(agent._outputs(turn)) as outputs:
            async for output in outputs:
                assert isinstance(output, EventYield)
                event, is_root = output.event, output.origin.is_root
                if is_root and isinstance(event, ReactEndEvent):
                    break
                if not self._hold.acquired:  # the turn has not begun, and is about to end
                    continue
                if is_root and isinstance(event, LLMCallStartEvent) and self._must_leave():
                    await journal.commit()
                    raise HandOver
                if is_root and isinstance(event, LLMCallErrorEvent) and self._may_heal(event.error):
                    event.will_retry = True
                journal.add(event, turn.transcript.snapshot)
                if not turn.channel.events:
                    await journal.caught_up()
        return await self._end(turn, event)

    async def _end(self, turn: Turn, end: ReActEvent) -> BaseException | None:
        journal, error = self._journal, turn.error
        if error is not None and self._may_heal(error):
            await journal.commit()
            raise error
        if self._hold.acquired:
            journal.add(end, turn.transcript.snapshot)
            await journal.commit(finished=True, error=error)
        else:
            await journal.end(self._request, error, self._signal.reason)
        return error

    def _may_heal(self, error: BaseException) -> bool:
        if isinstance(error, ModelError):
            return error.retryable and not self._is_last
        return isinstance(error, StoreError) and not isinstance(error, KeyBusyError) and not self._is_last

    def _turn(self, agent: ChatAgent[..., Any], request: Request) -> Turn:
        own_key = request.key.startswith(OWN_KEY)
        compacts = bool(agent._memory._auto_compact) if own_key else agent._memory._auto_compact
        agent = copy.copy(agent)
        agent._memory = MemoryOptions(self._runs.reference, None, compacts, agent._settings.toolkit)
        options = CallOptions(
            template_params=request.start.template_params,
            abort_signal=self._signal,
            too_long_to_file=request.too_long_to_file,
            self_reference_key=request.key,
            approve=self._ask_clients if request.client_approves else None,
        )
        history = copy.copy(request.history)
        turn = agent._assemble(request.arguments, history, request.start, options, self._hold)
        turn.trace_id, turn.origin = request.start.run_id or "", root_origin(self._run_id, request)
        if own_key and (session := session_of(turn)):
            session._on_end = []  # nothing will use this key again, so its REPL closes with the turn
        return turn

    def _carry_totals(self, turn: Turn) -> None:
        progress = self._journal.progress
        if root := progress.root:
            turn.iteration = root.iterations - bool(root.iteration)
            turn.model_calls, turn.tool_calls = root.model_calls, root.tool_calls
            turn.began = time.perf_counter() - root.seconds
            turn.budget.count_usage(root.usage)
            for _ in range(progress.model_calls):
                turn.budget.count_call()

    async def _listen(self, state: State) -> None:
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
