"""The plugins for a chat agent's memory options. Memory is imported only if it is used."""

import asyncio
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

from msgspec import UNSET

from agentfn.agents.spec import AgentSpec
from agentfn.events.base import ReActEvent
from agentfn.events.types import ReactStartEvent
from agentfn.loop.call_context import OnlyTurn, refuse_strays
from agentfn.loop.plugin import Draft, Plugin, TurnHandle
from agentfn.messages.from_history import steps_of
from agentfn.messages.steps import Extended
from agentfn.tools.toolkit import owners_in
from agentfn.user_code import in_thread

if TYPE_CHECKING:
    from agentfn.memory.forks import Respawn
    from agentfn.memory.lease import Lease, OneCallLease
    from agentfn.memory.reference import SelfReference
    from agentfn.memory.users.account import Account
    from agentfn.storage.users.news import Setting

RECAPS_OF_AN_AGENT = 1000
"""How many summaries an agent without memory keeps in the process, for all its conversations."""
RECAPS_OF_A_KEY = 2
"""A key keeps two summaries: one of a history that the caller gave, and one of a stopped compaction."""

RESUMED = (
    "This turn was interrupted and has been resumed. Any running forks from before the interruption are gone."
)

_one_call: ContextVar["OneCall | None"] = ContextVar("one_call", default=None)


def store_or_default(reference: "SelfReference | None") -> "SelfReference":
    from agentfn.memory.reference import default_reference

    return reference or default_reference()


def give_store_to_tools(spec: AgentSpec) -> None:
    """Give a REPL its agent's store, which cells that the host runs outside any turn then use."""
    if spec.store or spec.memory_key:
        for owner in owners_in(spec.toolkit):
            owner.adopt_store(store_or_default(spec.store))


def account_in(reference: "SelfReference", spec: AgentSpec) -> "Account | None":
    """That of the spec's user, if it has one."""
    if spec.call.meter is None:
        return None
    from agentfn.memory.conversations import store_of
    from agentfn.memory.users.account import Accounts

    assert isinstance(spec.call.meter, Accounts)
    return spec.call.meter.find(spec.user_id, store_of(reference))


def lease_for(spec: AgentSpec, reference: "SelfReference") -> "Lease":
    """A lease on the key or, for a child that has not been given its key, on one that is derived from it."""
    from agentfn.memory.lease import DerivedLease, Lease, OneCallLease
    from agentfn.storage.keys import full_key

    name = spec.key_name or ""
    key = spec.call.key or full_key(spec.user_id, name)
    if spec.key_is_given:
        return Lease(reference, key)
    if spec.call.owner is None:
        if spec.user_id is None:
            refuse_strays(f"the memory of {spec.name}", "give the agent its user or its key with using()")
        return Lease(reference, key)
    owner = spec.call.owner()
    owners = store_or_default(owner.parent.store) if owner.parent else reference
    if Lease(owners, owner.key).place == (own := Lease(reference, key)).place:
        return own  # it asks for the very conversation that it runs in, which the lease refuses
    if owner.parent is None and (call := _one_call.get()):
        return OneCallLease(reference, name, owner.key, call.helpers, call.is_over)
    derived = DerivedLease(reference, name, owners, owner.key)
    derived.parents_account = account_in(owners, owner.parent) if owner.parent else None
    return derived


class OneCall(OnlyTurn):
    """Deletes the memory of a typed function's nested agents after its call, which nothing can continue."""

    def __init__(self) -> None:
        self.helpers: list[OneCallLease] = []
        self._loop: asyncio.AbstractEventLoop | None = None

    def is_over(self) -> bool:
        return (loop := self._loop) is None or loop.is_closed()

    async def enter(self, turn: TurnHandle) -> None:
        self._loop = asyncio.get_running_loop()
        _one_call.set(self)

    async def close(self) -> None:
        used, self.helpers[:], self._loop = {each.place: each for each in self.helpers}, [], None
        for lease in used.values():
            await in_thread(lease.delete)


def memory_plugins(spec: AgentSpec, auto_compact: bool | None, respawn: "Respawn") -> list[Plugin]:
    key, call = spec.memory_key, spec.call
    resumption: list[Plugin] = [_Resumption(key is None)] if call.start is None or call.earlier else []
    if key is None and not auto_compact:
        return resumption
    from agentfn.memory.compaction import Compactor
    from agentfn.memory.summaries.recaps import Recaps

    if key is None and call.owner and not call.history:  # its summaries must not outlast its conversation
        return [Compactor(True, Recaps(RECAPS_OF_A_KEY)), *resumption]
    if key is None:
        spec.shared.recaps = spec.shared.recaps or Recaps(RECAPS_OF_AN_AGENT)
        return [Compactor(True, spec.shared.recaps), *resumption]
    from agentfn.memory.lease import Copy, Lease
    from agentfn.memory.session import SelfRefSession

    reference, lease = store_or_default(spec.store), call.lease
    if isinstance(lease := lease or lease_for(spec, reference), Lease):
        lease.account, lease.agent = account_in(reference, spec), (call.handed_by or spec).name
        lease = lease if call.lease or call.copies is None else Copy(lease, call.copies)
    recaps = Recaps(RECAPS_OF_A_KEY)
    compactor = Compactor(auto_compact is not False, recaps)
    history_given = call.history is not None
    session = SelfRefSession(
        reference, lease, respawn, history_given, partial(_setting, spec), recaps, compactor.recall
    )
    return [session.forks, session, compactor, *resumption]


def _setting(spec: AgentSpec) -> "Setting":
    from agentfn.storage.users.news import Setting

    first = spec.call.handed_by or spec
    assert isinstance(first, AgentSpec)
    shared, deps = spec._clean(first.params_for_children), first.options["deps"]
    is_given = "deps" in first.set_by_using or first.call.owner is not None
    return Setting(spec.call.run_data, None, shared, deps is not UNSET and deps is not None and is_given)


class _Resumption(Plugin):
    """Tells the model of a resumed turn what it has lost.

    Steps are not a turn's whole state: its deps, its retries and its running forks were only in the process.

    Args:
        from_history: There is no memory, so the steps must be made from the caller's history.
    """

    def __init__(self, from_history: bool) -> None:
        self._from_history = from_history
        self._told, self._in_prompt = False, ""

    async def enter(self, turn: TurnHandle) -> None:
        self._transcript = turn.transcript
        if self._from_history:
            turn.transcript.apply(*steps_of(turn.transcript.settled))

    def observe(self, event: ReActEvent) -> None:
        # After a pause the variables are there, or else the next cell's result reports their loss.
        if isinstance(event, ReactStartEvent) and self._transcript.ended == "paused":
            self._told = not ((pause := self._transcript.pause) and pause.had_forks)

    async def prepare(self, turn: TurnHandle, draft: Draft) -> None:
        if turn.start is None and not self._told and (owners := owners_in(turn.toolkit)):
            states = [await owner.after_interruption() for owner in dict.fromkeys(owners)]
            text = f"<resumed>\n{' '.join(filter(None, [RESUMED, *states]))}\n</resumed>"
            text = redactor.text(text) if (redactor := turn.spec.redactor) else text
            history, notice = turn.transcript.settled, {"role": "user", "content": text}
            # After a reply, a new system prompt would void that reply's reasoning and cache.
            self._in_prompt = "" if any(message["role"] == "assistant" for message in history) else text
            if not self._in_prompt and history[-1] != notice:
                await turn.record(Extended([notice]))
        self._told = True
        if self._in_prompt:
            draft.prompt.notice = self._in_prompt
