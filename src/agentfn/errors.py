"""Every error that agentfn raises on purpose."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from msgspec import convert

from agentfn.pending import Decision, PendingCall


class AgentError(Exception):
    """The base class of agentfn's errors. If one ends a turn, its `messages` is the history so far."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.messages: list[dict[str, Any]] = []
        """The history up to the error, which the next turn can start from. It is empty outside a turn."""


class ConfigError(AgentError, ValueError):
    """A model, tool, template or file is set up wrongly."""


class Aborted(AgentError):
    """An `llm_function`, a `map` or a `job` was stopped before it had a value."""

    reason: str = ""
    """Why it was stopped, such as the text that `AbortSignal.abort` was given."""


class JobStopped(AgentError):
    """A job has spent its budget, or has met an error that every row would get, which is its `__cause__`."""

    limit: str | None = None
    """The field of the budget that is spent, or "quota" for the user's."""


class OutputError(AgentError, ValueError):
    """The model's last reply is not a value of the type asked for, or a hook has rejected it."""

    reply: str = ""
    """The text of the model's last reply."""


class ToolError(AgentError):
    """Raise this in a tool to give the model an error in exactly your words. The turn goes on."""

    refusal_reason: str | None = None
    """If somebody has refused the call, this is their reason, which may be empty. Otherwise it is None."""


class PausedError(AgentError):
    """The conversation has a paused turn, so no other can start until the calls in `pending` are answered."""

    def __init__(self, message: str = "", *, pending: Iterable[PendingCall] = ()) -> None:
        super().__init__(message)
        self.pending = copy.deepcopy([*pending])


class AlreadyDecidedError(AgentError):
    """A call that needs somebody else's approval has had its answer, which is `decision`."""

    def __init__(self, message: str = "", *, decision: Decision | None = None) -> None:
        verdict = "approved" if decision and decision.approved else "refused"
        super().__init__(message or f"the call has already been {verdict}")
        self.decision = decision


class OverLimit(AgentError):
    """A user or a thread has too much under way to take more."""


class StoreError(AgentError):
    """The memory store cannot be opened, read or written."""


class KeyBusyError(StoreError):
    """Another turn is using the conversation in the memory store."""


class LeaseLostError(StoreError):
    """The turn may store no more, because another process has taken its conversation over or deleted it."""


class ModelError(AgentError):
    """A call to a model has failed. The subclasses say why, and `retryable` whether trying again may help."""

    retryable: bool = False
    """Whether the same request may succeed later."""

    def __init__(
        self,
        message: str = "",
        *,
        status: int | None = None,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status of the provider's reply, if there was one."""
        self.code = code
        """The provider's own code for the error, if it gave one."""
        self.retry_after = retry_after
        """The seconds that the provider has asked you to wait, if it has."""


class BadRequestError(ModelError):
    """The provider rejects the request as it stands."""


class ContextOverflowError(BadRequestError):
    """The request is longer than the model's context window."""


class UnsupportedFileError(BadRequestError, ConfigError):
    """The model's API cannot take a document or audio that is in the message, so nothing was sent."""


class AuthenticationError(ModelError):
    """The API key is wrong, revoked or not allowed to use the model."""


class SignInError(AuthenticationError, ConfigError):
    """No token could be had from a cloud's sign-in, or from the function that was given as the API key."""


class QuotaError(ModelError):
    """Your account with the provider has no credit left. A user's spent `Quota` does not raise this."""


class RateLimitError(ModelError):
    """The provider has had too many requests. `retry_after` is the seconds that it has asked you to wait."""

    retryable = True


class ServerError(ModelError):
    """The provider failed on its side."""

    retryable = True


class ModelConnectionError(ModelError):
    """The connection to the model has failed, or its reply has broken off."""

    retryable = True


class ModelTimeoutError(ModelConnectionError):
    """The model has taken too long to connect, to send its first token or to send the next one."""


class RefusalError(ModelError):
    """The model or a content filter declined to answer."""


class TruncatedError(ModelError):
    """The token limit cut a typed answer, or ended the reply before any answer."""


class TooLargeError(ModelError):
    """The model's reply is too large, or too deeply nested, for agentfn to read."""


def aborted(agent_name: str, reason: str, messages: list[dict[str, Any]]) -> Aborted:
    error = Aborted(f"{agent_name} was aborted" + (f": {reason}" if reason else ""))
    error.reason, error.messages = reason, messages
    return error


def refused(reason: str) -> ToolError:
    because = f" The reason: {reason}" if reason else ""
    error = ToolError(f"the user refused this call, and it was not run.{because}")
    error.refusal_reason = reason
    return error


def paused(key: str | None, pending: list[PendingCall]) -> PausedError:
    calls = ", ".join(f"{call.tool_name} (id {call.id})" for call in pending)
    return PausedError(
        f"the turn on the memory key {key!r} is paused, and waits for {calls}. "
        "Resume it with _answers, or give this call _answers for all of them.",
        pending=pending,
    )


def check_count(name: str, value: object, most: int | None = None) -> None:
    if type(value) is not int or not 1 <= value <= (most or value):
        allowed = f"from 1 to {most}" if most else "of at least 1"
        raise ConfigError(f"{name} must be a whole number {allowed}, not {value!r}")


def error_to_data(error: BaseException) -> dict[str, Any]:
    data: dict[str, Any] = {"type": type(error).__name__, "message": str(error)}
    if isinstance(error, ModelError):
        data |= {"status": error.status, "code": error.code, "retry_after": error.retry_after}
    elif isinstance(error, PausedError):
        data["pending"] = [*map(asdict, error.pending)]
    return data


def error_from_data(data: dict[str, Any]) -> AgentError:
    """Rebuild an error. A type from outside this module becomes a plain `AgentError`."""
    kind = globals().get(data["type"])
    if not (isinstance(kind, type) and issubclass(kind, AgentError)):
        return AgentError(data["message"])
    if kind is PausedError:
        return PausedError(data["message"], pending=convert(data["pending"], list[PendingCall]))
    return kind(data["message"], **{key: data[key] for key in data.keys() - {"type", "message"}})


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. It comes with agentfn's '{extra}' extra: "
            f'run pip install ".[{extra}]" in an agentfn checkout.',
            name=error.name,
        ) from None
