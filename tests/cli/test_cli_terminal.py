"""`agentfn chat` on a terminal: the prompt, what a turn looks like, approvals and Ctrl+C."""

import json
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

from agentfn import SelfReference
from support.command import (
    COMMAND,
    HOSTILE,
    at,
    chat,
    forking,
    in_empty_directory,  # noqa: F401
    said,
)
from support.kits import is_running
from support.providers.server import HANG, Say, call, error
from support.rigs.terminal import CTRL_C, CTRL_D, CTRL_Q, LEFT, UP

QUESTION = "Run it? [y/N, a for always, or a reason to refuse]"
SUMMARY = " out) · "


@pytest.fixture
def terminal(server, open_terminal):
    return lambda *args, **options: open_terminal(*COMMAND, *at(server), *args, **options)


def test_ctrl_c_and_failures_keep_the_conversation(server, terminal):
    server.script(
        Say("Once upon a time", piece=9, stop_after=2, then=HANG), error(400, "no luck"), "The end."
    )
    screen = terminal()
    screen.at_prompt("A story\r")
    screen.sees("Once upon", then=CTRL_C)
    screen.at_prompt("Go on\r", after="stopped")
    screen.at_prompt("half a thought", after="no luck")
    screen.sees("half a thought", then=CTRL_C)
    screen.at_prompt("Again\r")
    screen.at_prompt(CTRL_D, after="The end.")
    assert (screen.exit_status(), screen.echoes) == (0, True)
    assert (said(server, "user")[0], said(server, "user")[-1]) == ("A story", "Again")
    assert said(server, "assistant")[0].startswith("Once upon")


@pytest.mark.parametrize(
    "keys",
    [
        ["\x1b[200~one\r  two\rthree\x1b[201~", "\r"],
        ["one\r  two\rthree", "\r"],
        ["one", "\x1b\r", "  two", "\x1b\r", "three", "\r"],
    ],
    ids=["marked paste", "unmarked paste", "Alt+Enter"],
)
def test_several_lines_are_one_message(server, terminal, keys):
    server.script("Got it.")
    screen = terminal()
    screen.at_prompt("".join(keys[:-1]))
    screen.sees("three", then=keys[-1])
    screen.sees("Got it.", SUMMARY)
    assert (len(server.requests), said(server, "user")) == (1, ["one\n  two\nthree"])


def test_an_earlier_message_is_recalled_and_edited_also_in_the_next_run(server, terminal):
    server.script("First.", "Second.")
    screen = terminal()
    screen.at_prompt("two cats\r")
    screen.at_prompt("/exit\r", after="First.")
    assert screen.exit_status() == 0
    screen = terminal()
    screen.at_prompt()
    screen.until(lambda: screen.type(UP) or "> two cats" in screen.text)
    screen.type(LEFT * 4 + "fat \r")
    screen.sees("Second.")
    assert said(server, "user") == ["two fat cats"]


@pytest.mark.parametrize("memory", [(), ("--memory", "ada")], ids=["saved", "memory"])
@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_commands_stay_with_the_interface(server, terminal, interface, memory):
    server.script("First.", "Second.")
    screen = terminal(*interface, *memory)

    def enter(text, after):
        screen.sees(after, "Ctrl+Q quits") if interface else screen.at_prompt(after=after)
        screen.type(text + "\r")

    enter("one", after="")
    enter("/help", after="First.")
    enter("/clear", after="Start a new conversation.")
    enter("/etc/hosts is what?", after="A new conversation has begun.")
    enter("/exit", after="Second.")
    assert screen.exit_status() == 0
    assert (len(server.requests), said(server, "user")) == (2, ["/etc/hosts is what?"])


def test_a_reply_is_markdown_that_breaks_between_words(server, terminal):
    words = [f"word{'x' * (n % 7)}{n}" for n in range(400)]
    reply = f"It is **bold**.\n\n- one\n- two\n\n{' '.join(words)}\n\n```python\nx = List<int>\n```\nEnd."
    server.script(Say(reply, piece=40, pause=0.005))
    screen = terminal("Go", columns=60)
    assert screen.exit_status() == 0
    assert screen.lines[:4] == ["It is bold.", "", " • one", " • two"]
    assert screen.text.split("two")[1].split("x = List<int>")[0].split() == words
    assert screen.screen.history.top[0][6].bold
    assert "Ctrl+C stops" not in screen.text


