"""The reference's tables have what the code has, and nothing else."""

import dataclasses
import inspect
import re

import pytest

import agentfn
from agentfn import web
from agentfn.agents.options import CHAT_OPTIONS, FUNCTION_OPTIONS
from agentfn.models.providers import PROVIDERS
from support import command
from support.paths import ROOT


def section(page, heading=None):
    """The text under a heading, or the text before the first one."""
    text = (ROOT / f"docs/reference/{page}.md").read_text()
    return (text.split(f"\n## {heading}\n")[1] if heading else text).split("\n## ")[0]


def table(page, heading=None, title=None):
    """The other cells of each row, by each name in its first. `title` picks a table by its first column."""
    tables = re.findall(r"(?m)^\| (.*?) \|.*\n\|-.*\n((?:\|.*\n)+)", section(page, heading))
    (body,) = [rows for first, rows in tables if title in (None, first)]
    rows = [[cell.strip() for cell in row.strip("|").split("|")] for row in body.splitlines()]
    named = [(name, cells) for first, *cells in rows for name in names_in(first)]
    assert len(dict(named)) == len(named), "a name has two rows"
    return dict(named)


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def exported(base):
    values = (getattr(agentfn, name) for name in agentfn.__all__)
    return {
        kind.__name__: kind
        for kind in values
        if inspect.isclass(kind) and issubclass(kind, base) and kind is not base
    }


def defaults_of(function, *but):
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name not in but}


def assert_defaults(rows, defaults):
    """A default is written as code, or in words if it is neither a switch, a number nor text."""
    assert rows.keys() == defaults.keys()
    for name, (stated, *_) in rows.items():
        default = defaults[name]
        if stated.startswith("`"):
            assert eval(stated.strip("`")) == default, name
        else:
            assert not isinstance(default, int | float) and not (isinstance(default, str) and default), name


def test_options():
    chat, function = CHAT_OPTIONS.defaults, dict(FUNCTION_OPTIONS.defaults)
    del function["self_reference_key"]  # a typed function knows it only to refuse it
    for heading, names in [
        ("For every agent", chat.keys() & function.keys()),
        ("For a chat agent", chat.keys() - function.keys()),
        ("For a typed function", function.keys() - chat.keys()),
    ]:
        assert_defaults(table("options", heading), {name: (chat | function)[name] for name in names})


def test_events():
    common = {field.name for field in dataclasses.fields(agentfn.ReActEvent)}
    assert common <= set(names_in(section("events").partition("| Event")[0]))
    rows, events = table("events"), exported(agentfn.ReActEvent)
    assert rows.keys() == events.keys()
    for name, kind in events.items():
        fields = {field.name for field in dataclasses.fields(kind)} - common
        properties = {key for key, value in vars(kind).items() if isinstance(value, property)}
        listed = set(re.findall(r"`([a-z_]+)`", rows[name][0]))
        assert fields <= listed <= fields | properties, name


def test_origin():
    assert table("events", "Origin").keys() == {*agentfn.EventOrigin.__struct_fields__, "is_root"}


def test_errors():
    assert table("errors").keys() == exported(agentfn.AgentError).keys()


def test_options_of_a_tool():
    of_the_class_only = "func", "parameters", "external"
    assert table("tools", "Options of a tool").keys() == defaults_of(agentfn.Tool, *of_the_class_only).keys()


def test_options_of_the_web_application():
    assert table("web").keys() == defaults_of(web.app, "agents").keys()


def test_settings():
    model = defaults_of(agentfn.OpenAICompatible, "api_key_pool", "model_name", "base_url")
    assert_defaults(table("models", "Settings"), model)
    assert_defaults(table("repl", "Settings"), defaults_of(agentfn.PyRepl))
    assert_defaults(table("mcp", title="Keyword of both"), defaults_of(agentfn.MCPToolset, "connection"))


def test_providers():
    rows = table("providers")
    assert rows.keys() == {"local", *(f"{name}/…" for name in PROVIDERS)}
    for name, provider in PROVIDERS.items():
        key, address = map(names_in, rows[f"{name}/…"])
        assert provider.key_variable == next(iter(key), None), name
        assert provider.url_variable in (None, *address), name


@pytest.mark.parametrize("name", ["chat", "serve", "memory", "worker"])
def test_options_of_a_command(name):
    def options(name):
        return list(table("commands", f"agentfn {name}", "Option"))

    listed = options(name)
    if name == "serve":  # its section refers to these of chat's
        chat = options("chat")
        listed += chat[chat.index("-m") : chat.index("--yes") + 1]
    declared = re.findall(r"(?m)^  (-.*?)(?:  |$)", command.agentfn(name, "--help").stdout)
    assert {*listed, "-h", "--help"} == set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(declared)))
