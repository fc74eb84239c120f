"""A program on a pseudo-terminal, and an emulator that shows what a person would see there."""

import os
import pty
import select
import subprocess
import sys
import termios
import time

import pyte
import pytest

CTRL_C, CTRL_D, CTRL_Q, UP, LEFT, ESCAPE = "\x03", "\x04", "\x11", "\x1b[A", "\x1b[D", "\x1b"

# Makes the terminal the program's own, so that Ctrl+C is a signal.
_LOGIN = (
    "import fcntl, os, sys, termios; os.setsid(); fcntl.ioctl(2, termios.TIOCSCTTY, 0); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class Terminal:
    def __init__(self, *command, env=None, columns=100, **streams):
        """`streams` replace the terminal as the program's `stdin` or `stdout`."""
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(self._fd, (30, columns))
        self.screen = pyte.HistoryScreen(columns, 30, history=10_000)
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)
        env = {**(env or os.environ), "TERM": "xterm"}
        for name in ("COLUMNS", "LINES", "NO_COLOR"):
            env.pop(name, None)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs} | streams
        self.process = subprocess.Popen([sys.executable, "-c", _LOGIN, *command], env=env, **streams)
        os.close(theirs)

    @property
    def lines(self):
        """Those that have scrolled away too."""
        columns = range(self.screen.columns)
        earlier = ("".join(row[x].data for x in columns) for row in self.screen.history.top)
        return "\n".join(line.rstrip() for line in (*earlier, *self.screen.display)).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._fd)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            if time.monotonic() > deadline or not (self._read() or condition()):
                pytest.fail(f"still waiting at:\n{self.text}")

    def sees(self, *texts, without=(), then=""):
        self.until(lambda: all(t in self.text for t in texts) and not any(t in self.text for t in without))
        self.type(then)

    def asks(self, question, then="", times=1):
        """Wait until the last line is the question, which has then been put so many times."""
        self.until(lambda: self.lines[-1].endswith(question) and self.text.count(question) == times)
        self.type(then)

    def at_prompt(self, then="", after=""):
        self.until(lambda: after in self.text and self.lines[-1] == ">" and not self.echoes)
        self.type(then)

    def exit_status(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            self._read()
        while select.select([self._fd], [], [], 0)[0] and self._read():
            pass
        assert "Traceback" not in self.text and "Warning" not in self.text, self.text
        return self.process.poll()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def _read(self):
        """False once the program has closed its side."""
        try:
            if select.select([self._fd], [], [], 0.05)[0]:
                self._stream.feed(os.read(self._fd, 2**16))
        except OSError:
            return False
        return True