def test_markdown_loses_no_characters(server, terminal):
    code, path = r"Edit __init__.py; 2*3*4; a**2 + b**2; C:\Users\.config", "src/" + "long_" * 12 + "name.py"
    server.script(f"{code} *now*\n\n| a |\n|---|\n| {path} |")
    screen = terminal("Go", columns=60)
    assert screen.exit_status() == 0
    assert (screen.lines[0], path in "".join(screen.text.split())) == (f"{code} now", True)


def test_a_long_unmarked_paste_is_one_message(server, terminal):
    lines = [f"{number:07}" for number in range(1000)]  # so each read of 1,024 bytes ends with a line
    screen = terminal()
    server.script("Got it.")
    screen.at_prompt()
    typist = threading.Thread(target=screen.type, args=["\r".join(lines)])
    typist.start()
    screen.sees(lines[-1], then="\r")
    typist.join()
    screen.sees("Got it.")
    assert (len(server.requests), said(server, "user")) == (1, ["\n".join(lines)])


def test_ctrl_z_leaves_the_shell_a_usable_terminal(server, open_terminal):
    server.script(Say("never", stop_after=0, then=HANG))
    script = '"$@"; echo suspended; read _; fg >/dev/null'
    screen = open_terminal("/bin/sh", "-mc", script, "sh", *COMMAND, *at(server), "Go")
    screen.sees("Waiting for the model")
    screen.until(lambda: server.requests)
    screen.type("\x1a")
    screen.sees("suspended", without=["Waiting"])
    assert screen.echoes
    screen.type("\r")
    screen.sees("suspended", "Waiting for the model", then=CTRL_C)
    screen.sees("suspended", "stopped")


def test_a_spinner_turns_while_the_model_is_silent(server, terminal):
    server.script(Say("never", stop_after=0, then=HANG))
    screen = terminal("Go")
    screen.sees("Waiting for the model")
    first = screen.text[0]
    screen.until(lambda: screen.text[:1] not in (first, "") and server.requests)
    screen.type(CTRL_C)
    assert (screen.exit_status(), screen.echoes, screen.screen.cursor.hidden) == (130, True, False)
    assert "Waiting" not in screen.text


def test_control_codes_stay_text(server, terminal):
    server.script(Say(HOSTILE, calls=[("calculator", {"expression": HOSTILE})]), "Done.")
    screen = terminal("Go")
    assert screen.exit_status() == 0
    assert (screen.lines[0].startswith("\\x1b[2J"), screen.screen.title) == (True, "")


@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_the_cost_stands_beside_the_tokens(server, open_terminal, interface):
    server.script("Hello.")
    entry = {
        "model_name": "m",
        "api_keys": ["k"],
        "base_url": server.url,
        "prices": {"input": 900, "output": 900},
    }
    Path("provider.json").write_text(json.dumps({"p": [entry]}))
    screen = open_terminal(*COMMAND, "chat", "--provider-file", "provider.json", *interface, "Hi")
    screen.sees("Hello.", " · $")
    tokens, cost = re.search(r"(\d+) tokens.* · \$([\d.]+)", screen.text).groups()
    assert float(cost) == pytest.approx(int(tokens) * 0.0009, abs=0.0001)


def test_a_cells_output_shows_as_it_comes_and_stays_once_with_its_end(server, terminal):
    wait = "while not os.path.exists('go'): time.sleep(0.02)"
    code = f"import os, time\nfor n in range(500): print('row', n)\n{wait}\n6 * 7"
    server.script(call("execute_code", code=code), "Done.")
    screen = terminal("--code", "--yes", "Go")
    screen.sees("row 499", "Running execute_code")
    Path("go").touch()
    assert screen.exit_status() == 0
    assert [screen.text.count(part) for part in ("row 499", "range(500)", "← 42", "not shown")] == [
        1,
        1,
        1,
        1,
    ]


