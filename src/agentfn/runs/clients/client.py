"""The interface that `BackgroundAgent` and `RemoteAgent` share."""

import asyncio
import copy
import os
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from inspect import signature
from typing import Any, Generic, Literal, Self, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from agentfn.agents import return_modes
from agentfn.agents.answers.typed_answer import value_in
from agentfn.agents.chat import ChatAgent, spec_of, spec_of_call
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.deferred.approved import check_deps, check_tool
from agentfn.agents.deferred.deciding import find_call, store_decision
from agentfn.agents.for_user import accounts_of
from agentfn.agents.inbox import user_message
from agentfn.agents.memory import account_in, lease_for, store_or_default
from agentfn.agents.options import CHAT_OPTIONS
from agentfn.errors import ConfigError, LeaseLostError, ModelConnectionError
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs, ResponseYield, final
from agentfn.events.types import LLMCallErrorEvent, LLMCallStartEvent, LLMChunkArriveEvent, Status
from agentfn.loop.controls.abort import AbortSignal
from agentfn.memory.conversations import store_of
from agentfn.memory.lease import DerivedLease, linked
from agentfn.memory.reference import SelfReference
from agentfn.messages.history import digest
from agentfn.messages.jsontext import to_json
from agentfn.pending import Decision
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.attempts.unattended import abort_run
from agentfn.runs.clients.answering import answer_run, checked_questions
from agentfn.runs.clients.couriers import nudge_couriers
from agentfn.runs.clients.following import Driver, Following, Opening, Respond
from agentfn.runs.clients.screening import screen, screened_message
from agentfn.runs.stored import stored_call
from agentfn.runs.stored.log import Runs
from agentfn.runs.stored.reader import end_in
from agentfn.runs.stored.stored_call import StoredCall, redacted_answer, request_for, stored_answer
from agentfn.storage.databases.database import completed
from agentfn.storage.deleting import hold_key
from agentfn.storage.owners import Ownership, share_user
from agentfn.storage.query import Query
from agentfn.storage.runs import client_writes
from agentfn.storage.runs.log import Admit
from agentfn.storage.runs.state import State, UnknownRun
from agentfn.storage.schema import OWN_KEY
from agentfn.storage.users import approvals
from agentfn.tools.call_context import CallContext, running_call
from agentfn.user_code import run_blocking

MAX_RUN_ID_LENGTH = 200
_READERS_KEYWORDS = ("_abort_signal", "_approve")

Y = TypeVar("Y")
Keywords = dict[str, Any]


