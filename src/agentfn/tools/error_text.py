"""A tool's error as text, for the model and the events."""

from collections.abc import Callable

from agentfn.errors import ToolError
from agentfn.messages.jsontext import well_formed

MAX_ERROR_CHARACTERS = 20_000


def message_of(error: BaseException) -> str:
    try:
        return well_formed(str(error))
    except Exception:  # a broken __str__
        return ""


def describe(error: BaseException, cut: Callable[[str], str] = str) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(describe(each, cut) for each in error.exceptions)
    if isinstance(error, ToolError):
        return cut(message_of(error))
    return ": ".join(filter(None, (type(error).__name__, cut(message_of(error)))))


def shortened(text: str) -> str:
    more = len(text) - MAX_ERROR_CHARACTERS
    return f"{text[:MAX_ERROR_CHARACTERS]} [... {more} more characters]" if more > 0 else text