def test_a_progress_bar_and_a_long_line_show_their_ends(server, terminal):
    code = "print('x' * 5000 + 'y')\nfor n in range(30): print(f'\\r{n}%', end='', flush=True)"
    server.script(call("execute_code", code=code), "Done.")
    screen = terminal("--code", "--yes", "Go")
    screen.sees("Done.")
    assert "xy\n  29%\nDone." in screen.text


def test_a_pasted_reason_stays_whole(server, terminal):
    server.script(call("execute_code", code="1"), "Fine.")
    screen = terminal("--code")
    screen.at_prompt("Go\r")
    screen.asks(QUESTION, "no, do\rthis\rplease\r")
    screen.at_prompt(after="Fine.")
    assert (said(server, "tool")[0].endswith("no, do\nthis\nplease"), "null" in screen.text) == (True, False)


def test_two_runs_that_continue_one_conversation_both_keep_their_turns(server, terminal):
    server.script("One.", "Two.", "Three.")
    chat(server, "first")
    screen = terminal("-c")
    screen.at_prompt()
    chat(server, "-c", "aside")
    screen.type("second\r")
    screen.at_prompt(after="Three.")
    memory = SelfReference()
    kept = [[m["content"] for m in memory.snapshot_history(key)[::2]] for key in memory.list_history_keys()]
    assert sorted(kept) == [["first", "aside"], ["first", "second"]]


def test_a_failed_cell_keeps_its_error(server, terminal):
    server.script(call("execute_code", code="print('before' * 2)\n1 / 0"), "Done.")
    screen = terminal("--code", "--yes", "Go")
    screen.sees("Done.")
    assert [screen.text.count(part) for part in ("beforebefore", "ZeroDivisionError")] == [1, 1]


def test_approval_shows_each_call_once_and_a_refusal_is_no_failure(server, terminal):
    cells = [("execute_code", {"code": f"# \x1b[8m\nopen('{name}', 'w').close()"}) for name in "abc"]
    server.script(Say(calls=cells), "Done.")
    screen = terminal("--code", "Go")
    screen.sees("--sandbox confines them")
    answers = {"a": "y\r", "b": "\r", "c": "not today\r"}
    for number in (1, 2, 3):
        screen.asks(QUESTION, times=number)
        shown = screen.text.rpartition("needs approval")[2]
        assert "| # \\x1b[8m" in shown
        screen.type(answers.pop(shown.split("'")[1]))
    assert screen.exit_status() == 0
    assert [Path(name).exists() for name in "abc"] == [True, False, False]
    assert [screen.text.count(f"open('{name}'") for name in "abc"] == [1, 1, 1]
    assert (screen.text.count("Refused."), "error" in screen.text.lower()) == (2, False)
    _, refused, with_reason = said(server, "tool")
    assert "refused" in refused and "not today" in with_reason


@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_an_edit_is_a_diff_and_always_holds_for_one_tool(server, terminal, interface):
    Path("calc.py").write_text("".join(f"line {n}\n" for n in range(1, 41)))

    def edit(line):
        return call("edit_file", path="calc.py", old=f"line {line}", new=f"LINE {line}")

    write = call("write_file", path="new.txt", content="fresh\n")
    server.script(call("read_file", path="calc.py"), edit(20), edit(30), write, "Done.")
    screen = terminal("--code", *interface, "Go")
    hint = "y runs it" if interface else QUESTION
    screen.sees("changes calc.py", "at line 17:", "-line 20", "+LINE 20", hint)
    assert ("old" in screen.text, screen.text.count("+LINE 20")) == (False, 1)
    screen.type("a\r")
    screen.sees("creates new.txt", "+fresh")
    screen.sees(hint, then="n\r") if interface else screen.asks(QUESTION, "n\r", times=2)
    screen.sees("Done.", "write_file  refused" if interface else "← Refused.", without=["failed"])
    assert (Path("calc.py").read_text().count("LINE"), Path("new.txt").exists()) == (2, False)


