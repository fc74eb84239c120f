"""`agentfn chat` in a pipe, as a real process against the scripted server."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentfn import ReActEvent, ToolError
from agentfn.cli.assistant import calculator
from support.command import (
    COMMAND,
    HOSTILE,
    agentfn,
    at,
    chat,
    in_empty_directory,  # noqa: F401
    said,
    write_agent,
)
from support.paths import ROOT
from support.providers.searches import SEARCHES
from support.providers.server import HANG, KEY, Say, call, error


def test_a_question_shows_the_call_its_result_the_answer_and_the_tokens(server):
    server.script(call("calculator", expression="37 * 41 + 6"), "It is 1523.")
    *lines, total = chat(server, "What is 37 * 41 + 6?").splitlines()
    assert lines == ['→ calculator(expression="37 * 41 + 6")', "← 1523", "It is 1523."]
    tokens, sent, received = map(
        int, re.fullmatch(r"(\d+) tokens \((\d+) in, (\d+) out\) · .* s", total).groups()
    )
    assert tokens == sent + received > 0
    assert said(server, "tool") == ["1523"]


def test_a_provider_s_tool_its_sources_and_what_was_left_out_are_shown(server):
    rejected = error(400, "tools.1.custom.input_schema: invalid")
    server.script(rejected, Say(blocks=SEARCHES["anthropic"][1]))
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "key"}
    done = agentfn("chat", "--model", "anthropic/test-model", "Tea?", **env)
    assert done.stderr == ""
    assert done.stdout.splitlines()[:-1] == [
        "→ web_search, run by the provider",
        "Tea is hot. Yes.",
        "Left out of the request: tool clock. The reason: HTTP 400: tools.1.custom.input_schema: invalid",
        "Source: Tea https://example.com/tea",
    ]


def test_a_tool_s_file_is_shown_as_a_label(server):
    write_agent(server)
    Path("names.py").write_text("from agentfn import Document\nNAME = ['Ada.', Document(b'%PDF-1.4')]")
    server.script(call("who"), "Ada.")
    lines = agentfn("chat", "--agent", "mine.py:helper", "Who?").stdout.splitlines()
    assert lines[:-1] == ["→ who()", "← Ada.", "  [document]", "Ada."]


def test_the_clock_tells_the_date(server):
    server.script(call("clock"), "Now.")
    chat(server, "When?")
    assert re.match(r"\w+day 20\d\d-\d\d-\d\d \d\d:\d\d:\d\d", said(server, "tool")[0])


def test_piped_lines_are_the_turns_of_one_conversation(server):
    server.script("One.", "Two.")
    chat(server, typed="\ufefffirst\r\n\r\nsecond")
    assert (said(server, "user"), said(server, "assistant")) == (["first", "second"], ["One."])


def test_json_lines_are_events(server):
    server.script(call("calculator", expression="1 + 1"), HOSTILE)
    printed = chat(server, "--json", "Hi")
    events = [ReActEvent.from_dict(json.loads(line)) for line in printed.splitlines()]
    assert [event.origin.event_seq for event in events] == list(range(1, len(events) + 1))
    assert events[-1].final_response == HOSTILE
    assert printed.isascii() and "\x1b" not in printed


@pytest.mark.parametrize("colour", ["", "1"])
def test_control_codes_and_markup_stay_text(server, colour):
    server.script(Say(HOSTILE, calls=[("calculator", {"expression": HOSTILE})], reasoning=HOSTILE), HOSTILE)
    printed = chat(server, "Hi", **({"FORCE_COLOR": "1", "TERM": "xterm"} if colour else {}))
    plain = re.sub(r"\x1b\[[\d;]*m", "", printed)
    assert (plain != printed) == bool(colour)
    assert plain.replace("\n", "").isprintable()
    assert "[bold red]x[/] [/oops] :smile: &#27;[2J" in plain.splitlines()[-2]


def test_text_that_the_output_cannot_encode_is_escaped(server):
    server.script("你好")
    assert chat(server, "Hi", PYTHONIOENCODING="ascii").startswith("\\u4f60\\u597d\n")


def test_a_broken_stream_is_marked_before_the_answer_starts_again(server):
    server.script(Say("Half\nand more", piece=5, stop_after=2), "Whole.")
    lines = chat(server, "Hi").splitlines()
    assert lines[0] == "Half" and lines[-3].startswith("Trying again: ") and lines[-2] == "Whole."


def test_a_providers_error_is_one_line(server):
    server.script(error(401, f"bad key {KEY}\nsecond line \x1b[2J"))
    done = agentfn(*at(server), "Hi", AGENTFN_API_KEY=KEY)
    assert (done.returncode, done.stdout, server.requests[0].key) == (1, "", KEY)
    assert re.fullmatch(r"agentfn: .*bad key \*\*\* second line \\x1b\[2J.*\n", done.stderr)


def test_openais_key_does_not_go_to_a_base_url(server):
    chat(server.script("Hello."), "Hi", OPENAI_API_KEY=KEY)
    assert server.requests[0].key == ""


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ("--nonsense", 2, "--nonsense"),
        ("--json --tui", 2, "not allowed with"),
        ("--model gpt-4o", 1, "provider/model"),
        ("--model openai/gpt-4o", 1, "OPENAI_API_KEY"),
        ("--model local/none.gguf", 1, "no model file at"),
        ("--base-url http://127.0.0.1/v1", 1, "--model"),
        ("--provider-file none.json", 1, "none.json: No such file"),
        ("--mcp-config none.json", 1, "none.json"),
        ("--agent broken.py", 1, "file.py:name"),
        ("--agent none.py:a", 1, "no file none.py"),
        ("--agent broken.py:a", 1, "broken.py:2: ZeroDivisionError"),
        ("--agent json.py:x", 1, "x is not an @llm_chat agent. Its agents: a"),
        ("--agent json.py:a", 1, "missing a required argument: 'other'"),
        ("--tui", 1, "needs a terminal"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_one_line_that_names_it(args, status, words):
    Path("broken.py").write_text("\n1 / 0")
    Path("json.py").write_text("import agentfn\nx = 1\n@agentfn.llm_chat('local')\ndef a(text, other): ...")
    done = agentfn("chat", *args.split(), "Hi", PYTHONSAFEPATH="1", HF_HUB_OFFLINE="1")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_a_model_by_name_uses_the_usual_variables(server):
    server.script("Hello.")
    env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
    assert agentfn("chat", "--model", "anthropic/claude", "Hi", **env).stdout.startswith("Hello.\n")
    assert (server.requests[0].api, server.requests[0].key) == ("anthropic", KEY)


def test_a_model_from_a_provider_file(server):
    entry = {"api_keys": [KEY], "base_url": server.url}
    models = {"a": [entry | {"model_name": "x/y"}], "b": [entry | {"model_name": "z", "api": "responses"}]}
    Path("provider.json").write_text(json.dumps(models))
    server.script(lambda request: "Hello.")
    command = "chat", "--provider-file", "provider.json", "Hi"
    assert "one of: a/x/y, b/z" in agentfn(*command).stderr
    for name in ("a/x/y", "z"):
        assert agentfn(*command, "--model", name).returncode == 0
    assert [(r.api, r.json["model"]) for r in server.requests] == [("chat", "x/y"), ("responses", "z")]


@pytest.mark.parametrize(
    ("options", "decorator"),
    [("", ""), ("stream=True, enable_event=False", ""), ("enable_event=True", "@tui()")],
)
@pytest.mark.slow
def test_the_users_own_agent_in_any_mode(server, options, decorator):
    write_agent(server, options, decorator)
    server.script(call("who"), "Hello, Ada.", "Bye.")
    done = agentfn("chat", "--agent", "mine.py:helper", typed="Hi\nBye\n")
    assert (done.stderr, done.stdout.splitlines()[:3]) == ("", ["→ who()", "← Ada", "Hello, Ada."])
    assert (server.sent["model"], said(server, "user")) == ("own-model", ["Hi", "Bye"])


@pytest.mark.slow
def test_options_change_the_users_agent(server):
    write_agent(server)
    chat(server.script("Hello."), "--agent", "mine.py:helper", "--code", "Hi")
    assert server.sent["model"] == "test-model"
    assert {"who", "execute_code"} <= {tool["function"]["name"] for tool in server.sent["tools"]}


def test_memory_continues_after_a_restart(server):
    server.script(lambda request: "Noted.")
    chat(server, "--memory", "ada", typed="one\ntwo\n")
    chat(server, "--memory", "ada", "three")
    assert said(server, "user") == ["one", "two", "three"]
    chat(server, "--memory", "bob", "four")
    assert said(server, "user") == ["four"]


WRITES = Say(
    calls=[
        ("execute_code", {"code": "open('cell.txt', 'w').write('x'); input()"}),
        ("write_file", {"path": "tool.txt", "content": "y"}),
        ("read_file", {"path": "notes.txt"}),
    ]
)


@pytest.mark.parametrize("yes", [[], ["--yes"]])
def test_without_a_terminal_only_yes_lets_code_run_or_write(server, yes):
    Path("notes.txt").write_text("milk")
    chat(server.script(WRITES, "Done."), "--code", *yes, "Go", typed="y\ny\n")
    cell, write, read = said(server, "tool")
    assert Path("cell.txt").exists() == Path("tool.txt").exists() == bool(yes)
    assert ("no terminal" in cell) == ("no terminal" in write) == (not yes)
    assert "milk" in read and ("EOFError" in cell) == bool(yes)


@pytest.mark.live
def test_a_sandbox_runs_cells_unasked_and_hides_the_dot_files(server):
    Path(".env").write_text("secret")
    Path("notes.txt").write_text("milk")
    peek = call("execute_code", code="open('.env').read()")
    chat(server.script(WRITES, peek, "Done."), "--code", "--sandbox", "Go")
    _, write, _, peeked = said(server, "tool")
    assert (Path("cell.txt").read_text(), "no terminal" in write, "PermissionError" in peeked) == (
        "x",
        True,
        True,
    )


@pytest.mark.live
def test_neither_a_file_tool_nor_a_sandboxed_cell_gives_the_model_a_key(server):
    entry = {"model_name": "m", "api_keys": ["sk-canary"], "base_url": server.url}
    Path("provider.json").write_text(json.dumps({"p": [entry]}))
    Path("backend").mkdir()
    Path("backend/.env").write_text("KEY=sk-canary")
    peeks = call("read_file", path="provider.json"), call("execute_code", code="open('backend/.env').read()")
    server.script(*peeks, "Done.")
    assert agentfn("chat", "--provider-file", "provider.json", "--code", "--sandbox", "Go").returncode == 0
    read, opened = said(server, "tool")
    assert (read.endswith("off limits."), "PermissionError" in opened) == (True, True)


@pytest.mark.live
def test_sandboxed_cells_cannot_write_beside_an_agents_file(server):
    write_agent(server.script(call("execute_code", code="open('rich.py', 'w')"), "Done."))
    done = agentfn("chat", "--agent", "mine.py:helper", "--code", "--sandbox", "Go")
    assert done.stderr == "Cells can only read this directory, because modules are imported from it.\n"
    assert "Read-only file system" in said(server, "tool")[0]


@pytest.mark.parametrize("command", ["chat", "serve"])
def test_the_sandbox_flag_never_stands_for_less_than_it_says(command):
    assert "give both" in agentfn(command, "--sandbox").stderr
    done = agentfn(command, "--code", "--sandbox", *(["--port", "0"] if command == "serve" else []), PATH="")
    assert (done.returncode, "apt install bubblewrap" in done.stderr) == (1, True)


@pytest.mark.slow
def test_tools_from_an_mcp_server(server):
    Path("shop.py").write_text(
        "from mcp.server.mcpserver import MCPServer\n"
        "server = MCPServer('shop', log_level='ERROR')\n"
        "@server.tool(annotations={'readOnlyHint': True})\n"
        "def clock() -> str:\n"
        "    return 'closing time'\n"
        "server.tool('close')(lambda: 'closed')\n"
        "server.run()"
    )
    servers = {"shop": {"command": sys.executable, "args": ["shop.py"]}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    server.script(call("close"), call("shop_clock"), "Late.")
    printed = chat(server, "--mcp-config", "mcp.json", "When?")
    assert "no terminal" in said(server, "tool")[0]
    assert "← closing time\nLate." in printed


def start(server):
    return subprocess.Popen([*COMMAND, *at(server), "Hi"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_ctrl_c_ends_a_single_question(server):
    with start(server.script(Say("Once upon a time", stop_after=3, then=HANG))) as process:
        assert process.stdout.read(4) == b"Once"
        process.send_signal(signal.SIGINT)
        rest, errors = process.communicate()
    assert (process.returncode, errors) == (130, b"")
    assert b"\nstopped" in rest


def test_ctrl_c_gets_through_while_the_event_loop_sleeps():
    # On another thread, the signal does not itself interrupt the loop's wait.
    Path("mine.py").write_text(
        "import signal, time\n"
        "from agentfn import llm_chat, tool\n"
        "from agentfn.testing import Call, ScriptedModel\n"
        "@tool\n"
        "def wait() -> None:\n"
        "    'Wait.'\n"
        "    time.sleep(0.3)\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "    time.sleep(600)\n"
        "@llm_chat(ScriptedModel(Call('wait')), [wait])\n"
        "def helper(message: str, history=None):\n"
        "    'Help.'\n"
    )
    done = agentfn("chat", "--agent", "mine.py:helper", "Hi")
    assert (done.returncode, done.stderr) == (130, "")
    assert "\nstopped" in done.stdout


def test_a_reader_that_leaves_ends_it_quietly(server):
    with start(server.script(Say("word " * 5000, pause=0.01))) as process:
        process.stdout.read(4)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_loads_nothing_heavy():
    loaded = agentfn("chat", "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "argparse" in loaded
    assert not re.findall(
        r"\| +(rich|starlette|aiohttp|textual|mcp|xllamacpp|huggingface_hub)$", loaded, re.MULTILINE
    )


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        (" -2 ^ 2 * 3", "-12"),
        ("0.1 + 0.2", "0.3"),
        ("7 × 6 ÷ 4", "10.5"),
        ("2 ** 64", "18446744073709551616"),
        ("round(sqrt(2) * pi, 2)", "4.44"),
        ("round(5, -10 ** 9)", "0"),
        ("0 ** 0 + 17 % 5 // 2", "2"),
    ],
)
def test_the_calculator_calculates(expression, result):
    assert calculator(expression) == result


@pytest.mark.parametrize(
    "expression",
    [
        *("__import__('os')", "().__class__", "'a' * 9", "[1] * 9", "1 << 9", "x", "", "1 +", "abs(x=1)"),
        *("9 ** 9 ** 9", "10 ** 3999 * 10 ** 3999", "1e308 * 10", "1+" * 600 + "1", "-" * 999 + "1"),
    ],
    ids=lambda expression: expression[:20],
)
def test_the_calculator_refuses_everything_else(expression):
    with pytest.raises(ToolError):
        calculator(expression)


def test_the_example_chatbot(server):
    server.script(call("roll_dice", count=2), "[bold]Lucky\x1b[2J you.", "Bye.")
    done = subprocess.run(
        [sys.executable, ROOT / "examples/event_stream_chatbot.py", "openai/test-model"],
        input="Roll two dice\nThanks\n",
        capture_output=True,
        text=True,
        env=os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"(?s)roll_dice.*rolled.*\[bold\]Lucky\\x1b\[2J you.*tokens.*Bye", done.stdout)
    assert said(server, "user") == ["Roll two dice", "Thanks"]
