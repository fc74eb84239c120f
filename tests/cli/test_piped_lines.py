"""Lines that are piped to `agentfn chat` without a question."""

import subprocess

import pytest

from support.command import COMMAND, at, in_empty_directory, said  # noqa: F401
from support.helpers import PNG


def start(server):
    server.script(lambda request: "Noted.")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *at(server), "--quiet"], **pipes)


@pytest.mark.parametrize(
    ("lines", "encoding"),
    [
        (["José,Zürich,£12.50", "上海 Ċ"], "utf-16"),
        (["José,Zürich,£12.50", "bye"], "utf-16-le"),
        (["Иван живёт в Москве уже давно", "Да", "я"], "cp1251"),
    ],
)
def test_each_line_is_a_message_in_the_inputs_encoding(server, lines, encoding):
    with start(server) as command:
        command.communicate("\r\n".join(lines).encode(encoding))
    assert said(server, "user") == lines


@pytest.mark.parametrize(
    ("first", "later", "encoding"),
    [
        ("Hello", ["Søren på Ærø", "œ’s €5"], "cp1252"),
        ("Héllo", ["Søren på Ærø"], "cp1252"),
        ("Hello", ["Иван живёт в Москве", "я"], "cp1251"),
    ],
)
def test_a_line_is_answered_before_the_next_comes_and_shows_an_older_encoding(server, first, later, encoding):
    with start(server) as command:
        command.stdin.write(f"{first}\n".encode())
        command.stdin.flush()
        assert command.stdout.readline() == b"Noted.\n"
        command.communicate("\n".join(later).encode(encoding))
    assert said(server, "user") == [first, *later]


def test_what_is_not_text_is_refused(server):
    with start(server) as command:
        _, error = command.communicate(PNG)
    assert (command.returncode, b"is not text" in error, server.requests) == (1, True, [])
