"""`Skills`: Agent Skills for any agent."""

import os
import warnings
from pathlib import Path

from agentfn.coding.file_tools import MAX_READ_CHARACTERS, numbered, os_errors_explained, span_of
from agentfn.coding.project import ProjectFile
from agentfn.coding.search.tree import Tree
from agentfn.coding.skill_files import Skill, read_skill, skill_file_in
from agentfn.errors import ConfigError, ToolError
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.results import some_of
from agentfn.tools.tool import Tool, tool_from


def usual_directories(root: Path) -> list[Path]:
    return [path for name in (".agents/skills", ".claude/skills") if os.path.isdir(path := root / name)]


class Skills:
    """Gives an agent Agent Skills: directories with a `SKILL.md`, which the model loads when it needs them.

    Give it as `toolkit=Skills("skills").toolset`. Each of `directories` holds skills or is one, and the
    default is `.agents/skills` and `.claude/skills`. A faulty skill is left out with a warning.
    """

    def __init__(self, *directories: str | os.PathLike[str]) -> None:
        self._by_name: dict[str, Skill] = {}
        for given in directories or usual_directories(Path.cwd()):
            if not (directory := Path(os.path.abspath(os.path.expanduser(given)))).is_dir():
                raise ConfigError(f"skills must be in a directory, and {directory} is not one")
            inner = (
                path for path in sorted(directory.iterdir()) if os.path.isdir(path) and path.name[0] != "."
            )
            for path in [directory] if skill_file_in(directory) else inner:
                self._add(path)

    def _add(self, path: Path) -> None:
        try:
            skill = read_skill(path)
            first = self._by_name.setdefault(skill.name, skill)
            if first[:3] != skill[:3]:  # one skill is often copied or linked into both usual directories
                raise ValueError(f"{first.folder.given} has the same name")
        except (ValueError, OSError) as error:
            warnings.warn(f"the skill {str(path)!r} is left out: {error}.", stacklevel=3)

    @property
    def directories(self) -> list[Path]:
        """The directory of each skill that was found, with links resolved."""
        return [skill.folder.root for skill in self._by_name.values()]

    @property
    def toolset(self) -> list[Tool]:
        """A list with the tool `load_skill`, for an agent's `toolkit`. It is empty if there is no skill."""
        lines = [f"{name}: {' '.join(skill.description.split())}" for name, skill in self._by_name.items()]
        tool = tool_from(self._load_skill, "load_skill", best_practices=lines, idempotent=True)
        tool.has_foreign_guidance = True
        return [tool] if lines else []

    @os_errors_explained()
    def _load_skill(
        self,
        name: str,
        file: str | None = None,
        start_line: int | None = None,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Get a skill's instructions. Do so before a task that fits its description.

        Args:
            file: Get this file of the skill instead.
        """
        if (skill := self._by_name.get(name)) is None:
            raise ToolError(f"there is no skill {name!r:.80}. The skills are: {', '.join(self._by_name)}.")
        folder = skill.folder
        if file or len(skill.body) > MAX_READ_CHARACTERS:
            file = file or skill_file_in(folder.root) or ""
            text, redactor = ProjectFile(folder.file(file), file), call_context_of(event_emitter).redactor
            return (
                numbered(text, span_of(text.line_count, start_line, None), redactor)
                if text.text
                else "(empty)"
            )
        files = [each.path + name for each in Tree(folder.root).walk(folder.root) for name in each.files]
        if others := [path for path in files if path.lower() != "skill.md"]:
            return f"{skill.body}\n\n[The skill's files are in {folder.root}: {some_of(others, 50)}.]"
        return skill.body or "The skill has no instructions besides its description."
