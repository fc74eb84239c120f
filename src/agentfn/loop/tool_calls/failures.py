"""What the error of a tool call comes to: for the model, for events, for an end user and for the log."""

import logging
from typing import Any

from msgspec import Struct

from agentfn.errors import ToolError
from agentfn.events.types import CallStatus, ToolCallErrorEvent
from agentfn.loop.call_context import TurnCallContext
from agentfn.messages.history import ERROR_PREFIX
from agentfn.tools.error_text import explanation_of, message_of, shortened

log = logging.getLogger("agentfn.tools")
log.addHandler(logging.NullHandler())  # the model has been told, so a program without logging stays quiet


class Failure(Struct):
    error: BaseException
    text: str
    """What the model is told."""
    status: CallStatus = "failed"
    shown_error: str = ""
    refusal_reason: str = ""

    def error_event(self, **about: Any) -> ToolCallErrorEvent:
        message, kind = shortened(message_of(self.error)), type(self.error).__name__
        return ToolCallErrorEvent(**about, error=self.error, error_message=message, error_type=kind)

    def ending(self) -> dict[str, Any]:
        """The fields in which a `ToolCallEndEvent` says this."""
        shown = {"shown_error": self.shown_error, "refusal_reason": self.refusal_reason}
        return {"result": self.text, "success": False, "status": self.status, **shown}


def failure_of(error: BaseException, call: TurnCallContext, status: CallStatus = "failed") -> Failure:
    """An error that the tool did not mean is logged."""
    redactor = call.turn.spec.redactor
    clean = redactor.error(error) if redactor else error
    failure = Failure(clean, explanation_of(clean), status)
    if not isinstance(error, ToolError):
        log.error("%s: the tool %s has failed", call.agent_name, call.tool_name, exc_info=clean)
        if call.outer is not None:
            call.outer.has_hidden_error = True
    elif not (call.has_hidden_error and status == "failed"):  # a cell's error may quote those of its calls
        failure.shown_error = failure.text.removeprefix(ERROR_PREFIX)
        if (reason := error.refusal_reason) is not None:
            failure.status, failure.refusal_reason = "refused", redactor.text(reason) if redactor else reason
    return failure
