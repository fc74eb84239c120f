"""`agentfn chat` on a pseudo-terminal: Ctrl+C, approval and a cell's input()."""

import os
import pty
import select
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from server import HANG, Say, call, error
from test_cli import COMMAND, at, in_empty_directory, said  # noqa: F401

QUESTION = "Run it? [y/N, or a reason to refuse] "
# Makes the terminal the command's own, so that Ctrl+C is a signal.
LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, *args):
        self._fd, other_end = pty.openpty()
        termios.tcsetwinsize(self._fd, (24, 100))
        self._unread = b""
        command = [sys.executable, "-c", LOGIN, *COMMAND, *args]
        self.process = subprocess.Popen(command, stdin=other_end, env=os.environ | {"TERM": "xterm"})
        os.close(other_end)

    def expect(self, text, then=""):
        """Wait for the text, type `then`, and give what was shown before."""
        while text.encode() not in self._unread:
            assert select.select([self._fd], [], [], 60)[0], self._unread
            self._unread += os.read(self._fd, 65536)
        before, _, self._unread = self._unread.partition(text.encode())
        self.type(then)
        return before.decode()

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)


@pytest.fixture
def terminal(server):
    opened = []

    def start(*args):
        opened.append(Terminal(*at(server), *args))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def test_ctrl_c_and_failures_keep_the_conversation(server, terminal):
    server.script(
        Say("Once upon a time", piece=9, stop_after=2, then=HANG), error(400, "no luck"), "The end."
    )
    screen = terminal()
    screen.expect("> ", "A story\n")
    screen.expect("Once upon", "\x03")
    screen.expect("stopped")
    screen.expect("> ", "Go on\n")
    screen.expect("no luck")
    screen.expect("> ", "Again\n")
    screen.expect("tokens")
    screen.expect("> ", "\x04")
    assert screen.process.wait() == 0
    assert said(server, "user")[0] == "A story"
    assert said(server, "assistant")[0].startswith("Once upon")


def test_approval_is_asked_one_call_at_a_time(server, terminal):
    cells = [("execute_code", {"code": f"# \x1b[8m\nopen('{name}', 'w').close()"}) for name in "abc"]
    server.script(Say(calls=cells), "Done.")
    screen = terminal("--code", "Go")
    screen.expect("--sandbox confines cells")
    answers = {"a": "y\n", "b": "\n", "c": "not today\n"}
    for _ in cells:
        shown = screen.expect(QUESTION).rpartition("needs approval")[2]
        assert "| # \\x1b[8m" in shown
        screen.type(answers.pop(shown.split("'")[1]))
    screen.expect("tokens")
    assert screen.process.wait() == 0
    assert [Path(name).exists() for name in "abc"] == [True, False, False]
    _, refused, with_reason = said(server, "tool")
    assert "refused" in refused and "not today" in with_reason


def test_typing_ahead_approves_nothing_and_ctrl_c_takes_the_question_back(server, terminal):
    server.script(
        Say("Let me see.", calls=[("echo_into", {"path": "a", "content": "b"})], pause=0.1), "Fine."
    )
    screen = terminal("--code")
    screen.expect("> ", "Write\ny\n")
    screen.expect(QUESTION, "\x03")
    screen.expect("stopped")
    screen.expect("> ", "Never mind\n")
    screen.expect("tokens")
    assert said(server, "user") == ["Write", "Never mind"]
    assert not Path("a").exists()


def test_a_cells_input_is_answered_in_place(server, terminal):
    server.script(call("execute_code", code="input('Name? ').upper()"), "Done.")
    screen = terminal("--code", "--yes", "Go")
    screen.expect("input: Name? ", "ada\n")
    screen.expect("tokens")
    assert "ADA" in said(server, "tool")[0]


def test_the_tui_sends_the_question(server, terminal):
    server.script("Marmalade.")
    screen = terminal("--tui", "--memory", "ada", "Hi")
    screen.expect("Marmalade", "\x11")
    screen.expect("\x1b[?1049l")
    assert (screen.process.wait(), said(server, "user")) == (0, ["Hi"])