@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_a_plan_is_a_list_an_edit_a_diff_and_a_commands_output_live(server, terminal, interface):
    Path("calc.py").write_text("a - b\n")
    steps = [{"text": "Fix it", "status": "in_progress"}, {"text": "Test it", "status": "pending"}]
    command = "echo $((6 * 7))nd; until [ -e go ]; do sleep 0.02; done"
    edit = call("edit_file", path="calc.py", old="-", new="+")
    server.script(call("update_plan", steps=steps), edit, call("shell", command=command), "Done.")
    screen = terminal("--code", "--yes", *interface, "Go")
    screen.sees("42nd")
    Path("go").touch()
    screen.sees("Done.", "exit code 0")
    shown = "[>] Fix it", "[ ] Test it", "-a - b", "+a + b", "42nd", "in_progress"
    assert [screen.text.count(text) for text in shown] == [1, 1, 1, 1, 1, 0]


def test_clearing_the_conversation_ends_its_jobs(server, terminal):
    server.script(call("shell", command="sleep 876543", background=True), "Started.")
    screen = terminal("--code", "--yes")
    screen.at_prompt("Go\r")
    screen.until(lambda: is_running("^sleep 876543"))
    screen.at_prompt("/clear\r", after="Started.")
    screen.until(lambda: not is_running("^sleep 876543"))


def test_the_diff_of_a_second_edit_is_of_the_file_after_the_first(server, terminal):
    Path("f").write_text("a\nb\n")
    edit = {"path": "f", "old": "a", "new": "KEEP"}
    edits = Say(calls=[("edit_file", edit), ("write_file", {"path": "f", "content": "a\nb\nZ\n"})])
    server.script(call("read_file", path="f"), edits, "Done.")
    screen = terminal("--code", "Go")
    screen.asks(QUESTION, "y\r")
    screen.asks(QUESTION, times=2)
    assert screen.lines[-5:-1] == ["  | -KEEP", "  | +a", "  |  b", "  | +Z"]


@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
@pytest.mark.parametrize("asker", ["approval", "input"])
def test_commands_are_no_answer_to_a_question(server, terminal, interface, asker):
    server.script(call("execute_code", code="input('Name' + '?')"))
    screen = terminal("--code", *["--yes"] * (asker == "input"), *interface)
    question = "Name?" if asker == "input" else "y runs it" if interface else QUESTION
    screen.sees("Enter sends", then="Go\r") if interface else screen.at_prompt("Go\r")
    screen.sees(question, then="/help\r")
    screen.sees("/exit   Leave.", question) if interface else screen.asks(question, times=2)
    screen.type("/exit\r")
    assert (screen.exit_status(), len(server.requests)) == (0, 1)


def test_a_fork_needs_no_memory_reads_as_sentences_and_is_named_when_it_asks(server, terminal):
    server.script(forking)
    screen = terminal("--code", "Go")
    screen.asks(QUESTION, "y\r")
    screen.asks(QUESTION, "y\r", times=2)
    assert screen.exit_status() == 0
    (fork,) = re.findall(r"(\S+) starts on this task: Count the owls", screen.text)
    assert f"execute_code in {fork} needs approval:\n  The fork's task: Count the owls" in screen.text
    assert (f"{fork} has finished: Three owls." in screen.text, '{"' in screen.text) == (True, False)


def test_typing_ahead_approves_nothing_and_ctrl_c_takes_the_question_back(server, terminal):
    def after_typing(request):
        screen.type("y\r")
        return Say("Let me see.", calls=[("write_file", {"path": "a", "content": "b"})], pause=0.05)

    server.script(after_typing, "Fine.")
    screen = terminal("--code")
    screen.at_prompt("Write\r")
    screen.asks(QUESTION, CTRL_C)
    screen.at_prompt("Never mind\r", after="stopped")
    screen.sees("Fine.")
    assert said(server, "user") == ["Write", "Never mind"]
    assert not Path("a").exists()


