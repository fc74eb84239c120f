"""One turn's use of one REPL."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from agentfn.loop.call_context import Conversation
from agentfn.loop.plugin import Plugin
from agentfn.repl.state.keeper import Keeper
from agentfn.storage.states import Claim, StoredState

_ABORT_CHECK_SECONDS = 0.005


class Save:
    """The saving of what a cell has left. It does not begin by itself, so that the result can go first.

    Args:
        start: Has the work done on a thread, and sets the future when that has ended, however it went.
    """

    def __init__(self, start: Callable[[Future[None]], None]) -> None:
        self._unused, self._done = [start], Future[None]()

    def begin(self) -> Future[None]:
        """Any thread may call this, any number of times."""
        with suppress(IndexError):
            self._unused.pop()(self._done)
        return self._done


class Visit(Plugin):
    """It joins the turn at its first cell, and holds it, with its memory key, until the last one is saved."""

    def __init__(self, owner: object, conversation: Conversation, stored: StoredState | None) -> None:
        self.owner, self.stored, self._is_aborted = owner, stored, conversation.is_aborted
        self.on_close: dict[object, Callable[[], object]] = {}
        self._claim: tuple[Keeper, Future[Claim]] | None = None
        self.latest_save: Save | None = None
        self._has_run = self._is_closed = False
        self._channel = conversation.turn.channel

    @property
    def is_over(self) -> bool:
        return self._is_closed or self._channel.ended  # a task that a tool has left behind comes too late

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

    async def finish(self) -> None:
        if self.latest_save and not (saving := self.latest_save.begin()).done():
            saved = asyncio.wrap_future(saving)
            while not (saved.done() or self._is_aborted()):
                await asyncio.wait([saved], timeout=_ABORT_CHECK_SECONDS)

    async def close(self) -> None:
        self._is_closed, self._is_aborted = True, lambda: True  # an idle interpreter must not keep the turn
        for end in self.on_close.values():
            end()
