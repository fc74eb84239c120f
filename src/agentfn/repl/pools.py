"""All of a REPL's interpreters: which one a cell gets, whether it is sandboxed, and what it starts from."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from agentfn.errors import ConfigError, StoreError
from agentfn.loop.call_context import Conversation, OnlyTurn, TurnCallContext
from agentfn.memory.session import session_of
from agentfn.repl.cell import Cell
from agentfn.repl.execution import waiting_interpreters
from agentfn.repl.interpreter import Interpreter
from agentfn.repl.launching import Launcher
from agentfn.repl.places import Place, place_of, state_names
from agentfn.repl.pool import Pool
from agentfn.repl.sandbox.settings import Sandbox, check_system
from agentfn.repl.state.copies import Beginning, Snapshot
from agentfn.repl.state.keeper import Keeper
from agentfn.repl.state.visit import Visit
from agentfn.storage.databases.database import completed
from agentfn.storage.states import DamagedState, State, StoredState
from agentfn.tools.call_context import CallContext

STATE_MB = 256

_NO_SANDBOX_TO_SERVE = (
    "a PyRepl that users reach needs a sandbox, or else sandbox=False, which lets their cells do "
    "whatever this program can. There is none: {}"
)


@dataclass(frozen=True, repr=False)  # the environment may hold secrets
class Settings:
    """The arguments of a `PyRepl`, checked."""

    directory: str | None
    env: Mapping[str, str]
    has_tools: bool
    max_interpreters: int
    sandbox: bool | Sandbox | None
    shared: bool
    state_mb: float | None

    @property
    def state_bytes(self) -> int:
        return int((STATE_MB if self.state_mb is None else self.state_mb) * 2**20)

    @property
    def copy_bytes(self) -> int:
        """A copy is not stored, so it is made even where nothing is saved."""
        return max(self.state_bytes, STATE_MB * 2**20)

    def is_private(self, call_context: CallContext) -> bool:
        return self.state_mb is None and call_context.redactor is not None


class Pools:
    """`owner` is the `PyRepl`, and `copies_key` is what a fork's copy of its variables is filed under."""

    def __init__(self, settings: Settings, owner: object, copies_key: object) -> None:
        self._settings, self._owner, self._copies_key = settings, weakref.ref(owner), copies_key
        given, directory = settings.sandbox, settings.directory
        self._sandbox = Sandbox() if given is True else given or None
        # All users share the working directory, so what one wrote there the others could read.
        self._served_sandbox = (
            Sandbox(read=[directory] if directory else []) if given is None else self._sandbox
        )
        self._is_served = False
        self._pools: dict[Sandbox | None, Pool] = {}
        self._pool(self._sandbox)  # a sandbox that cannot be had is reported now

    def prepare_to_serve(self) -> None:
        self._pool(self._served_sandbox)
        self._is_served = True

    def close(self) -> None:
        for pool in [*self._pools.values()]:
            pool.close(wait=True)

    def sandbox_for(self, call_context: CallContext) -> Sandbox | None:
        # A call that knows no turn may come from a thread that a user's tool has started.
        is_unknown = self._is_served and not isinstance(call_context, TurnCallContext)
        return self._served_sandbox if call_context.has_user or is_unknown else self._sandbox

    def pool_for(self, call_context: CallContext) -> Pool:
        """A ConfigError says why there is none."""
        return self._pool(self.sandbox_for(call_context))

    def place_of(self, call_context: CallContext) -> Place:
        return place_of(call_context, self._settings.shared)

    def submit(self, cell: Cell, call_context: CallContext) -> Interpreter:
        pool, place = self.pool_for(call_context), self.place_of(call_context)
        # A plain interpreter never starts from a sandboxed one, whose state may run anything as it loads.
        hosts = [each.interpreter(None) for each in dict.fromkeys([pool, self._pool(self._sandbox)])]
        hosts = hosts[place.key is None :]
        for host in filter(None, hosts):
            if cell.code is None and place.key is None:  # or the next cell would start from this one
                host.submit(Cell(None))
            elif not self._settings.shared:
                cell.beginnings.append(
                    partial(host.copy, self._settings.copy_bytes, host in waiting_interpreters())
                )
        cell.is_private = self._settings.is_private(call_context)
        if place.conversation and place.key is not None:
            cell.visit = self._visit(place.conversation, call_context)
            is_last = any(isinstance(plugin, OnlyTurn) for plugin in place.conversation.turn.plugins)
            cell.visit.on_close[pool] = partial(pool.end, place.key) if is_last else pool.close_excess
        return pool.submit(cell, place, partial(self._new_keeper, place.conversation, call_context))

    async def saved_state(self, call_context: TurnCallContext) -> State | None:
        """The one that a new interpreter would be given."""
        stored = self._visit(call_context.conversation(), call_context).stored
        with suppress(DamagedState, StoreError):
            if stored and self._settings.state_bytes and (state := (await completed(stored.read()))[1]):
                return state if self.sandbox_for(call_context) or not state.is_sandboxed else None
        return None

    def _visit(self, conversation: Conversation, call_context: CallContext) -> Visit:
        plugins = conversation.turn.plugins
        visit = next((each for each in plugins if isinstance(each, Visit) and each.owner is self), None)
        if visit is None:
            session, stored = session_of(conversation.turn), None
            if session is not None:
                names = state_names(self._owner(), conversation, call_context.agent_name)
                stored = session.stored_state(names, conversation.id)
            plugins.append(visit := Visit(self, conversation, stored))
        return visit

    def _new_keeper(self, conversation: Conversation | None, call_context: CallContext) -> Keeper:
        limit = self._settings.state_bytes
        if not (conversation and (session := session_of(conversation.turn))):
            return Keeper()
        names = state_names(self._owner(), conversation, call_context.agent_name)
        inherited: Beginning | StoredState | None = session.inherited(self._copies_key, names)
        if isinstance(inherited, StoredState):
            inherited = partial(_read_only, inherited) if limit else None
        return Keeper(limit, inherited)

    def _pool(self, sandbox: Sandbox | None) -> Pool:
        if sandbox not in self._pools:
            try:
                launcher = self._launcher_for(sandbox)
            except ConfigError as error:
                if sandbox is self._sandbox:
                    raise
                raise ConfigError(_NO_SANDBOX_TO_SERVE.format(error)) from None
            pool = self._pools.setdefault(sandbox, Pool(launcher, self._settings.max_interpreters))
            weakref.finalize(self._owner(), pool.close, wait=False)
        return self._pools[sandbox]

    def _launcher_for(self, sandbox: Sandbox | None) -> Launcher:
        given = self._settings.directory, self._settings.env, self._settings.has_tools
        if sandbox is None:
            return Launcher(*given)
        check_system()
        from agentfn.repl.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap(sandbox, *given)


def _read_only(stored: StoredState) -> Snapshot | None:
    state = stored.read().result()[1]
    return Snapshot("saved", state, stored.contents) if state else None
