"""`RemoteAgent`: an agent whose turns run on workers."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from inspect import signature
from typing import Any, Generic, TypeVar

from temporalio.client import Client

from agentfn.answers.typed_answer import value_in
from agentfn.blocking import run_blocking
from agentfn.decorators import modes
from agentfn.decorators.chat import ChatAgent, spec_of, spec_of_call
from agentfn.decorators.chat_spec import ChatSpec
from agentfn.decorators.options import for_call
from agentfn.errors import ConfigError, ModelConnectionError
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs, ResponseYield
from agentfn.events.types import LLMCallErrorEvent, LLMCallStartEvent, LLMChunkArriveEvent
from agentfn.integrations.temporal.following import Following, abort_run
from agentfn.integrations.temporal.request import request_for, screen
from agentfn.integrations.temporal.runs import Request, Runs, State
from agentfn.integrations.temporal.watch import Watch
from agentfn.integrations.temporal.worker import checked_agent
from agentfn.integrations.temporal.workflow import JOB_VERSION, Job, Temporal

MAX_RUN_ID_LENGTH = 200

Y = TypeVar("Y")
Opening = Callable[[], Awaitable[State]]


class RemoteAgent(Generic[Y]):
    """Called like `agent`, with the further keyword `_run_id`. Leaving a stream does not stop its run.

    Args:
        agent: The `@llm_chat` agent that the workers serve. Here it calls no model and no tool.
        temporal: Temporal's address, or a connected client.
        memory: The `postgresql://` URL that the workers use.
        heartbeat_timeout: Seconds of a worker's silence after which its turn goes to another.
        max_attempts: How often a run may be taken up, after lost workers and errors that can heal.
    """

    def __init__(
        self,
        agent: ChatAgent[..., Y],
        *,
        temporal: str | Client,
        memory: str,
        heartbeat_timeout: float = 10,
        max_attempts: int = 10,
    ) -> None:
        if not 1 <= heartbeat_timeout <= 30:  # a failover must fit into the lease on the memory key
            raise ConfigError(f"heartbeat_timeout must be 1 to 30 seconds, not {heartbeat_timeout!r}")
        if type(max_attempts) is not int or not 1 <= max_attempts <= 1000:
            raise ConfigError(f"max_attempts must be a whole number from 1 to 1000, not {max_attempts!r}")
        self._agent = checked_agent(agent)
        self._spec = spec_of(agent)
        self.__name__ = agent.__name__
        self._job = Job(JOB_VERSION, "", heartbeat_timeout, max_attempts)
        self._runs, self._temporal = Runs(memory), Temporal(temporal)
        self._watch = Watch(self._runs)

    def __call__(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> AsyncGenerator[Y, None]:
        return self._in_mode(*self._prepare(args, kwargs, _run_id), after=0)

    async def run(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> ResponseYield:
        """Run a turn to its end, and give the final text with the whole history."""
        return await modes.final(self._outputs(*self._prepare(args, kwargs, _run_id), self._spec.answer))

    def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
        """`run`, blocking."""
        return run_blocking(self.run(*args, **kwargs))

    async def start(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> str:
        """Start a turn without reading it, and give its run id."""
        run_id = _checked(os.urandom(16).hex() if _run_id is None else _run_id)
        spec = spec_of_call(self._agent, args, kwargs)
        if spec.abort_signal or kwargs.get("_approve"):
            raise TypeError("start() does not stay to abort or approve: give those keywords to attach()")
        await self._start(run_id, request_for(spec, client_approves=spec.approve is None), spec)
        return run_id

    def attach(self, run_id: str, after: int = 0, **keywords: Any) -> AsyncGenerator[Y, None]:
        """A run's outputs from after the event whose `event_seq` is `after`, also if it has ended."""
        if unknown := keywords.keys() - {"_abort_signal", "_approve"}:
            raise TypeError(f"attach() takes _abort_signal and _approve, not {', '.join(sorted(unknown))}")
        if type(after) is not int or after < 0:
            raise ConfigError(f"after must be an event_seq, a whole number of at least 0, not {after!r}")
        following = self._following(_checked(run_id), for_call(self._spec, keywords), keywords)

        async def opening() -> State:
            state = await self._runs.state(run_id, self.__name__)
            if after > state.last_seq:
                raise ConfigError(f"the run {run_id!r} has no event {after}; its latest is {state.last_seq}")
            return state

        return self._in_mode(following, opening, after)

    async def abort(self, run_id: str, reason: str = "") -> None:
        """Stop a run for good, as its `_abort_signal` would. It does not wait for the worker."""
        await self._runs.state(_checked(run_id), self.__name__)
        await abort_run(self._runs, run_id, reason)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], given: str | None
    ) -> tuple[Following, Opening]:
        run_id = _checked(os.urandom(16).hex() if given is None else given)
        spec = spec_of_call(self._agent, args, kwargs)
        request = request_for(spec, client_approves=kwargs.get("_approve") is not None)
        return self._following(run_id, spec, kwargs), lambda: self._start(run_id, request, spec)

    def _following(self, run_id: str, spec: ChatSpec, keywords: dict[str, Any]) -> Following:
        approve = keywords.get("_approve")
        return Following(self._runs, self._watch, self._temporal, run_id, spec.abort_signal, approve)

    async def _start(self, run_id: str, request: Request, spec: ChatSpec) -> State:
        await self._temporal.client()  # so that a wrong address leaves nothing behind
        await self._runs.create(run_id, await screen(request, spec))
        state = await self._runs.state(run_id, self.__name__)
        if spec.abort_signal and spec.abort_signal.is_aborted:
            await abort_run(self._runs, run_id, spec.abort_signal.reason)
        elif not state.finished:
            await self._temporal.start(self.__name__, replace(self._job, run_id=run_id))
        return state

    def _in_mode(self, following: Following, opening: Opening, after: int) -> AsyncGenerator[Any, None]:
        spec = self._spec
        outputs = self._outputs(following, opening, spec.response)
        if spec.gives_pieces:
            return spec.shaped(_never_doubled(_after(modes.native(outputs, spec.stream), after)))
        return spec.shaped(_after(outputs, after))

    async def _outputs(
        self, following: Following, opening: Opening, respond: Callable[[Outcome], Any]
    ) -> Outputs:
        def with_value(outcome: Outcome) -> Any:
            spec = self._spec
            if spec.output and not outcome.stop:  # the worker has accepted this very text
                outcome.value = value_in(outcome.text, *spec.output.read(spec.name, spec.output_mode), None)
            return respond(outcome)

        async with aclosing(following.outputs(await opening(), with_value)) as outputs:
            async for output in outputs:
                yield output

    def __repr__(self) -> str:
        return f"<remote agent {self.__name__}{signature(self._agent)}>"