def test_a_cells_input_is_answered_in_place(server, terminal):
    server.script(call("execute_code", code="input('Name? ').upper()"), "Done.")
    screen = terminal("--code", "--yes", "Go")
    screen.asks("input: Name?", "ada\r")
    assert screen.exit_status() == 0
    assert "ADA" in said(server, "tool")[0]


@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_after_a_piped_file_the_keyboard_answers(server, terminal, interface):
    server.script(call("write_file", path="a", content="b"), "Done.")
    reading, writing = os.pipe()
    os.write(writing, b"y\n")
    os.close(writing)
    screen = terminal("--code", *interface, "Go", stdin=reading)
    os.close(reading)
    screen.sees("y runs it" if interface else QUESTION)
    assert not Path("a").exists()
    screen.type("y\r")
    screen.sees("Done.")
    assert (said(server, "user"), Path("a").read_text()) == (["y\n\nGo"], "b")


def test_only_the_answers_go_to_a_redirected_stdout(server, terminal):
    server.script(call("write_file", path="a", content="b"), "**Done.**")
    screen = terminal("--code", "--quiet", stdout=subprocess.PIPE)
    screen.at_prompt("Go\r")
    screen.asks(QUESTION, "y\r")
    screen.at_prompt(CTRL_D)
    assert screen.exit_status() == 0
    with screen.process.stdout as printed:
        assert printed.read() == b"**Done.**\n"


@pytest.mark.parametrize("again", [("--continue",), ("--memory", "ada")], ids=" ".join)
@pytest.mark.parametrize("interface", [(), ("--tui",)], ids=["console", "tui"])
def test_continuing_shows_the_last_turns(server, terminal, interface, again):
    server.script("Answer 1", "Answer 2", "Answer 3", call("clock"), "Answer **4**", "Answer 5")
    chat(server, *again[:2] * (len(again) - 1), typed="".join(f"Question {n}\n" for n in range(1, 5)))
    screen = terminal(*again, *interface)
    screen.sees("the last 3 of its 4 turns", "> Question 2", "Used clock.", "Answer 4")
    assert "Answer 1" not in screen.text
    screen.type("Question 5\r") if interface else screen.at_prompt("Question 5\r")
    screen.sees("Answer 5")
    assert len(said(server, "user")) == 5


def test_the_tui_sends_the_question_and_its_conversation_is_continued(server, terminal):
    server.script("Marmalade.", "Toast.")
    screen = terminal("--tui", "Hi")
    screen.sees("Marmalade", "Ctrl+Q quits", then=CTRL_Q)
    assert screen.exit_status() == 0
    chat(server, "-c", "And?")
    assert said(server, "user") == ["Hi", "And?"]


def test_the_users_tool_has_the_terminal_while_it_runs(server, open_terminal):
    Path("mine.py").write_text(f"""
from agentfn import *

def ask() -> str:
    "Ask the user."
    return input("Colour? ")

@llm_chat(OpenAICompatible("key", "m", "{server.url}"), toolkit=[ask], stream=True)
async def helper(message, history=None):
    "Help."
""")
    server.script(call("ask"), "Done.")
    screen = open_terminal(*COMMAND, "chat", "--agent", "mine.py:helper", "Go")
    screen.sees("Colour?")
    screen.until(lambda: screen.echoes)
    screen.type("teal\r")
    assert screen.exit_status() == 0
    assert re.search(r"Colour\? (→ ask\(\)\n)?teal\n", screen.text)  # the tool's thread may print first
    assert said(server, "tool") == ["teal"]


@pytest.mark.parametrize(
    ("flags", "answer", "status"), [((), "\r", 1), ((), "y\r", 0), (("--yes",), None, 0)]
)
def test_deleting_a_key_asks_first(open_terminal, flags, answer, status):
    SelfReference().replace_history("ada", [{"role": "user", "content": "hi"}])
    screen = open_terminal(*COMMAND, "memory", "delete", "ada", *flags)
    if answer:
        screen.asks("for good? [y/N]", answer)
    assert (screen.exit_status(), SelfReference().has_history("ada")) == (status, bool(status))
