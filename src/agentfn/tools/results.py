"""What a tool returned, as the model gets it."""

import tempfile
from typing import Any

from agentfn.messages.content import Attachment, Part, plural_for, start_of, without_files
from agentfn.messages.jsontext import to_text

LONG_RESULT_TOKENS = 20_000
KEPT_TOKENS = 4_000


def split_result(result: Any) -> tuple[str, list[Part]]:
    """The result's text and its attachments."""
    files: list[Part] = []
    try:
        rest = without_files(result, files)
    except RecursionError:  # it contains itself
        return to_text(result), []
    if files and isinstance(result, Attachment | list | tuple):
        parts = result if isinstance(result, list | tuple) else [result]
        texts = [part for part in parts if isinstance(part, str)]
        groups = [
            part if isinstance(part, list | tuple) else [part] for part in parts if not isinstance(part, str)
        ]
        if all(isinstance(item, Attachment) for group in groups for item in group):
            rest = "\n".join(texts) or f"The {plural_for(files)} follow."
    return to_text(rest), files


def spill_to_file(text: str) -> str:
    """Save a long result to a file that only its owner can read, and give its start with the path."""
    with tempfile.NamedTemporaryFile("wb", prefix="agentfn-result-", suffix=".txt", delete=False) as file:
        file.write(text.encode())
    return (
        f"{start_of(text, KEPT_TOKENS)}\n\n"
        f"[Cut short. The whole result, {len(text)} characters, is in the file {file.name} ]"
    )
