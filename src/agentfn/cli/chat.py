"""`agentfn chat`: its options, and the agent that they describe."""

import argparse
import logging
from contextlib import AsyncExitStack
from typing import Any

from agentfn.cli.assistant import add_options, apply_options, default_assistant, equipped
from agentfn.cli.event_loop import run_command
from agentfn.cli.loading import load_agent, load_model
from agentfn.decorators.chat import ChatAgent
from agentfn.errors import ConfigError
from agentfn.models.base import Model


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

    add_options(parser)

    output = parser.add_argument_group("output").add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the events as JSON Lines")
    output.add_argument("--tui", action="store_true", help="open the full-screen terminal UI")


def run(args: argparse.Namespace) -> int:
    question = " ".join(args.question) if args.question else None
    if question is not None and not question.strip():
        raise ConfigError("the question is empty")
    apply_options(args)
    model = load_model(args.model, args.base_url, args.provider_file)
    logging.getLogger("agentfn.left_out").setLevel(logging.ERROR)  # the chat shows these as events
    # The user's file is run before there is an event loop, as it would be on its own.
    agent = load_agent(args.agent) if args.agent is not None else default_assistant(model)
    return run_command(_chat(agent, model, question, args))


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
        conversation = ConsoleChat(await equipped(agent, model, args, stack), options, as_json=args.json)
        if args.tui:
            return await conversation.in_tui(question)
        return await (conversation.hold() if question is None else conversation.answer(question))
