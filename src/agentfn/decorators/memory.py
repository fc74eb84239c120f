"""A chat agent's memory options, as plugins for its turns. Memory is imported only if it is used."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentfn.decorators.agent import CallOptions
from agentfn.loop.plugin import Draft, Plugin
from agentfn.loop.turn import Turn
from agentfn.messages.steps import Extended
from agentfn.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from agentfn.memory.forks import Respawn
    from agentfn.memory.lease import Lease, Scratch
    from agentfn.memory.recaps import Recaps
    from agentfn.memory.reference import SelfReference

RECAPS_OF_AN_AGENT = 1000
"""Without memory, the summaries of all conversations are kept in the process."""
RECAPS_OF_A_KEY = 2
"""One of the caller's own history, and one of a compaction that was stopped."""

REPL_LOST = (
    "<resumed>\nThis turn was interrupted and has been resumed. The REPL's variables and any running forks "
    "from before the interruption are gone.\n</resumed>"
)


def _repls_in(toolkit: Toolkit) -> list[Any]:
    owners = (getattr(tool.func, "__self__", None) for tool in toolkit.by_name.values())
    return [owner for owner in owners if hasattr(owner, "_use_memory")]


class MemoryOptions:
    def __init__(
        self, reference: "SelfReference | None", key: str | None, auto_compact: bool | None, toolkit: Toolkit
    ) -> None:
        self._reference = reference
        self._key = key
        self._auto_compact = auto_compact
        self._repls = _repls_in(toolkit)
        self._recaps: Recaps | None = None
        if reference is not None or key is not None:
            from agentfn.memory.reference import SelfReference
            from agentfn.memory.store import check_key

            if not isinstance(reference, SelfReference | None):
                raise TypeError(f"self_reference must be a SelfReference, not {type(reference).__name__}")
            if key is not None:
                check_key(key)
            self._bind_repls()

    def key_for(self, agent_name: str, options: CallOptions) -> str | None:
        """The call's memory key; None if memory is off."""
        if options.self_reference_key is not None:
            return options.self_reference_key
        return self._key or (agent_name if self._reference else None)

    def plugins(
        self, key: str | None, history_given: bool, respawn: "Respawn", hold: "Lease | Scratch | None"
    ) -> list[Plugin]:
        if key is None and not self._auto_compact:
            return []
        from agentfn.memory.compaction import Compactor
        from agentfn.memory.recaps import Recaps

        if key is None:
            self._recaps = self._recaps or Recaps(RECAPS_OF_AN_AGENT)
            return [Compactor(True, self._recaps)]
        from agentfn.memory.lease import Lease
        from agentfn.memory.session import SelfRefSession
        from agentfn.memory.store import check_key

        reference = self._bind_repls()
        hold = hold or Lease(reference, check_key(key))
        recaps = Recaps(RECAPS_OF_A_KEY)
        compactor = Compactor(self._auto_compact is not False, recaps)
        return [SelfRefSession(reference, hold, respawn, history_given, recaps, compactor.recall), compactor]

    def _bind_repls(self) -> "SelfReference":
        from agentfn.memory.reference import default_reference

        reference = self._reference or default_reference()
        for repl in self._repls:
            repl._use_memory(reference)
        return reference


class Resumption(Plugin):
    """Gives a resumed turn its stored template values, and tells the model what it has lost."""

    def __init__(self, instructions: Callable[[Mapping[str, Any] | None], str] | None) -> None:
        self._instructions = instructions
        self._repl_lost = False

    async def open(self, turn: Turn) -> None:
        if turn.start is None:
            if self._instructions and turn.transcript.turn:
                turn.prompt.instructions = self._instructions(turn.transcript.turn.template_params)
            self._repl_lost = bool(_repls_in(turn.settings.toolkit))

    async def prepare(self, turn: Turn, draft: Draft) -> None:
        if not self._repl_lost:
            return
        self._repl_lost, history = False, turn.transcript.settled
        notice = {"role": "user", "content": REPL_LOST}
        if not any(message["role"] == "assistant" for message in history):
            turn.prompt.notice = draft.prompt.notice = REPL_LOST
        elif history[-1] != notice:  # a new system prompt would void the earlier replies' reasoning and cache
            await turn.record(Extended([notice]))
