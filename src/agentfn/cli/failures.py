"""What the command says on stderr: a failure as one line, or a notice."""

import os
import shutil
import sys
import textwrap
import traceback

from agentfn.errors import AgentError
from agentfn.ui.text import printable

INTERRUPTED = 130


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, AgentError | ModuleNotFoundError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def report(failure: BaseException | str) -> None:
    if isinstance(failure, BaseException) and os.environ.get("AGENTFN_DEBUG"):
        traceback.print_exception(failure)
    text = failure if isinstance(failure, str) else describe(failure)
    print("agentfn:", printable(" ".join(text.split())), file=sys.stderr)


def tell(text: str = "") -> None:
    """Print to stderr, wrapped to the terminal's width."""
    width = shutil.get_terminal_size().columns
    print(*(textwrap.fill(line, width) for line in text.split("\n")), sep="\n", file=sys.stderr, flush=True)
