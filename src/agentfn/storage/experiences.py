"""The lessons that are stored under a memory key, for its system prompt."""

from collections.abc import Sequence
from typing import TypedDict

from agentfn.messages.jsontext import well_formed

MAX_EXPERIENCE_LENGTH = 4000
MAX_EXPERIENCES = 1000


class Experience(TypedDict):
    id: str
    text: str


def checked_experience(text: object, known: Sequence[Experience]) -> tuple[str, Experience | None]:
    """The text as it is stored, and the experience that already has it."""
    if not (isinstance(text, str) and 0 < len(text.strip()) <= MAX_EXPERIENCE_LENGTH):
        raise ValueError(f"an experience is text of 1 to {MAX_EXPERIENCE_LENGTH} characters")
    text = well_formed(text.strip())
    same = next((experience for experience in known if experience["text"] == text), None)
    if same is None and len(known) >= MAX_EXPERIENCES:
        raise ValueError(f"a key holds at most {MAX_EXPERIENCES} experiences; forget one first")
    return text, same
