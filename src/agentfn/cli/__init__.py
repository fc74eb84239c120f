"""The `agentfn` command. Each subcommand is a module whose `register` sets `run`, which may give a status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from agentfn.cli import memory, serve, worker
from agentfn.cli.chat import command as chat
from agentfn.cli.process import INTERRUPTED, report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        report(f"{message} (see {self.prog} --help)")
        self.exit(2)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="agentfn", description="LLM agents as typed Python functions.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (chat, serve, memory, worker):
        command.register(subparsers)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print("agentfn", version("agentfn"))
        return 0
    if "run" not in args:
        parser.print_help()
        return 0
    if sys.stdin is None:  # stdin is closed, so the next file opened would take its descriptor
        sys.stdin = open(os.open(os.devnull, os.O_RDONLY), closefd=False)  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = args.run(args) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader has closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        report(error)
        return 1
    return status
