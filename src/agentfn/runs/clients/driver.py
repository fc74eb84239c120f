"""What differs between running a run in this process and running it on Temporal."""

from typing import Protocol

from agentfn.storage.runs.state import State


class Driver(Protocol):
    quiet_seconds: float
    """After this long without news, a reader calls `look_after`."""

    async def connect(self) -> None:
        """Fail now if no run could be launched, so that none is left behind."""

    async def launch(self, state: State, is_new: bool) -> None:
        """Start making attempts at a run. Unless `is_new`, another caller has already stored or woken it."""

    async def look_after(self, state: State) -> None:
        """Make sure that a run which has been silent is still being worked on."""
