"""A finished cell, as the host and as the model get it."""

import base64
from typing import Any

from msgspec.structs import asdict, replace

from agentfn.errors import ToolError
from agentfn.messages.content import ImgUrl
from agentfn.repl.cell import Cell
from agentfn.repl.output import Output, safely_cut
from agentfn.repl.protocol import Failure, Finished

VARIABLES_GONE = "[This cell ran in a new interpreter. The variables and imports of earlier cells are gone.]"


def as_dict(cell: Cell, finished: Finished) -> dict[str, Any]:
    value, failure = _ending(cell, finished)
    notice = f"{VARIABLES_GONE}\n" if cell.origin == "replacement" else ""
    return {
        "success": failure is None,
        "stdout": cell.output["stdout"].text(redactor=cell.redactor),
        "stderr": notice + cell.output["stderr"].text(redactor=cell.redactor),
        "return_value": value,
        "error": failure and _headline(failure),
        "error_details": failure and asdict(failure),
        "execution_time_ms": cell.seconds * 1000,
        "images": _data_urls(finished),
    }


def for_model(cell: Cell, finished: Finished, limit: int) -> str | tuple[str, list[ImgUrl]]:
    """The cell's result for the model, with each part cut to `limit` bytes. A failure is raised."""

    def capped(text: str, limit: int = limit) -> str:
        return Output(text.encode()).text(limit, cell.redactor)

    value, failure = _ending(cell, finished)
    parts = [VARIABLES_GONE] if cell.origin == "replacement" else []
    for name, output in cell.output.items():
        if output.size:
            parts.append(f"{name}:\n{output.text(limit, cell.redactor).rstrip()}")
    if failure:
        parts = [capped(_headline(failure)), *parts, capped(failure.traceback)]
        if finished.images:
            parts.append("[The figures of a failed cell are not shown.]")
        # The loop keeps 20,000 characters of an error, and the traceback at the end must be among them.
        raise ToolError(capped("\n\n".join(filter(None, parts)), 18_000))
    if value is not None:
        parts.append(f"value:\n{capped(value)}")
    text = "\n\n".join(parts)
    if finished.images:
        return text or "The cell's figures follow.", [ImgUrl(url) for url in _data_urls(finished)]
    return text or "The cell ran, and printed nothing."


def _ending(cell: Cell, finished: Finished) -> tuple[str | None, Failure | None]:
    value, failure = finished.value, finished.failure
    if redactor := cell.redactor:
        value = value and safely_cut(value, redactor)
        if failure:
            message, traceback = (safely_cut(text, redactor) for text in (failure.message, failure.traceback))
            failure = replace(failure, message=message, traceback=traceback)
    return value, failure


def _headline(failure: Failure) -> str:
    return ": ".join(filter(None, (failure.error_type, failure.message)))


def _data_urls(finished: Finished) -> list[str]:
    return [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in finished.images]
