"""The options for models and tools that `agentfn chat` and `agentfn serve` share."""

import argparse
import copy
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from agentfn.agents.chat import ChatAgent, spec_of
from agentfn.agents.decorators import llm_chat
from agentfn.cli.builtin_tools import calculator, clock
from agentfn.cli.failures import tell
from agentfn.errors import ConfigError
from agentfn.models.base import Model
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import beside

_FILE_EDITS = ("sed", "echo_into")


def add_options(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    about = "such as openai/gpt-6-sol; the default is $AGENTFN_MODEL, or else local"
    model.add_argument("-m", "--model", metavar="NAME", help=about)
    place = model.add_mutually_exclusive_group()
    place.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server that has the model")
    place.add_argument("--provider-file", metavar="FILE", help="a provider.json that lists the model")

    tools = parser.add_argument_group("tools")
    tools.add_argument("--code", action="store_true", help="add a Python REPL and file tools; see --sandbox")
    tools.add_argument("--sandbox", action="store_true", help="confine --code's cells, and run them unasked")
    tools.add_argument("--mcp-config", metavar="FILE", help="add the tools of these MCP servers")
    tools.add_argument("--yes", action="store_true", help="approve every tool call without asking")


def apply_options(args: argparse.Namespace) -> None:
    if args.sandbox and not args.code:
        raise ConfigError("--sandbox confines the REPL that --code adds, and no other: give both")
    if args.sandbox and sys.path[0] == os.getcwd() and not sys.flags.safe_path:
        del sys.path[0]  # `python -m` added the working directory, where cells will be able to write
    if args.code and not args.sandbox and sys.stderr.isatty():
        tell("A cell can do whatever you can. --sandbox confines cells, and runs them unasked.")


def default_assistant(model: Model | None) -> ChatAgent[..., Any]:
    most_calls = 200 if model else 10  # the default model is small enough to get stuck on a call

    @llm_chat(model or "local", [calculator, clock], most_calls, stream=True, auto_compact=True)
    def assistant(message: str, history: Any = None) -> None:
        """You are a helpful assistant."""

    return assistant


async def equipped(
    agent: ChatAgent[..., Any], model: Model | None, args: argparse.Namespace, stack: AsyncExitStack
) -> ChatAgent[..., Any]:
    """The agent with the model and tools that the options name. `stack` closes the tools."""
    tools = spec_of(agent).toolkit.entries
    if args.code:
        tools += _coding_tools(args.sandbox, stack)
    served: list[Tool] = []
    if args.mcp_config is not None:
        from agentfn.integrations.mcp import toolsets_from_config

        taken = [tool.name for tool in tools if isinstance(tool, Tool)]
        servers = toolsets_from_config(args.mcp_config, taken, approve_changes=True)
        served = await stack.enter_async_context(servers)
    return agent.using(model=model or spec_of(agent).model, toolkit=beside(tools, served))


def _coding_tools(sandbox: bool, stack: AsyncExitStack) -> list[Tool]:
    from agentfn.coding.file_toolset import FileToolset
    from agentfn.repl import PyRepl
    from agentfn.repl.sandbox.grants import imported_from

    repl = PyRepl(working_directory=".", sandbox=sandbox)
    if sandbox and Path.cwd() in imported_from():
        print("Cells can only read this directory, because modules are imported from it.", file=sys.stderr)
    stack.callback(repl.close)
    tools = [copy.copy(tool) for tool in (*repl.toolset, *FileToolset(".").toolset)]
    for tool in tools:
        tool.requires_approval = tool.name in _FILE_EDITS or (tool.name == "execute_code" and not sandbox)
    return tools
