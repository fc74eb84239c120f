"""A workspace whose dot-files are ordinary files, and whose texts may be in any encoding."""

import os
from functools import cached_property
from pathlib import Path

from agentfn.coding.matcher import MAX_FILE_BYTES
from agentfn.coding.workspace import TextFile, Workspace
from agentfn.errors import ToolError
from agentfn.messages.file_contents import editable_text, media_type_of
from agentfn.repositories.finding import Repositories, makes_repository
from agentfn.repositories.runnables import runnables


class Project(Workspace):
    _WHY_HIDDEN = "is or is inside .git. Use git in the shell."

    @cached_property
    def _repositories(self) -> Repositories:
        return Repositories([self.root])

    def _hides(self, name: str) -> bool:
        return name.lower().rstrip(". ") in (".git", "git~1")  # as macOS and Windows read a name

    def check_git_is_safe(self, real: Path, path: str) -> None:
        """Refuse to write what the user's next git command would run."""
        steps = [step for step in (real, *real.parents) if self.root in step.parents]
        for step in steps:
            names = {name.lower() for name in os.listdir(step.parent)} if step.parent.is_dir() else set()
            if makes_repository(names | {step.name.lower()}):
                raise ToolError(f"{path} would be a part of a bare repository. Use git in the shell.")
        guarded = (
            path
            for each in self._repositories.find()
            for path in (each.directory, each.common, *runnables(each))
        )
        if not {*map(_folded, steps)}.isdisjoint(map(_folded, guarded)):
            raise ToolError(
                f"git would run or obey {path} outside the sandbox, so it cannot be changed. "
                "Tell the user what to change there."
            )


def _folded(path: Path) -> str:
    return os.path.realpath(path).lower()


class ProjectFile(TextFile):
    """Encoding its text again gives the very same bytes."""

    def __init__(self, real: Path, name: str) -> None:
        if (size := real.stat().st_size) > MAX_FILE_BYTES:
            raise ToolError(
                f"{name} has {size:,} bytes, and the file tools take {MAX_FILE_BYTES >> 20} MiB. "
                "Use the shell for a part of it, as with head, tail, grep or sed."
            )
        super().__init__(real, name)

    def _decoded(self) -> tuple[str, str]:
        encoding, text = editable_text(self.data)
        if "\0" in text or self.data.startswith(b"%PDF-"):
            kind = media_type_of(self.data) or "binary data"
            raise ToolError(
                f"{self.name} is not text: it is {kind}, of {len(self.data):,} bytes. "
                "Use a program for that kind of file in the shell."
            )
        return encoding, text
