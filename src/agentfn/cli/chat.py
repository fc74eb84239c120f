"""`agentfn chat`: its options, and the agent that they describe."""

import argparse
import copy
import logging
from contextlib import AsyncExitStack
from typing import Any

from agentfn.cli.builtin_tools import calculator, clock
from agentfn.cli.event_loop import run_command
from agentfn.cli.loading import load_agent, load_model
from agentfn.decorators.chat import ChatAgent, llm_chat, spec_of
from agentfn.errors import ConfigError
from agentfn.models.base import Model
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import beside

_NEED_APPROVAL = ("execute_code", "sed", "echo_into")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "chat",
        help="talk to a model or to your own agent",
        description="Answer one question or, without one, hold a conversation.",
        usage="%(prog)s [options] [question]",
    )
    parser.set_defaults(run=run)
    parser.add_argument("question", nargs="*", help="what to ask")
    parser.add_argument("--agent", metavar="FILE.py:NAME", help="talk to this @llm_chat agent")
    parser.add_argument("--memory", metavar="KEY", help="continue the conversation that is kept under KEY")

    model = parser.add_argument_group("model")
    model.add_argument("--model", metavar="NAME", help="such as openai/gpt-6-sol; the default is local")
    place = model.add_mutually_exclusive_group()
    place.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server that has the model")
    place.add_argument("--provider-file", metavar="FILE", help="a provider.json that lists the model")

    tools = parser.add_argument_group("tools")
    tools.add_argument("--code", action="store_true", help="add a Python REPL and file tools")
    tools.add_argument("--mcp-config", metavar="FILE", help="add the tools of these MCP servers")
    tools.add_argument("--yes", action="store_true", help="approve every tool call without asking")

    output = parser.add_argument_group("output").add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the events as JSON Lines")
    output.add_argument("--tui", action="store_true", help="open the full-screen terminal UI")


def run(args: argparse.Namespace) -> int:
    question = " ".join(args.question) if args.question else None
    if question is not None and not question.strip():
        raise ConfigError("the question is empty")
    model = load_model(args.model, args.base_url, args.provider_file)
    logging.getLogger("agentfn.left_out").setLevel(logging.ERROR)  # the chat shows these as events
    # The user's file is run before there is an event loop, as it would be on its own.
    agent = load_agent(args.agent) if args.agent is not None else _assistant(model)
    return run_command(_chat(agent, model, question, args))


def _assistant(model: Model | None) -> ChatAgent[..., Any]:
    most_calls = 200 if model else 10  # the default model is small enough to get stuck on a call

    @llm_chat(model or "local", [calculator, clock], most_calls, stream=True, auto_compact=True)
    def assistant(message: str, history: Any = None) -> None:
        """You are a helpful assistant."""

    return assistant


async def _chat(
    agent: ChatAgent[..., Any], model: Model | None, question: str | None, args: argparse.Namespace
) -> int:
    from agentfn.cli.conversation import ConsoleChat

    options: dict[str, Any] = {}
    if args.memory is not None:
        from agentfn.memory.store import check_key

        options["_self_reference_key"] = check_key(args.memory)
    if args.yes:
        options["_approve"] = lambda call: True
    async with AsyncExitStack() as stack:
        tools = spec_of(agent).toolkit.entries
        if args.code:
            tools += _coding_tools(stack)
        served: list[Tool] = []
        if args.mcp_config is not None:
            from agentfn.integrations.mcp import toolsets_from_config

            taken = [tool.name for tool in tools if isinstance(tool, Tool)]
            served = await stack.enter_async_context(toolsets_from_config(args.mcp_config, taken))
        agent = agent.using(model=model or spec_of(agent).model, toolkit=beside(tools, served))
        conversation = ConsoleChat(agent, options, as_json=args.json)
        if args.tui:
            return await conversation.in_tui(question)
        return await (conversation.hold() if question is None else conversation.answer(question))


def _coding_tools(stack: AsyncExitStack) -> list[Tool]:
    from agentfn.repl import PyRepl
    from agentfn.tools.files import FileToolset

    repl = PyRepl()
    stack.callback(repl.close)
    tools = [copy.copy(tool) for tool in (*repl.toolset, *FileToolset(".").toolset)]
    for tool in tools:
        tool.requires_approval = tool.name in _NEED_APPROVAL
    return tools