def _checked(run_id: object) -> str:
    if not (isinstance(run_id, str) and 0 < len(run_id) <= MAX_RUN_ID_LENGTH and run_id.isprintable()):
        raise ConfigError(f"a run id is 1 to {MAX_RUN_ID_LENGTH} printable characters, not {run_id!r:.80}")
    return run_id


async def _after(outputs: Outputs, after: int) -> Outputs:
    seq = 0
    async with aclosing(outputs):
        async for output in outputs:
            if isinstance(output, EventYield):
                seq = output.origin.event_seq
            if seq > after or (seq == after and isinstance(output, ResponseYield)):
                yield output


async def _never_doubled(outputs: Outputs) -> Outputs:
    """Where streamed text goes out as the response, a model call cannot be shown as retried."""
    has_text = False
    async with aclosing(outputs):
        async for output in outputs:
            yield output
            if not (isinstance(output, EventYield) and output.origin.is_root):
                continue
            event = output.event
            if isinstance(event, LLMCallStartEvent):
                has_text = False
            elif isinstance(event, LLMChunkArriveEvent):
                has_text |= bool(event.delta)
            elif isinstance(event, LLMCallErrorEvent) and event.will_retry and has_text:
                origin = output.origin
                error = ModelConnectionError(
                    f"the reply broke off, and its text is void: {event.error_message}. The run goes on; "
                    f"attach({origin.session_id!r}, after={origin.event_seq}) gives the new reply."
                )
                error.messages = output.messages
                raise error
