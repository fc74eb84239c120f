"""A failure as one line."""

import sys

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
    text = failure if isinstance(failure, str) else describe(failure)
    print("agentfn:", printable(" ".join(text.split())), file=sys.stderr)
