"""One shell command. A thread serves it, so it belongs to no event loop and outlasts any."""

import os
import selectors
import shutil
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import NamedTuple

from agentfn.coding.matcher import MAX_FILE_BYTES
from agentfn.repl.launching import Child, Launcher

Start = Callable[[Sequence[str], Sequence[int]], Child]

_READ_SIZE = 2**18
MAX_UNREAD_BYTES = MAX_FILE_BYTES - 2**21
"""With what the pipe still holds, the output stays a file that the file tools can read."""
_GRACE = 0.5
_SURVEY_SECONDS = 1.0

# The command gets no part of stderr, so that pipe closes exactly when this shell ends.
_RUN = '(exec "$0" -c "$1" 2>&1); exit $?'
_END_WITH_HOST = "(trap '' TERM; exec >/dev/null 2>&1; read _ </dev/fd/{}; pkill -9 -s 0; kill -9 0) &"


class Ending(NamedTuple):
    code: int | None
    reason: str | None = None
    """Why it did not end by itself. This follows "The command"."""


class Command:
    """It starts at once.

    Args:
        launcher: The one that `start` belongs to.
        is_job: It runs for long, so secrets that appear meanwhile are looked for.
    """

    def __init__(self, text: str, start: Start, launcher: Launcher, seconds: float, is_job: bool) -> None:
        self.text, self._start, self._seconds, self._is_job = text, start, seconds, is_job
        self._launcher, self._survey = launcher, launcher.survey
        self._unread, self._lock = bytearray(), threading.Lock()
        self._reason: str | None = None
        self.ended: Future[Ending] = Future()
        self.ended.set_running_or_notify_cancel()  # so that a reader who leaves does not cancel it
        # A sandbox dies with the thread that has started it.
        threading.Thread(target=self._serve, name="agentfn command", daemon=True).start()

    def stop(self, reason: str) -> None:
        self._reason = self._reason or reason

    def peek(self, start: int, end: int) -> bytes:
        with self._lock:
            return bytes(self._unread[start:end])

    def take(self, whole_lines: bool) -> bytes:
        """The output since the last call."""
        with self._lock:
            end = self._unread.rfind(b"\n") + 1 if whole_lines else len(self._unread)
            taken, self._unread = bytes(self._unread[:end]), self._unread[end:]
        return taken

    def _serve(self) -> None:
        try:
            self.ended.set_result(self._run())
        except Exception as error:
            self.ended.set_result(Ending(None, f"could not be run: {error}"))

    def _run(self) -> Ending:
        if self._survey:
            self._survey()
        if self._reason:
            return Ending(None, self._reason)
        with ExitStack() as stack:
            script, lifeline = _RUN, []
            if not self._survey:
                for end in (pipe := os.pipe()):
                    stack.callback(os.close, end)
                script, lifeline = f"{_END_WITH_HOST.format(pipe[0])} {_RUN}", [pipe[0]]
            shell = shutil.which("bash", path=os.defpath) or "/bin/sh"
            child = self._start(["/bin/sh", "-c", script, shell, self.text], lifeline)
            stack.callback(child.close)
            stack.callback(_signal, child, signal.SIGKILL)
            child.begin()
            reason = self._attend(child)
        if reason := child.planted() or reason:
            self._launcher.tidy_up()
        return Ending(child.process.returncode, reason)

    def _attend(self, child: Child) -> str | None:
        """Read the output until the command ends, and give the reason if it had to be stopped."""
        assert child.process.stdout and child.process.stderr
        output, ending = child.process.stdout.fileno(), child.process.stderr.fileno()
        began = checked = surveyed = time.monotonic()
        stopped_at: float | None = None
        with selectors.DefaultSelector() as selector:
            for pipe in (output, ending):
                selector.register(pipe, selectors.EVENT_READ, pipe == output)
            while ending in selector.get_map():
                self._read(selector, 0.05)
                now = time.monotonic()
                if now - began > self._seconds:
                    self.stop(
                        f"was stopped after {self._seconds:g} s. If it needs longer, give timeout_seconds or "
                        "background=true. It cannot be answered, so use options that make it ask nothing"
                    )
                if now - checked > (0.5 if self._is_job else 0.1) and not self._reason:
                    is_due = bool(self._survey and self._is_job and now - surveyed > _SURVEY_SECONDS)
                    if is_due and self._survey:
                        self._survey()
                        surveyed = time.monotonic()
                    self._reason = child.excess() or child.outdated(before_cell=is_due) or self._reason
                    checked = time.monotonic()
                if self._reason and stopped_at is None:
                    stopped_at = now
                    # A last look, so that the user's latest files are not taken for the command's.
                    child.outdated(before_cell=True)
                    _signal(child, signal.SIGTERM)  # git removes its lock files at this one
                if stopped_at and (now - stopped_at > _GRACE or len(self._unread) > MAX_UNREAD_BYTES):
                    break
            _signal(child, signal.SIGKILL)
            for _ in range(4):  # what a pipe can hold; a process that has left the group may write for ever
                self._read(selector, 0)
        return self._reason if stopped_at else None

    def _read(self, selector: selectors.BaseSelector, seconds: float) -> None:
        for key, _ in selector.select(seconds):
            if not (data := os.read(key.fd, _READ_SIZE)):
                selector.unregister(key.fd)
            if key.data or not self._reason:  # the outer shell's "Terminated" is no part of the output
                with self._lock:
                    self._unread += data
        if len(self._unread) > MAX_UNREAD_BYTES:
            self.stop(
                f"was stopped, because it printed over {MAX_UNREAD_BYTES >> 20} MiB. "
                "Have it print less, or send its output to a file"
            )


def _signal(child: Child, number: signal.Signals) -> None:
    with suppress(OSError):  # until the process is reaped, no other group can have its id
        os.killpg(child.process.pid, number)
    # Programs such as `timeout` make groups of their own, but stay in the session.
    for pid in map(int, filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ())):
        with suppress(OSError):
            if os.getsid(pid) == child.process.pid and os.getpgid(pid) != child.process.pid:
                os.kill(pid, number)