class RunClient(Generic[Y]):
    """Starts, reads and directs one agent's runs. Leaving a stream does not stop its run."""

    def __init__(self, served: AgentWithSetup, runs: Runs, driver: Driver, kind: str) -> None:
        self._served, self._agent, self._spec = served, served.agent, served.spec
        self._run_log, self._driver, self._kind = runs, driver, kind
        self.__name__ = served.name

    def using(self, *, user_id: str | int | None) -> Self:
        """Give a client for one user. Its runs and their ids are that user's own, and it sees no others."""
        if self._spec.user_id is not None:
            raise ConfigError(f"this client of {self.__name__} is one user's already")
        twin, served = copy.copy(self), copy.copy(self._served)
        twin._agent = served.agent = self._agent.using(user_id=user_id)
        twin._served, twin._spec = served, spec_of(served.agent)
        served.spec = twin._spec
        return twin

    def __call__(
        self, /, *args: Any, _run_id: str | None = None, _run_data: Any = None, **kwargs: Any
    ) -> AsyncGenerator[Y, None]:
        opening = self._prepare(args, kwargs, _run_id, _run_data, has_reader=True)
        return self._in_mode(kwargs, opening, after=0)

    async def run(
        self, /, *args: Any, _run_id: str | None = None, _run_data: Any = None, **kwargs: Any
    ) -> ResponseYield:
        """Start a run with the agent's arguments, wait until it ends or pauses, and give its result.

        `_run_id` chooses the run's id, which is otherwise random. `_run_data` is JSON data for `setup`.
        """
        opening = self._prepare(args, kwargs, _run_id, _run_data, has_reader=True)
        return await final(self._outputs(kwargs, opening, self._spec.answer))

    def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
        """Start a run as `run` does, but block until it ends or pauses, and give its result."""
        return run_blocking(self.run(*args, **kwargs))

    async def start(
        self, /, *args: Any, _run_id: str | None = None, _run_data: Any = None, **kwargs: Any
    ) -> str:
        """Start a run with the agent's arguments, and give its id without waiting for it. `attach` reads it.

        `_run_id` chooses the id, and the same call with the same id starts nothing new. `_run_data` is JSON
        data for `setup`.
        """
        state = await self._prepare(args, kwargs, _run_id, _run_data, has_reader=False)()
        return _run_id if _run_id and state.user == (self._user or "") else state.id

    def attach(self, run_id: str, after: int = 0, **keywords: Any) -> AsyncGenerator[Y, None]:
        """Yield a run's outputs until it ends or pauses. It works on an ended run too.

        To go on where you left off, give the last `output.origin.event_seq` as `after`. The keywords may be
        `_abort_signal` and `_approve`. Leaving the loop does not stop the run.
        """
        if unknown := keywords.keys() - _READERS_KEYWORDS:
            raise TypeError(f"attach() takes _abort_signal and _approve, not {', '.join(sorted(unknown))}")
        if type(after) is not int or after < 0:
            raise ConfigError(f"after must be an event_seq, a whole number of at least 0, not {after!r}")

        async def opening() -> State:
            state = await self._state_once_there(run_id)
            if after > state.last_seq:
                raise ConfigError(f"the run {run_id!r} has no event {after}; its latest is {state.last_seq}")
            return state

        _checked(run_id)
        return self._in_mode(keywords, opening, after)

    async def abort(self, run_id: str, reason: str = "") -> None:
        """Stop a run for good, also a paused one. It does not wait for a running one to end."""
        run_id = (await self._state(run_id)).id
        await abort_run(self._run_log, run_id, await self._clean_reason(run_id, reason))

    async def send(self, run_id: str, message: Any) -> bool:
        """Add a user message to a run, before its next model call. It gives False if it is paused or over."""
        return await self._steer(run_id, message)

    async def answer(self, run_id: str, answers: Mapping[str, Any]) -> list[str]:
        """Answer the calls that a run waits for, as in `{call.id: True}`, so that a paused run goes on.

        It gives the ids of the calls that were still waiting for these answers.
        """
        return await self._answer_run(run_id, answers, admit=None)

    async def decide(self, call_id: str, approved: bool, *, by: str | int, reason: str = "") -> Decision:
        """Approve or refuse a call to a tool with `approved_by`. The rest happens in the background.

        `call_id` is the `id` of a `DeferredCall`, and `by` that of the user who decides. It gives the stored
        decision, or raises `AlreadyDecidedError` if there is one already.
        """
        approval = await find_call(self._run_log.store, self.__name__, call_id, self._spec.user_id)
        setting = approval.request.setting
        # `setup` comes before anything is stored, so that the call still waits if it raises.
        spec = spec_of(await self._agent_for(setting.run_data, approval.shown.user_id))
        if self._kind == "background":  # a worker has deps and tools of its own
            check_deps(spec, setting)
            if approved is True and approval.shown.decision is None:
                check_tool(spec, approval)
        decision = await store_decision(
            self._run_log.store, approval, approved, by, reason, spec.redactor, True
        )
        self._driver.note_decision()
        nudge_couriers(self.__name__)
        return decision

    async def status(self, run_id: str) -> Status | Literal["running", "failed"]:
        """Say how a run stands: "running", "paused", "completed", "aborted", "limit" or "failed"."""
        state = await self._state(run_id)
        if state.error is not None or not state.finished:
            return "failed" if state.finished else "running" if state.is_running else "paused"
        return end_in(await self._run_log.batches(state, state.last_seq - 1, files=False)).status

    async def _steer(self, run_id: str, message: Any, admit: Admit | None = None, request: str = "") -> bool:
        message = user_message(message)
        if not (state := await self._state(run_id)).is_running:
            return False
        spec = await self._spec_of(state)
        steering = await screened_message(message, spec, self._run_log.reference, state.key)
        return await client_writes.send(self._run_log, state.id, steering, admit, request)

    async def _answer_run(self, run_id: str, answers: Mapping[str, Any], admit: Admit | None) -> list[str]:
        checked, state = CHAT_OPTIONS.checked("answers", answers), await self._state(run_id)
        questions = await checked_questions(self._run_log, state, checked)
        if state.finished:
            return []
        # `setup` comes before anything is stored, so that the calls still wait if it raises.
        redactor = (await self._spec_of(state)).redactor
        stored = {each: redacted_answer(stored_answer(answer), redactor) for each, answer in checked.items()}
        await self._driver.connect()
        answering = answer_run(self._run_log, self._driver.launch, state.id, stored, questions, admit)
        return await asyncio.shield(answering)

    async def _clean_reason(self, run_id: str, reason: str) -> str:
        """A reason to abort or to refuse, redacted. Both must work even if `setup` fails."""
        if not reason:
            return ""
        state = await self._run_log.state(run_id)
        try:
            redactor = (await self._spec_of(state)).redactor
        except Exception:
            return "its reason is withheld, because setup has failed"
        return redactor.text(str(reason)) if redactor else reason

    @property
    def _user(self) -> str | None:
        """The client's own, or else that of the turn in which it is used."""
        own: object = self._spec.options["user_id"]
        caller = running_call.get() if own is UNSET else None
        return caller.user_id if caller else self._spec.user_id

    async def _state(self, run_id: str) -> State:
        if (user := self._user) is None:
            return await self._run_log.state(_checked(run_id), self.__name__)
        for stored in (_stored_id(_checked(run_id), user), run_id):
            with suppress(UnknownRun):
                return await self._run_log.state(stored, self.__name__, user)
        raise UnknownRun(run_id)

    async def _state_once_there(self, run_id: str) -> State:
        """The run that reports a deferred call has that call's id, and may be yet to come."""
        while True:
            with suppress(UnknownRun):
                return await self._state(run_id)
            if not await completed(approvals.is_unfinished(self._run_log.store, run_id)):
                return await self._state(run_id)
            await asyncio.sleep(0.1)

    async def _agent_for(self, run_data: Any, user: Any) -> ChatAgent[..., Y]:
        return (await self._served.for_run(run_data, user))[0]

    async def _spec_of(self, run: State) -> ChatSpec:
        agent = await self._agent_for(await self._run_log.request_field(run.id, "run_data"), run.user or None)
        return _as_child(spec_of(agent), running_call.get())

    def _prepare(
        self, args: tuple[Any, ...], kwargs: Keywords, given: str | None, run_data: Any, has_reader: bool
    ) -> Opening:
        chosen = None if given is None else _checked(given)
        run_data = stored_call.checked_run_data(run_data)
        if kwargs.get("_ask") is not None:
            raise TypeError("a run cannot store _ask: answer its pause, or give the agent ask= in setup")
        caller, has_approver = running_call.get(), kwargs.get("_approve") is not None

        def spec_from(agent: ChatAgent[..., Y]) -> ChatSpec:
            spec = spec_of_call(agent, args, kwargs)
            if spec.toolkit is not spec_of(agent).toolkit:
                raise TypeError("a run cannot store a toolkit from _template_params: give it through setup")
            stored_call.check_keywords(spec, has_approver, has_reader)
            if caller and caller.redactor and not spec.redactor:
                raise ConfigError(
                    f"a run of {spec.name} cannot take this turn's redact hooks along, so give it its own"
                )
            return _as_child(spec, caller)

        # A wrong argument is raised at once, unless `setup` may still have to fill the template.
        known = None if self._served.setup else spec_from(self._agent)

        async def opening() -> State:
            spec = as_given = known or spec_from(
                await self._agent_for(run_data, self._spec.options["user_id"])
            )
            if user := spec.user_id:
                spec = spec.with_call(meter=accounts_of(spec).with_account(user, self._run_log.store))
            _check_quotas_hold(spec, self._run_log)
            spec.metered()  # raises here what the worker would
            if isinstance(lease := spec.key_name and lease_for(spec, self._run_log.reference), DerivedLease):
                await lease.locate()
                spec = replace(spec, key_is_given=True).with_call(key=lease.place[1])
            run_id = os.urandom(16).hex() if chosen is None else _stored_id(chosen, user)
            request = request_for(spec, run_data, has_approver, has_reader)
            await self._driver.connect()
            request = await screen(request, spec, self._run_log.reference)
            admit = await _link_run(as_given, self._run_log.reference, request.key)
            return await self._start_run(run_id, request, spec, admit)

        return opening

    async def _start_run(self, run_id: str, call: StoredCall, spec: ChatSpec, admit: Admit | None) -> State:
        async def start() -> State | LeaseLostError:
            try:
                return await self._launch(run_id, call, spec, admit)
            except LeaseLostError as error:
                return error  # a deletion also cancels the caller, and asyncio would log this as unread

        # Shielded, so that a caller who is cancelled leaves no run that nobody has launched.
        if isinstance(started := await asyncio.shield(start()), LeaseLostError):
            raise started
        return started

    async def _launch(self, run_id: str, call: StoredCall, spec: ChatSpec, admit: Admit | None) -> State:
        request = call.redacted(spec.redactor) if spec.redactor else call
        if (account := account_in(self._run_log.reference, spec)) and account.first:
            await account.open()
        agent = "" if call.key.startswith(OWN_KEY) else call.agent
        owner = Ownership(user, account.token if account else "", agent) if (user := spec.user_id) else None
        created = await client_writes.create(self._run_log, run_id, call.row, request, owner, admit)
        state, is_new = created or await self._run_log.state(run_id, self.__name__), created is not None
        if state.user != (user or ""):
            raise ConfigError(f"the run {run_id!r} is another user's; give this call an id of its own")
        if not is_new:
            (await self._run_log.request(run_id)).check_is_same(run_id, request)
        if (signal := spec.options["abort_signal"]) and signal.is_aborted:
            await abort_run(self._run_log, run_id, await self._clean_reason(run_id, signal.reason))
        elif state.is_running:
            await self._driver.launch(state, is_new)
        return state

    def _in_mode(self, given: Keywords, opening: Opening, after: int) -> AsyncGenerator[Y, None]:
        spec = self._spec
        outputs = self._outputs(given, opening, return_modes.last_response(spec))
        if return_modes.gives_pieces(spec):
            return return_modes.shaped(spec, _never_doubled(_after(return_modes.native(outputs), after)))
        return return_modes.shaped(spec, _after(outputs, after))

    def _outputs(self, keywords: Keywords, opening: Opening, respond: Respond) -> Outputs:
        def with_value(outcome: Outcome) -> Any:
            spec = self._spec
            if spec.output and outcome.has_value:  # the attempt has already validated this text
                answer_type = spec.output.read(spec.name, spec.options["output_mode"])
                outcome.value = value_in(outcome.text, *answer_type, None)
            return respond(outcome)

        own = {name: keywords.get(name) for name in _READERS_KEYWORDS}
        signal = self._spec.for_call(own).options["abort_signal"] or AbortSignal()
        reading = Following(self._run_log, self._driver, signal, own["_approve"], self._clean_reason)
        return reading.outputs(opening, with_value)

    def __repr__(self) -> str:
        return f"<{self._kind} agent {self.__name__}{signature(self._agent)}>"


