"""A user's async generator that wraps an agent, under `@tui` and `agentfn chat --agent`."""

import asyncio
import functools
import sys
from pathlib import Path

import pytest

from agentfn import ConfigError, SelfReference, Tool, ToolEventRenderUpdate, tui
from agentfn.testing import Call, ScriptedModel
from agentfn.ui.chat import speakers
from support.command import (
    COMMAND,
    agentfn,
    in_empty_directory,  # noqa: F401
    said,
)
from support.example_programs import environment
from support.helpers import add, make_agent
from support.providers.server import HANG, Say, call
from support.rigs.terminal import CTRL_C, CTRL_Q, ESCAPE
from support.rigs.tui import IDLE, chat

PROGRAM = """
from SimpleLLMFunc import llm_chat, tui

def who() -> str:
    "Name the user."
    return "Ada"

@llm_chat("openai/x", toolkit=[who], stream=True, enable_event=True)
async def core(message: str, history):
    "Be {mood}."

@tui()
async def agent(message: str, history=None, _abort_signal=None):
    keywords = {"_template_params": {"mood": "kind"}, "_abort_signal": _abort_signal}
    async for output in core(message=message.upper(), history=history, **keywords):
        yield output

if __name__ == "__main__":
    agent()
"""


@pytest.mark.parametrize(
    ("command", "stop"),
    [
        ([sys.executable, "old.py"], ESCAPE),
        ([*COMMAND, "chat", "--agent", "old.py:agent", "--tui"], ESCAPE),
        ([*COMMAND, "chat", "--agent", "old.py:agent"], CTRL_C),
    ],
    ids=["@tui", "--tui", "console"],
)
def test_an_old_program_on_a_terminal(server, open_terminal, command, stop):
    Path("old.py").write_text(PROGRAM)
    server.script(call("who"), "Hi Ada.", Say("Once upon a time", piece=9, stop_after=2, then=HANG), "Fine.")
    screen = open_terminal(*command, env=environment(server))

    def enter(text, after):
        screen.sees(after, IDLE) if stop == ESCAPE else screen.at_prompt(after=after)
        screen.type(text)

    enter("hi\r", after="")
    enter("a story\r", after="Hi Ada.")
    screen.sees("Once upon", then=stop)
    enter("go on\r", after="topped")
    enter(CTRL_Q if stop == ESCAPE else "/exit\r", after="Fine.")
    assert screen.exit_status() == 0
    assert (said(server, "system")[0][:8], said(server, "user")) == ("Be kind.", ["HI", "A STORY", "GO ON"])
    assert said(server, "assistant")[1:] == ["Hi Ada.", "Once upon"]


