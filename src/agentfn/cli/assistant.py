"""The options for models and tools that `agentfn chat` and `agentfn serve` share."""

import argparse
import copy
from contextlib import AsyncExitStack
from typing import Any

from agentfn.cli.builtin_tools import calculator, clock
from agentfn.decorators.chat import ChatAgent, llm_chat, spec_of
from agentfn.models.base import Model
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import beside

_NEED_APPROVAL = ("execute_code", "sed", "echo_into")


def add_options(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    model.add_argument("--model", metavar="NAME", help="such as openai/gpt-6-sol; the default is local")
    place = model.add_mutually_exclusive_group()
    place.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server that has the model")
    place.add_argument("--provider-file", metavar="FILE", help="a provider.json that lists the model")

    tools = parser.add_argument_group("tools")
    tools.add_argument("--code", action="store_true", help="add a Python REPL and file tools")
    tools.add_argument("--mcp-config", metavar="FILE", help="add the tools of these MCP servers")
    tools.add_argument("--yes", action="store_true", help="approve every tool call without asking")


def default_assistant(model: Model | None) -> ChatAgent[..., Any]:
    most_calls = 200 if model else 10  # the default model is small enough to get stuck on a call

    @llm_chat(model or "local", [calculator, clock], most_calls, stream=True, auto_compact=True)
    def assistant(message: str, history: Any = None) -> None:
        """You are a helpful assistant."""

    return assistant


async def equipped(
    agent: ChatAgent[..., Any], model: Model | None, args: argparse.Namespace, stack: AsyncExitStack
) -> ChatAgent[..., Any]:
    """With the model and the tools that the options name. `stack` closes the tools."""
    tools = spec_of(agent).toolkit.entries
    if args.code:
        tools += _coding_tools(stack)
    served: list[Tool] = []
    if args.mcp_config is not None:
        from agentfn.integrations.mcp import toolsets_from_config

        taken = [tool.name for tool in tools if isinstance(tool, Tool)]
        served = await stack.enter_async_context(toolsets_from_config(args.mcp_config, taken))
    return agent.using(model=model or spec_of(agent).model, toolkit=beside(tools, served))


def _coding_tools(stack: AsyncExitStack) -> list[Tool]:
    from agentfn.repl import PyRepl
    from agentfn.tools.files import FileToolset

    repl = PyRepl()
    stack.callback(repl.close)
    tools = [copy.copy(tool) for tool in (*repl.toolset, *FileToolset(".").toolset)]
    for tool in tools:
        tool.requires_approval = tool.name in _NEED_APPROVAL
    return tools
