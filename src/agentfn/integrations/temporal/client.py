"""`RemoteAgent`: an agent whose turns run on workers."""

import copy
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Generic, TypeVar

from temporalio.client import Client

from agentfn.decorators import modes
from agentfn.decorators.agent import CallOptions
from agentfn.decorators.blocking import run_blocking
from agentfn.decorators.chat import ChatAgent
from agentfn.decorators.memory import MemoryOptions
from agentfn.errors import ConfigError, ModelConnectionError
from agentfn.events.outputs import EventYield, Outputs, ResponseYield
from agentfn.events.types import LLMCallErrorEvent, LLMCallStartEvent, LLMChunkArriveEvent
from agentfn.integrations.temporal.following import Following, abort_run
from agentfn.integrations.temporal.runs import OWN_KEY, Request, Runs, State
from agentfn.integrations.temporal.watch import Watch
from agentfn.integrations.temporal.worker import checked_agent
from agentfn.integrations.temporal.workflow import JOB_VERSION, Job, Temporal
from agentfn.memory.store import check_key
from agentfn.messages.jsontext import to_data
from agentfn.tools.toolkit import Toolkit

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
        self.__name__ = agent.__name__
        self._job = Job(JOB_VERSION, "", heartbeat_timeout, max_attempts)
        self._runs, self._temporal = Runs(memory), Temporal(temporal)
        self._watch = Watch(self._runs)

    def __call__(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> AsyncGenerator[Y, None]:
        return self._in_mode(*self._prepare(args, kwargs, _run_id), after=0)

    async def run(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> ResponseYield:
        """Run a turn to its end, and give the final text with the whole history."""
        return await modes.final(_outputs(*self._prepare(args, kwargs, _run_id)))

    def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
        """`run`, blocking."""
        return run_blocking(self.run(*args, **kwargs))

    async def start(self, /, *args: Any, _run_id: str | None = None, **kwargs: Any) -> str:
        """Start a turn without reading it, and give its run id."""
        run_id = _checked(os.urandom(16).hex() if _run_id is None else _run_id)
        arguments, options = self._agent._bind(args, kwargs)
        if options.abort_signal or options.approve:
            raise TypeError("start() does not stay to abort or approve: give those keywords to attach()")
        request = self._request(arguments, options, client_approves=self._agent._settings.approve is None)
        await self._start(run_id, request, options)
        return run_id

    def attach(self, run_id: str, after: int = 0, **keywords: Any) -> AsyncGenerator[Y, None]:
        """A run's outputs from after the event whose `event_seq` is `after`, also if it has ended."""
        if unknown := keywords.keys() - {"_abort_signal", "_approve"}:
            raise TypeError(f"attach() takes _abort_signal and _approve, not {', '.join(sorted(unknown))}")
        if type(after) is not int or after < 0:
            raise ConfigError(f"after must be an event_seq, a whole number of at least 0, not {after!r}")
        following = self._following(_checked(run_id), self._agent._options(keywords))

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
        arguments, options = self._agent._bind(args, kwargs)
        request = self._request(arguments, options, client_approves=options.approve is not None)
        return self._following(run_id, options), lambda: self._start(run_id, request, options)

    def _following(self, run_id: str, options: CallOptions) -> Following:
        return Following(
            self._runs, self._watch, self._temporal, run_id, options.abort_signal, options.approve
        )

    def _request(self, arguments: dict[str, Any], options: CallOptions, client_approves: bool) -> Request:
        agent, token = copy.copy(self._agent), os.urandom(16).hex()
        key = agent._memory.key_for(self.__name__, options)
        if key is not None and check_key(key).startswith(OWN_KEY):
            raise ConfigError(f"memory keys that start with {OWN_KEY!r} are reserved")
        agent._memory = MemoryOptions(None, None, None, Toolkit([]))
        turn = agent._start(arguments, replace(options, self_reference_key=None))
        assert turn.start is not None
        turn.start.run_id = token
        has_history = arguments.get(agent._history_param or "") is not None
        return Request(
            agent=self.__name__,
            key=key or OWN_KEY + token,
            start=turn.start,
            history=turn.transcript.settled if has_history else None,
            arguments={name: to_data(v) for name, v in arguments.items() if name != agent._history_param},
            too_long_to_file=bool(options.too_long_to_file),
            client_approves=client_approves,
        )

    async def _start(self, run_id: str, request: Request, options: CallOptions) -> State:
        await self._temporal.client()  # so that a wrong address leaves nothing behind
        await self._runs.create(run_id, request)
        state = await self._runs.state(run_id, self.__name__)
        if options.abort_signal and options.abort_signal.is_aborted:
            await abort_run(self._runs, run_id, options.abort_signal.reason)
        elif not state.finished:
            await self._temporal.start(self.__name__, replace(self._job, run_id=run_id))
        return state

    def _in_mode(self, following: Following, opening: Opening, after: int) -> AsyncGenerator[Any, None]:
        agent, outputs = self._agent, _outputs(following, opening)
        if agent._mode == "raw":
            following.respond = lambda ended: modes.raw_message(ended.reply, ended.final_text)
        if agent._mode == "raw" or (agent._mode == "text" and agent._events):
            outputs = _after(outputs, after)
        else:
            outputs = _never_doubled(_after(modes.native(outputs, agent._settings.stream), after))
        return outputs if agent._events else modes.pairs(outputs, as_text=agent._mode == "text")

    def __repr__(self) -> str:
        return f"<remote agent {self.__name__}{self._agent._signature}>"


def _checked(run_id: object) -> str:
    if not (isinstance(run_id, str) and 0 < len(run_id) <= MAX_RUN_ID_LENGTH and run_id.isprintable()):
        raise ConfigError(f"a run id is 1 to {MAX_RUN_ID_LENGTH} printable characters, not {run_id!r:.80}")
    return run_id


async def _outputs(following: Following, opening: Opening) -> Outputs:
    async with aclosing(following.outputs(await opening())) as outputs:
        async for output in outputs:
            yield output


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