@pytest.mark.slow
def test_in_a_pipe_it_is_continued_and_flags_that_cannot_reach_its_agent_are_refused(server):
    Path("old.py").write_text(PROGRAM)
    server.script("One.", "Two.")

    def run(*flags):
        return agentfn("chat", "--agent", "old.py:agent", "-q", *flags, "hi", **environment(server))

    assert (run().stdout, run("-c").stdout, said(server, "user")) == ("One.\n", "Two.\n", ["HI", "HI"])
    for flags, words in (
        (["--code"], "--code cannot reach"),
        (["--yes"], "_approve"),
        (["--memory", "a"], "_key"),
    ):
        done = run(*flags)
        assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    "mode",
    [{}, {"stream": False}, {"enable_event": False}, {"enable_event": False, "return_mode": "raw"}],
    ids=str,
)
async def test_any_outputs_show_once_and_the_history_goes_on(mode):
    model = ScriptedModel(Call("add", a=1, b=2), "It is three.", "Still three.")
    agent = make_agent(model, add, **mode)

    async def wrapper(history, message):
        async for output in agent(message, history):
            yield output

    async with chat(wrapper, first_message="sum") as person:
        await person.sees("It is three.", IDLE)
        await person.enter("sure?")
        await person.sees("Still three.", IDLE)
        assert person.transcript.count("It is three.") == 1
    assert [m["role"] for m in model.requests[-1].messages[1:]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


async def test_a_wrapper_may_answer_by_itself_or_fail():
    seen = []

    async def wrapper(message, history):
        seen.append([m["content"] for m in history])
        if message == "fail":
            raise LookupError("no such thing")
        yield 7 if message == "number" else f"You said {message}."

    async with chat(wrapper) as person:
        for message, shown in (
            ("a", "You said a."),
            ("fail", "no such thing"),
            ("number", "not int"),
            ("b", "said b."),
        ):
            await person.enter(message)
            await person.sees(shown, IDLE)
    assert seen == [[]] * 4


async def test_a_turn_that_does_not_reach_the_agent_leaves_its_memory_alone():
    model = ScriptedModel("One.", "Two.", "Three.")
    agent = make_agent(model, self_reference=SelfReference(":memory:"))
    await agent.run("one")

    async def wrapper(message, history=None):
        if message == "fail":
            raise LookupError("no such thing")
        if message == "/version":
            yield "Version 7"
            return
        async for output in agent(message, history):
            yield output

    async with chat(wrapper) as person:
        for message, shown in (("fail", "no such thing"), ("/version", "Version 7"), ("two", "Two.")):
            await person.enter(message)
            await person.sees(shown, IDLE)
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["one", "One.", "two"]


@pytest.mark.parametrize("history", ["history", "history or []"])
def test_a_conversation_that_the_agent_stores_goes_on_and_is_not_saved_again(server, history):
    program = PROGRAM.replace("stream=True", "stream=True, self_reference_key='main'")
    Path("old.py").write_text(program.replace("history=history", f"history={history}"))
    server.script("One.", "Two.")
    agentfn("chat", "--agent", "old.py:agent", typed="a\nb\n", **environment(server))
    assert (said(server, "user"), SelfReference().list_history_keys()) == (["A", "B"], ["main"])


@pytest.mark.parametrize("parameters", ["message, history=None", "*args, **kwargs"])
@pytest.mark.slow
def test_a_wrapper_under_functools_wraps_is_never_left_out(server, parameters):
    call_core = "core('REDACTED', None)"
    program = PROGRAM.partition("@tui")[0].replace("{mood}", "kind") + (
        f"import functools\n@tui\n@functools.wraps(core)\nasync def agent({parameters}):\n"
        f"    async for output in {call_core}:\n        yield output\n"
    )
    Path("old.py").write_text(program)
    server.script(lambda request: request.json["messages"][-1]["content"])
    plain, flagged = (
        agentfn("chat", "--agent", "old.py:agent", "-q", *flags, "hi", **environment(server))
        for flags in ([], ["-m", "openai/y"])
    )
    assert (plain.stdout, plain.stderr) == ("REDACTED\n", "")
    assert (flagged.stdout, "--model cannot reach the agent" in flagged.stderr) == ("", True)


async def test_a_message_in_mid_turn_shows_while_it_waits():
    release, seen = asyncio.Event(), []

    async def wrapper(message):
        seen.append(message)
        await release.wait()
        yield f"Had {message}."

    async with chat(wrapper, first_message="one") as person:
        await person.until(lambda: seen)
        await person.enter("two")
        await person.sees("> two", "after this turn")
        release.set()
        await person.sees("Had two.", without=["after this turn"])


@pytest.mark.parametrize("takes_signal", [False, True])
async def test_one_that_ignores_the_signal_is_stopped_all_the_same(server, monkeypatch, takes_signal):
    monkeypatch.setattr(speakers, "ABORT_GRACE", 0.05)
    server.script(Say("Once upon a time", piece=9, stop_after=2, then=HANG), "Fine.")
    agent, closed = make_agent(server.model()), asyncio.Event()

    async def deaf(message, history=None):
        try:
            async for output in agent(message, history):
                yield output
        finally:
            closed.set()

    async def careless(message, history=None, _abort_signal=None):
        async for output in deaf(message, history):
            yield output

    async with chat(careless if takes_signal else deaf, first_message="story") as person:
        await person.sees("Once upon")
        await person.press("escape")
        await person.sees("Stopped.", IDLE)
        await person.until(closed.is_set)
        await server.settled()
        await person.enter("go on")
        await person.sees("Fine.")
    assert [m["content"] for m in server.sent["messages"][1:]] == ["story", "Once upon", "go on"]


@pytest.mark.parametrize("by_name", [True, False])
async def test_the_person_approves_if_the_wrapper_passes_that_on(by_name):
    model = ScriptedModel(Call("add", a=1, b=2), "Done.")
    agent = make_agent(model, Tool("add", "", add, requires_approval=True))

    async def wrapper(message, _approve):
        async for output in agent(message, _approve=_approve):
            yield output

    @functools.wraps(agent)
    async def transparent(*args, **kwargs):
        async for output in agent(*args, **kwargs):
            yield output

    async with chat(wrapper if by_name else transparent, first_message="sum") as person:
        await person.sees("Run add?")
        await person.enter("y")
        await person.sees("→ 3", "Done.")


async def test_a_forks_events_reach_the_hook(repl):
    code = "runtime.selfref.fork.spawn('Count'); _ = runtime.selfref.fork.gather_all()"
    model = ScriptedModel(
        Call("execute_code", code=code), Call("execute_code", code="print(3)"), "3", "Done."
    )
    agent = make_agent(model, *repl.toolset, self_reference=SelfReference(":memory:"), self_reference_key="k")
    seen = []

    async def wrapper(message, history=None):
        async for output in agent(message, history):
            yield output

    def hook(event, card):
        seen.append((event.event_name, card.tool_name))
        is_start = event.event_name == "selfref_fork_start"
        return ToolEventRenderUpdate(f"hook saw {event.data['message']}") if is_start else None

    async with chat(wrapper, hooks=[hook], first_message="go") as person:
        await person.sees("Done.", IDLE)
        assert any("hook saw Count" in line for line in person.transcript)
    names = ("selfref_fork_start", "kernel_stdout", "selfref_fork_end")
    assert [seen.count((name, "execute_code")) > 0 for name in names] == [True] * 3
    assert seen.count(("selfref_fork_start", "execute_code")) == 1


def test_mistakes_are_raised_before_the_screen_opens():
    async def wrapper(message, city):
        yield city

    async def mute(history):
        yield ""

    with pytest.raises(TypeError, match="city"):
        tui(wrapper)()
    with pytest.raises(ConfigError, match="needs a terminal"):
        tui(wrapper)("Oslo")
    with pytest.raises(ConfigError, match="no parameter left"):
        tui(mute)
