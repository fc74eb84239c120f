"""`agentfn chat`: its options, and the agent that they describe."""

import argparse
import logging
import sys
from contextlib import AsyncExitStack
from typing import Any

from agentfn.agents.chat import ChatAgent, spec_of
from agentfn.cli.assistant import add_options, apply_options, default_assistant, equipped, load_model
from agentfn.cli.chat.attachments import Attachments
from agentfn.cli.chat.saved_chats import SavedChats
from agentfn.cli.loading import load_agent
from agentfn.cli.process import run_command
from agentfn.errors import ConfigError
from agentfn.memory.reference import SelfReference
from agentfn.models.base import Model
from agentfn.storage.keys import check_key
from agentfn.ui.chat.speakers import Partner, Wrapper, history_parameter, takes

_NEED_AN_AGENT = ("model", "base_url", "provider_file", "system", "code", "mcp_config")
_PASSED_ON = {"yes": "_approve", "memory": "_self_reference_key"}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "chat",
        help="talk to a model or to your own agent",
        description="Answer one question or, without one, hold a conversation.",
        usage="%(prog)s [options] [question]",
    )
    parser.set_defaults(run=run)
    parser.add_argument("question", nargs="*", help="what to ask; anything piped in goes with it")
    about = "send this text, PDF, image or audio too"
    parser.add_argument("--attach", action="append", default=[], metavar="FILE", help=about)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    about = "talk to this @llm_chat agent; MODULE:NAME will do too"
    parser.add_argument("--agent", metavar="FILE.py:NAME", help=about)
    about = "continue the latest conversation"
    parser.add_argument("-c", "--continue", dest="continues", action="store_true", help=about)
    parser.add_argument("--memory", metavar="KEY", help="continue the conversation that is kept under KEY")

    add_options(parser)

    output = parser.add_argument_group("output").add_mutually_exclusive_group()
    output.add_argument("-q", "--quiet", action="store_true", help="print only the answer")
    output.add_argument("--json", action="store_true", help="print the events as JSON Lines")
    output.add_argument("--tui", action="store_true", help="open the full-screen terminal UI")


def run(args: argparse.Namespace) -> int:
    question = " ".join(args.question) if args.question else None
    if question is not None and not question.strip():
        raise ConfigError("the question is empty")
    apply_options(args)
    is_own = args.agent is not None
    model = load_model(args, has_own_agents=is_own)
    logging.getLogger("agentfn.left_out").setLevel(logging.ERROR)  # the chat shows these as events
    # The user's file is run before there is an event loop, as it would be on its own.
    partner = load_agent(args.agent, args.sandbox, or_wrapper=True) if is_own else default_assistant(model)
    if not isinstance(partner, ChatAgent):
        _check_options_reach(partner, args)
    saved, keywords = _earlier_chat(partner, args)
    attach = Attachments(args.attach, has_question=question is not None).added_to
    if args.memory is not None:
        keywords["_self_reference_key"] = check_key(args.memory)
    if args.yes:
        keywords["_approve"] = lambda call: True

    async def chat() -> int:
        from agentfn.cli.chat.conversation import converse
        from agentfn.ui.chat.conversation import Conversation

        async with AsyncExitStack() as stack:
            is_agent = isinstance(partner, ChatAgent)
            ready = await _prepared(partner, model, args, stack) if is_agent else partner
            talk = Conversation(ready, keywords, save=saved.save if saved else None, attach=attach)
            return await converse(talk, saved, question, args)

    return run_command(chat())


def _check_options_reach(wrapper: Wrapper, args: argparse.Namespace) -> None:
    options = [*_NEED_AN_AGENT, *(o for o, keyword in _PASSED_ON.items() if not takes(wrapper, keyword))]
    if option := next((option for option in options if getattr(args, option) not in (None, False)), None):
        problem = f"--{option.replace('_', '-')} cannot reach the agent inside {wrapper.__name__}"
        if option in _PASSED_ON:
            problem += f", which has no parameter {_PASSED_ON[option]} to pass on"
        raise ConfigError(problem)


def _has_memory(partner: Partner, args: argparse.Namespace) -> bool:
    return args.memory is not None or (isinstance(partner, ChatAgent) and bool(spec_of(partner).memory_key))


def _earlier_chat(partner: Partner, args: argparse.Namespace) -> tuple[SavedChats | None, dict[str, Any]]:
    """The saver of the conversation (None with memory), and the history argument for `--continue`."""
    if _has_memory(partner, args):
        return None, {}
    if (parameter := history_parameter(partner)) is None:
        if args.continues:
            raise ConfigError(f"{partner.__name__} takes no history, so there is nothing to continue")
        return None, {}
    saved = SavedChats(partner.__name__)
    return saved, {parameter: saved.continue_latest()} if args.continues else {}


async def _prepared(
    agent: ChatAgent[..., Any], model: Model | None, args: argparse.Namespace, stack: AsyncExitStack
) -> ChatAgent[..., Any]:
    agent = await equipped(agent, model, args, stack)
    if args.system is not None:
        agent = agent.using(instructions=lambda _: args.system)  # a string would be read as a template
    # Forks need memory, and a person at a terminal expects even an agent without a history to remember.
    is_interactive = args.tui or (sys.stdin.isatty() and not args.question)
    needs_memory = args.code if history_parameter(agent) else is_interactive
    if needs_memory and not _has_memory(agent, args):
        compacts = bool(spec_of(agent).options["auto_compact"])
        agent = agent.using(self_reference=SelfReference(":memory:"), auto_compact=compacts)
    return agent
