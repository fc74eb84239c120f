"""`agentfn worker`: serve agents' turns from Temporal."""

import argparse
import logging
import os
from typing import Any

from agentfn.cli.event_loop import run_command, until_signal
from agentfn.cli.loading import load_agent, load_function
from agentfn.errors import ConfigError

_TUNING = {
    "concurrency": (int, "N", "turns at once for each agent (default: 50)"),
    "drain_seconds": (float, "S", "how long running turns get after SIGTERM (default: 25)"),
    "keep_seconds": (float, "S", "how long an ended run's events are kept (default: 86400)"),
}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "worker",
        help="serve agents to remote clients, through Temporal",
        description="Run the turns that RemoteAgent starts. SIGTERM or Ctrl+C drains the worker.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("agents", nargs="+", metavar="FILE.py:NAME", help="an @llm_chat agent to serve")
    parser.add_argument("--temporal", metavar="ADDRESS", help="host:port (default: $TEMPORAL_ADDRESS)")
    parser.add_argument("--memory", metavar="URL", help="a postgresql:// URL (default: $AGENTFN_MEMORY)")
    about = "a function from _run_data to options for using"
    parser.add_argument("--setup", metavar="FILE.py:NAME", help=about)
    for name, (kind, metavar, text) in _TUNING.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)


def run(args: argparse.Namespace) -> int:
    from agentfn.integrations.temporal import serve

    temporal = _given(args.temporal, "--temporal", "TEMPORAL_ADDRESS")
    memory = _given(args.memory, "--memory", "AGENTFN_MEMORY")
    agents = [load_agent(spec) for spec in args.agents]
    setup = load_function(args.setup) if args.setup else None
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("agentfn.worker").setLevel(logging.INFO)
    tuning = {name: value for name in _TUNING if (value := getattr(args, name)) is not None}
    run_command(until_signal(serve(*agents, temporal=temporal, memory=memory, setup=setup, **tuning)))
    return 0


def _given(value: str | None, option: str, variable: str) -> str:
    if not (value := value or os.environ.get(variable)):
        raise ConfigError(f"a worker needs {option} or ${variable}")
    return value
