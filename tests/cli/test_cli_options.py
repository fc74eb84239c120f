"""What goes into `agentfn chat` beside the question, `--quiet`, and the conversations that it saves."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

from agentfn import SelfReference
from support.command import (
    COMMAND,
    agentfn,
    at,
    chat,
    forking,
    in_empty_directory,  # noqa: F401
    said,
    write_agent,
)
from support.helpers import PNG
from support.providers.server import KEY, Say, call, error

CALC = "def add(a, b):\n    return a + b  # é\n"


def start(server, *args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *at(server), *args], **pipes)


@pytest.mark.parametrize("data", [CALC.encode(), b"\xef\xbb\xbf" + CALC.encode()], ids=["plain", "bom"])
def test_a_piped_file_goes_with_the_question(server, data):
    with start(server.script("It adds."), "explain this") as command:
        assert (command.communicate(data)[1], command.returncode) == (b"", 0)
    assert said(server, "user") == [f"{CALC}\nexplain this"]


def test_a_silent_stdin_is_not_waited_for_and_that_is_told(server):
    with start(server.script("Hello."), "-q", "Hi") as command:
        assert (command.wait(60), command.stdout.read()) == (0, b"Hello.\n")
        assert b"nothing came on standard input" in command.stderr.read()
    assert said(server, "user") == ["Hi"]


@pytest.mark.parametrize(
    ("flags", "early"), [((), b"early "), (("--attach", "-"), b"")], ids=["begun", "asked"]
)
@pytest.mark.slow
def test_a_slow_writer_is_waited_for(server, flags, early):
    program = (
        "import agentfn.cli as c; from agentfn.cli.chat import attachments as a; a.SILENCE_SECONDS = 0.5"
    )
    program += "; print(flush=True); c.main()"
    command = [COMMAND[0], "-c", program, *at(server.script("Hello.")), *flags, "Hi"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
        running.stdin.write(early)
        running.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            running.wait(3)
        running.communicate(b"late")
    assert said(server, "user") == [f"{early.decode()}late\n\nHi"]


def test_a_closed_stdin_is_an_empty_one(server):
    command = ["sh", "-c", 'exec "$@" <&-', "sh", *COMMAND, *at(server.script("Hello.")), "-q", "Hi"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hello.\n", "")


def test_attachments_go_with_the_first_message_only(server):
    Path("calc.py").write_bytes(b"\xef\xbb\xbf" + CALC.replace("\n", "\r\n").encode())
    Path("dot.jpg").write_bytes(PNG)
    server.script("One.", "Two.")
    chat(server, "--attach", "calc.py", "--attach", "dot.jpg", typed="Look\nAgain\n")
    first, second = said(server, "user")
    text = "".join(part.get("text", "") for part in first)
    assert ["Look" in text, "calc.py" in text, "a + b  # é" in text, "\ufeff" in text] == [True] * 3 + [False]
    assert first[-1]["image_url"]["url"] == "data:image/png;base64," + base64.b64encode(PNG).decode()
    assert second == "Again"


@pytest.mark.parametrize(
    ("question", "encoding"), [(["Hi"], "cp1252"), (["Hi"], "utf-16"), ([], "cp1252"), ([], "utf-8-sig")]
)
def test_piped_text_may_be_in_another_encoding(server, question, encoding):
    with start(server.script("Hello."), *question) as command:
        command.communicate("José,Zürich,£12.50\r\n".encode(encoding))
    assert said(server, "user") == ["\n\n".join(["José,Zürich,£12.50", *question])]


def test_a_piped_image_is_an_image(server):
    with start(server.script("A dot."), "What is it?") as command:
        command.communicate(PNG)
    assert [part["type"] for part in said(server, "user")[0]] == ["text", "image_url"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\x00\x01\xff", "is not text"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "it is image/heic"),
        (2**25 + 1, "limit of 32 MiB"),
    ],
)
def test_a_file_that_cannot_be_sent_is_one_line(server, data, words):
    if data is not None:
        Path("it").write_bytes(bytes(data))
    done = agentfn(*at(server), "--attach", "it", "Hi")
    assert (done.returncode, done.stderr.count("\n"), server.requests) == (1, 1, [])
    assert words in done.stderr and "it" in done.stderr


def test_endless_input_is_refused(server):
    with open("/dev/zero", "rb") as zeros:
        done = subprocess.run([*COMMAND, *at(server), "Hi"], stdin=zeros, capture_output=True, text=True)
    assert (done.returncode, "limit of 32 MiB" in done.stderr) == (1, True)


def test_quiet_prints_the_answer_alone(server):
    server.script(Say("Let me see.", calls=[("clock", {})]), Say("lost", stop_after=2), "It is **late**.")
    assert chat(server, "--quiet", "Time?") == "It is **late**.\n"


def test_quiet_tells_of_trouble_on_stderr(server):
    server.script(call("write_file", path="a", content="b"), "Written.", error(400, "no luck"))
    done = agentfn(*at(server), "--code", "-q", typed="Write\nAgain\n")
    assert (done.returncode, done.stdout) == (1, "Written.\n")
    assert "write_file was refused" in done.stderr and "no luck" in done.stderr


@pytest.mark.slow
def test_the_system_prompt_is_sent_as_typed(server):
    server.script("Arr.", "Arr.")
    write_agent(server)
    for flags in ((), ("--agent", "mine.py:helper")):
        chat(server, *flags, "--system", 'Answer as {"pirate": {name}}', "Hi")
        assert said(server, "system")[0].split("\n\n")[0] == 'Answer as {"pirate": {name}}'


@pytest.mark.slow
def test_the_variable_names_the_model_unless_a_flag_or_the_users_agent_does(server):
    server.script(lambda request: request.json["model"])
    write_agent(server)
    env = {"AGENTFN_MODEL": "openai/usual", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    flags = (), ("-m", "openai/other"), ("--agent", "mine.py:helper")
    answers = [agentfn("chat", "-q", *each, "Hi", **env).stdout for each in flags]
    assert answers == ["usual\n", "other\n", "own-model\n"]


def test_the_user_s_agent_gets_the_coding_tools(server):
    write_agent(server.script("Hi."))
    chat(server, "--agent", "mine.py:helper", "--code", "Hi")
    assert {"who", "execute_code"} <= {tool["function"]["name"] for tool in server.sent["tools"]}


@pytest.mark.slow
def test_continue_takes_up_the_latest_conversation_with_that_agent(server):
    server.script(lambda request: "Yes.")
    write_agent(server)
    chat(server, "old")
    chat(server, "new")
    chat(server, "--agent", "mine.py:helper", "mine")
    chat(server, "--memory", "ada", "hers")
    chat(server, "--continue", "more")
    chat(server, "-c", "still more")
    assert said(server, "user") == ["new", "more", "still more"]
    chat(server, "--agent", "mine.py:helper", "-c", "too")
    assert said(server, "user") == ["mine", "too"]
    assert len(SelfReference().list_history_keys()) == 4


def test_a_failed_question_does_not_hide_the_conversation_before_it(server):
    server.script("Yes.", error(400), "Yes.")
    chat(server, "good")
    agentfn(*at(server), "bad")
    chat(server, "-c", "more")
    assert said(server, "user") == ["good", "more"]


def test_with_nothing_saved_there_is_nothing_to_continue(server):
    chat(server.script("Yes."), "Hi", AGENTFN_MEMORY=":memory:")
    done = agentfn(*at(server), "-c", "more")
    assert (done.returncode, "no conversation with assistant" in done.stderr, os.listdir()) == (1, True, [])


def test_a_store_that_cannot_be_written_costs_one_notice(server):
    Path(".agentfn").touch()
    done = agentfn(*at(server.script("One.", "Two.")), "-q", typed="a\nb\n")
    assert (done.returncode, done.stdout, done.stderr.count("not saved")) == (0, "One.\nTwo.\n", 1)


def test_the_store_keeps_itself_out_of_git(server):
    subprocess.run(["git", "init", "-q"], check=True)
    chat(server.script(lambda request: "Yes."), "Hi")
    chat(server, "Hi", AGENTFN_MEMORY="data/memory.db")
    untracked = subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True).stdout
    assert (untracked, Path(".agentfn/memory.db").exists()) == ("?? data/\n", True)
    Path(".agentfn/.gitignore").write_text("mine")
    chat(server, "Hi")
    assert Path(".agentfn/.gitignore").read_text() == "mine"


@pytest.mark.parametrize("flags", [("--yes",), pytest.param(("--sandbox",), marks=pytest.mark.live)])
def test_forks_work_without_memory_and_their_conversation_is_continued(server, flags):
    server.script(forking)
    assert " has finished: Three owls.\n" in chat(server, "--code", *flags, "Go")
    server.script("Yes.")
    events = chat(server, "--code", *flags, "-c", "--json", "Sure?").splitlines()
    assert (said(server, "user"), json.loads(events[-1])["final_response"]) == (["Go", "Sure?"], "Yes.")


@pytest.mark.live
def test_saving_the_conversation_neither_resets_a_sandbox_nor_shows_there(server):
    look = "import os; kept, os.access('.agentfn', os.R_OK)"
    server.script(call("execute_code", code="kept = 7"), "One.", call("execute_code", code=look), "Two.")
    chat(server, "--code", "--sandbox", typed="first\nsecond\n")
    assert said(server, "tool")[-1].endswith("(7, False)")
