"""A terminal that scrolls as usual, with a few lines at the bottom that are redrawn in place."""

import asyncio
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

from rich.cells import cell_len
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments

from agentfn.ui.drawing.blocks import behind
from agentfn.ui.drawing.flow import Flow, Frame, Line
from agentfn.ui.text import printable


class Screen:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.frame = Frame(console, math.inf)
        self._live: Live | None = None
        self._while_live = ExitStack()

    def wrapped(self, text: str, style: str = "", lead: str = "", margin: str | None = None) -> list[Line]:
        """Wrap text to the screen. `lead` starts its first line, and `margin` the others."""
        lead = printable(lead)
        lines = Flow(text, style).lines(self.frame, self.console.width - cell_len(lead)) or [[]]
        return behind(margin or " " * cell_len(lead), style or "none", lines, lead) if lead else lines

    def print(self, lines: list[Line]) -> None:
        """Print permanent lines, above the ones that are redrawn."""
        if lines:
            self.console.print(_joined(lines), crop=False)

    def redraw(self, lines: list[Line], above: list[Line]) -> None:
        """Replace the lines at the bottom and print `above` permanently, in one write."""
        if self._live is None:
            # Live redirects what the program prints, so that it appears above these lines.
            live = Live(
                console=self.console, auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()
            )
            self._live = self._while_live.enter_context(live)
            if sys.platform != "win32":
                _turn_off_echo(self._while_live)
                _before_suspension(self.rest, self._while_live)
            self.console.show_cursor()  # Live hides the cursor, and a kill would leave it hidden
        self._live.update(_joined(lines[-max(self.console.height - 1, 1) :]), refresh=not above)
        self.print(above)

    def rest(self) -> None:
        """Take the redrawn lines away, and leave the terminal to whoever writes or asks next."""
        if self._live is not None:
            self._live.update(_joined([]))
            self._live = None
            self._while_live.close()


def _joined(lines: list[Line]) -> Segments:
    return Segments([segment for line in lines for segment in (*_unpadded(line), Segment.line())])


def _unpadded(line: Line) -> Line:
    """Strip trailing spaces, which would be copied with the text and wrap in a narrower window."""
    line = [*line]
    while line and not line[-1].text.strip() and not (line[-1].style and line[-1].style.bgcolor):
        line.pop()
    return line


def _turn_off_echo(until: ExitStack) -> None:
    """An echoed Enter would move the cursor and leave old lines behind."""
    import termios

    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) == os.getpgrp():  # a background job would be stopped for trying
            before = termios.tcgetattr(0)
            termios.tcsetattr(0, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
            until.callback(termios.tcsetattr, 0, termios.TCSANOW, before)


def _before_suspension(tidy: Callable[[], None], until: ExitStack) -> None:
    """Call `tidy` before Ctrl+Z suspends us, because the shell's output would displace redrawn lines."""

    def suspend() -> None:
        tidy()  # this also restores the signal's usual handler
        signal.raise_signal(signal.SIGTSTP)

    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGTSTP, lambda *_: loop.call_soon_threadsafe(suspend))
    until.callback(signal.signal, signal.SIGTSTP, before)
