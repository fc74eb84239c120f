"""Answers to a run's calls, as JSON. This is a stored format."""

from typing import Any

from agentfn.errors import ToolError, refused
from agentfn.loop.controls.redaction import Redactor
from agentfn.messages.jsontext import to_data
from agentfn.pending import LATER
from agentfn.storage.runs.state import NOT_YET
from agentfn.tools.results import Result, read_result


def stored_answer(answer: Any) -> Any:
    if answer is LATER:
        return NOT_YET
    if isinstance(answer, bool | str):
        return answer
    if isinstance(answer, ToolError) and answer.refusal_reason is not None:
        return {"refused": answer.refusal_reason}
    if isinstance(answer, Exception):
        text = str(answer) if isinstance(answer, ToolError) else f"{type(answer).__name__}: {answer}"
        return {"error": text}
    result = read_result(answer)
    return {"value": to_data(result.value), "text": result.text, "files": result.files}


def redacted_answer(stored: Any, redactor: Redactor | None) -> Any:
    if redactor is None or isinstance(stored, bool):
        return stored
    if isinstance(stored, str):
        return redactor.text(stored)
    if "error" in stored or "refused" in stored:
        return {kind: redactor.text(text) for kind, text in stored.items()}
    result = redactor.result(Result(**stored))
    return {"value": redactor.data(stored["value"]), "text": result.text, "files": result.files}


def read_answer(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if stored == NOT_YET:
        return LATER
    if "refused" in stored:
        return refused(stored["refused"])
    return ToolError(stored["error"]) if "error" in stored else Result(**stored)
