"""One turn's use of one REPL."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from agentfn.loop.call_context import Conversation
from agentfn.loop.plugin import Plugin
from agentfn.repl.state.keeper import Keeper
from agentfn.storage.states import Claim, StoredState

_ABORT_CHECK_SECONDS = 0.005


class Visit(Plugin):
    """It joins the turn at its first cell, and holds it, with its memory key, until the last one is saved."""

    def __init__(self, owner: object, conversation: Conversation, stored: StoredState | None) -> None:
        self.owner, self.stored, self._is_aborted = owner, stored, conversation.is_aborted
        self.on_close: dict[object, Callable[[], object]] = {}
        self._claim: tuple[Keeper, Future[Claim]] | None = None
        self._latest_save: Future[None] | None = None
        self._has_run = False

    def claim_for(self, keeper: Keeper) -> Future[Claim] | None:
        """One claim serves the whole turn, since no other can have the memory key meanwhile."""
        if self.stored is None:
            return None
        known, claim = self._claim or (None, Future())
        if known is not keeper or (claim.done() and claim.exception()):
            self._claim = keeper, (claim := keeper.claim(self.stored))
        return claim

    def is_first_cell(self) -> bool:
        was_first, self._has_run = not self._has_run, True
        return was_first

    def wait_for(self, save: Future[None]) -> None:
        self._latest_save = save

    async def finish(self) -> None:
        if self._latest_save and not self._latest_save.done():
            saved = asyncio.wrap_future(self._latest_save)
            while not (saved.done() or self._is_aborted()):
                await asyncio.wait([saved], timeout=_ABORT_CHECK_SECONDS)

    async def close(self) -> None:
        for end in self.on_close.values():
            end()