async def _link_run(spec: ChatSpec, reference: SelfReference, key: str) -> Admit | None:
    """Have a run deleted with the conversation that has started it. Gives a check that it exists."""
    if spec.call.owner is None or (spec.key_name and spec.key_is_given):
        return None
    owner, store = spec.call.owner(), store_of(reference)
    owners = store_of(store_or_default(owner.parent.store)) if owner.parent else store
    token = await completed(store.token(key))  # a deletion that follows the link voids it, in any store
    await linked(owners, owner.key, spec.key_name or key, store, key)

    def admit(query: Query) -> None:
        share_user(query, spec.user_id or "")  # an erasure also locks the user before the key
        hold_key(key, token, query)

    return admit


def _as_child(spec: ChatSpec, caller: CallContext | None) -> ChatSpec:
    """A run outlives the turn that starts it, so it inherits only what keeps users apart."""
    child: ChatSpec = caller.adopt(spec) if caller else spec
    return child


def _check_quotas_hold(spec: ChatSpec, runs: Runs) -> None:
    """A run is counted only for its own user in its own store, and must not be a way round a quota."""
    meter = accounts_of(spec)
    own = [account for account, _ in meter.quotas if spec.user_id in (None, account.user)]
    if any(account is not meter.find(spec.user_id, runs.store) for account in own):
        raise ConfigError(
            f"a run of {spec.name} would escape this turn's quota. Start it for a user, and in the "
            "store in which that is counted."
        )


def _stored_id(chosen: str, user: str | None) -> str:
    """A digest, because the id goes into Temporal's history, from which a user cannot be erased."""
    return chosen if user is None else digest(to_json([user, chosen]), 32)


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
    """Raise if a model call is retried after some of its text was yielded, which cannot be taken back."""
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
