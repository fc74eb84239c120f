"""`@tui`, in real processes on a pseudo-terminal."""

import sys

import pytest

from agentfn import ConfigError, llm_chat, llm_function, tui
from agentfn.testing import ScriptedModel
from support.example_programs import EXAMPLES, environment
from support.helpers import make_agent, run_python
from support.providers.server import call
from support.rigs.terminal import CTRL_Q


def test_the_example(server, open_terminal):
    server.script(call("boil_egg", seconds=1), call("order_eggs", count=6), "Enjoy.")
    screen = open_terminal(sys.executable, EXAMPLES / "tui_chat.py", env=environment(server), columns=80)
    screen.sees("Kitchen", then="早饭\r")
    screen.sees("y runs it", then="y\r")
    screen.sees("Enjoy.", then=CTRL_Q)
    assert screen.exit_status() == 0
    contents = [m["content"] for m in server.sent["messages"] if m["role"] in ("user", "tool")]
    assert contents == ["早饭", "The egg is ready.", "Ordered 6 eggs."]


def test_the_launchers_arguments_supply_the_other_parameters_of_a_method(server, open_terminal):
    program = """
from SimpleLLMFunc import llm_chat, tui

class Shop:
    @tui
    @llm_chat("openai/x")
    async def help(self, history, message, city, tone):
        "You are {name}."

Shop().help("Oslo", tone="dry", _template_params={"name": "a guide"})
"""
    screen = open_terminal(
        sys.executable, "-c", program, env=environment(server.script("Hello.")), columns=80
    )
    screen.sees("Enter sends", then="hi\r")
    screen.sees("Hello.", then=CTRL_Q)
    assert screen.exit_status() == 0
    sent = [message["content"] for message in server.sent["messages"]]
    assert sent == ["You are a guide.", "message: hi\ncity: Oslo\ntone: dry"]


def test_mistakes_are_raised_before_the_screen_opens():
    @tui()
    @llm_chat(ScriptedModel())
    async def guide(message, city):
        """Guide."""

    assert (guide.__name__, guide.__doc__) == ("guide", "Guide.")
    with pytest.raises(TypeError, match="city"):
        guide()
    with pytest.raises(TypeError, match="more arguments"):
        guide("Oslo", "extra")
    with pytest.raises(ConfigError, match="no parameter left"):
        guide(message="hi", city="Oslo")
    with pytest.raises(ConfigError, match="needs a terminal"):
        guide("Oslo")
    with pytest.raises(TypeError, match="above @llm_chat"):
        tui()(llm_function(ScriptedModel())(lambda message: None))


async def test_the_launcher_refuses_to_block_a_running_loop():
    with pytest.raises(RuntimeError, match="run_tui"):
        tui(make_agent(ScriptedModel()))()


@pytest.mark.parametrize(
    ("module", "use", "extra"),
    [
        ("textual", "agentfn.tui(agentfn.llm_chat('openai/x')(lambda message: None))()", "tui"),
        ("mcp", "agentfn.MCPToolset", "mcp"),
        ("opentelemetry", "agentfn.instrument()", "otel"),
    ],
)
def test_a_missing_extra_is_needed_only_on_use_and_names_its_command(module, use, extra):
    done = run_python(
        f"import sys; sys.modules[{module!r}] = None\n"
        f"import agentfn, SimpleLLMFunc.utils.tui; print('imported'); {use}"
    )
    assert done.stdout == "imported\n"
    assert f'pip install ".[{extra}]"' in done.stderr
