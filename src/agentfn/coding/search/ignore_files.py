"""The rules of a `.gitignore`, for one entry of a walk that has already judged the directories above it.

pathspec judges whole paths, and so differs from git where one file takes back what another ignores.
"""

import re
from pathlib import Path
from typing import NamedTuple

from agentfn.coding.search.globs import as_regex
from agentfn.repositories.config import small_file


class _Rule(NamedTuple):
    steps: list[str | None]
    """A regular expression for each name of a path. None stands for any number of directories."""
    ignores: bool
    needs_directory: bool

    def fits(self, names: list[str]) -> bool:
        places = {0}
        for step in self.steps:
            if step is None:
                places = {*range(min(places, default=len(names)), len(names))}
            else:
                places = {at + 1 for at in places if at < len(names) and re.match(step, names[at])}
        return len(names) in places


class IgnoreFile:
    def __init__(self, file: str) -> None:
        lines = small_file(Path(file)).decode("utf-8-sig", "surrogateescape").splitlines()
        self._rules = [*filter(None, map(_rule, reversed(lines)))]
        self._may_fit = re.compile("|".join({str(rule.steps[-1]) for rule in self._rules}) or "(?!)").match

    def verdict(self, path: str) -> bool | None:
        """Whether a path below the file is ignored, if a rule says. A directory's ends in a slash."""
        names = path.removesuffix("/").split("/")
        for rule in self._rules if self._may_fit(names[-1]) else ():
            if (path[-1] == "/" or not rule.needs_directory) and rule.fits(names):
                return rule.ignores
        return None


def _rule(line: str) -> _Rule | None:
    line = re.sub(r"(?<![\\ ]) +$", "", line)
    pattern = line.removeprefix("!").removesuffix("/")
    if not pattern or line[0] == "#" or pattern.replace("\\\\", "").endswith("\\"):
        return None
    names = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    names += ["*"] * (names[-1] == "**")
    steps = [None if name == "**" else as_regex(name) for name in names]
    return _Rule(steps, line[0] != "!", line[-1] == "/")
