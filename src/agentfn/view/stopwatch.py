"""How long something has worked, without the time in which all of its work waited for an answer."""

from dataclasses import dataclass


@dataclass(eq=False)
class Stopwatch:
    """Times are seconds since the epoch. A change costs one step for each stopwatch around this one."""

    outer: tuple["Stopwatch", ...] = ()
    worked: float = 0.0
    """The seconds up to `since`."""
    since: float | None = None
    """None while it stands still."""
    is_idle: bool = False
    """It times a wait in which nothing works, so it runs itself but stops those around it."""
    is_apart: bool = False
    """It times work that is not that of the stopwatch just around it, as a hook's is not its tool's."""
    is_paused: bool = False
    _working: int = 0
    _waiting: int = 0
    _apart: int = 0
    """These three count the stopwatches just inside this one."""
    _counts_as_waiting: bool | None = None
    """None before its start and after its end."""

    def read(self, time: float) -> float:
        return max(self.worked + (0 if self.since is None else time - self.since), 0)

    def start(self, time: float) -> None:
        self.is_paused = False
        self._settle(time, is_open=True)

    def pause(self, time: float) -> None:
        self.is_paused = True
        self._settle(time, is_open=True)

    def stop(self, time: float) -> None:
        self._settle(time, is_open=False)

    def reset(self, time: float) -> None:
        self.worked, self.since = 0.0, None if self.since is None else time

    def _settle(self, time: float, is_open: bool) -> None:
        is_held = self.is_paused or (self._waiting > 0 and not self._working)
        if (runs := is_open and not (is_held or self._apart)) != (self.since is not None):
            self.worked, self.since = self.read(time), time if runs else None
        before, now = self._counts_as_waiting, (is_held or self.is_idle) if is_open else None
        self._counts_as_waiting = now
        for outer in self.outer if now is not before else ():
            outer._waiting += (now is True) - (before is True)
            outer._working += (now is False) - (before is False)
            outer._apart += self.is_apart * ((now is not None) - (before is not None))
            outer._settle(time, outer._counts_as_waiting is not None)
