"""A client's reading of one run: its events as they are stored, and the answers that it waits for."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from agentfn.errors import error_from_data
from agentfn.events.base import ReActEvent
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs, result_of
from agentfn.events.types import LLMCallEndEvent, ReactEndEvent, ToolApprovalRequestEvent, ToolCallEndEvent
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.options import Approver
from agentfn.messages.deferred import defer
from agentfn.messages.jsontext import copy_data
from agentfn.messages.wire import copy_usage
from agentfn.pending import LATER
from agentfn.runs.attempts.unattended import abort_run
from agentfn.runs.clients.answering import answer_run
from agentfn.runs.stored.log import Runs, persistently
from agentfn.runs.stored.reader import Reader
from agentfn.runs.stored.stored_call import stored_answer
from agentfn.storage.runs.state import State
from agentfn.storage.runs.watch import Watcher
from agentfn.user_code import call_user_function

Opening = Callable[[], Awaitable[State]]
Respond = Callable[[Outcome], object]


class Driver(Protocol):
    """What differs between running a run in this process and running it on Temporal."""

    quiet_seconds: float
    """After this long without news, a reader calls `look_after`."""

    async def connect(self) -> None:
        """Fail now if no run could be launched, so that none is left behind."""

    async def launch(self, state: State, is_new: bool) -> None:
        """Start making attempts at a run. Unless `is_new`, another caller has already stored or woken it."""

    async def look_after(self, state: State) -> None:
        """Make sure that a run which has been silent is still being worked on."""

    def note_decision(self) -> None:
        """A deferred call has been decided, so it or its news may be due."""


@dataclass
class Following:
    _runs: Runs
    _driver: Driver
    _signal: AbortSignal
    _approve: Approver | None
    _clean_reason: Callable[[str, str], Awaitable[str]]
    _run_id: str = ""
    """As the store has it, which is known once the run has been opened."""
    _outcome: Outcome = field(default_factory=lambda: Outcome(agent_name=""))
    _requests: dict[tuple[str, str], ToolApprovalRequestEvent] = field(default_factory=dict)
    """The approval requests of the calls that have not ended."""
    _asking: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    async def outputs(self, opening: Opening, respond: Respond) -> Outputs:
        """Every event up to the run's end or its pause, then what `respond` makes of the outcome."""
        reader = Reader(self._runs, state := await opening())
        self._run_id = state.id
        aborting = asyncio.create_task(self._pass_abort_on())
        try:
            with self._runs.watch.watching(state) as watcher:
                while True:
                    while reader.seq < state.last_seq:
                        for event in await reader.more(state.last_seq, watcher):
                            self._note(event)
                            yield EventYield(event, event.origin, reader.history)
                    if not state.is_running:
                        break
                    self._ask(state)
                    state = await news(watcher, self._driver, state)
        finally:
            tasks = [aborting, *self._asking.values()]
            unsent = self._signal.is_aborted and not (aborting.done() or state.finished)
            for task in tasks:
                task.cancel()
            if unsent:  # the caller aborted and left at once
                await self._abort()
            await asyncio.wait(tasks)
        if state.error is not None:
            error = error_from_data(state.error)
            error.messages = reader.new_history().get()
            raise error
        self._outcome.history = reader.new_history()
        yield result_of(respond(self._outcome), self._outcome)

    def _note(self, event: ReActEvent) -> None:
        agent = event.origin.agent_call_id
        if isinstance(event, ToolApprovalRequestEvent):
            request = self._requests[agent, event.tool_call_id] = copy.copy(event)
            request.arguments = copy_data(event.arguments)
        elif isinstance(event, ToolCallEndEvent):
            self._requests.pop((agent, event.tool_call_id), None)
        elif isinstance(event, LLMCallEndEvent) and event.origin.is_root:
            self._outcome.reply = defer(lambda: event.response)
            self._outcome.citations += copy_data(event.citations)
        elif isinstance(event, ReactEndEvent) and event.origin.is_root:
            outcome = self._outcome
            outcome.agent_name, outcome.text = event.func_name, event.final_response
            outcome.usage, outcome.cost = copy_usage(event.total_token_usage), event.total_cost
            outcome.read(event)
            for call_id in (request.id for request in self._requests.values()):  # it may be asked again
                if (asking := self._asking.pop(call_id, None)) is not None:
                    asking.cancel()
            self._requests.clear()

    def _ask(self, state: State) -> None:
        """Ask the approver about the calls that wait for a client, and cancel its other questions."""
        waiting = {r.id: r for r in self._requests.values() if state.verdicts.get(r.id, True) is None}
        for call_id in self._asking.keys() - waiting.keys():
            self._asking[call_id].cancel()
        for call_id, request in waiting.items() if self._approve else ():
            if call_id not in self._asking:
                self._asking[call_id] = asyncio.create_task(self._answer(request))

    async def _answer(self, request: ToolApprovalRequestEvent) -> None:
        assert self._approve is not None
        call_id = request.id
        try:
            verdict = await call_user_function(self._approve, request)
        except Exception as error:
            verdict = f"the approver failed with {type(error).__name__}."

        async def write() -> None:
            answer: object = verdict if verdict is LATER else verdict is True
            if isinstance(verdict, str):
                answer = await self._clean_reason(self._run_id, verdict)
            await answer_run(self._runs, self._driver.launch, self._run_id, {call_id: stored_answer(answer)})

        await persistently(write)  # in a lasting outage, the reader fails and cancels this

    async def _pass_abort_on(self) -> None:
        await self._signal.wait()
        await persistently(self._abort)

    async def _abort(self) -> None:
        await abort_run(self._runs, self._run_id, await self._clean_reason(self._run_id, self._signal.reason))


async def news(watcher: Watcher, driver: Driver, known: State) -> State:
    """The run's next state. A run that stays silent is looked after meanwhile."""
    while (state := await watcher.changed(known, driver.quiet_seconds)) is known:
        await driver.look_after(known)
    return state
