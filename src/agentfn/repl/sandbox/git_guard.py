"""What a sandbox must not do to the repositories that it can write in, as they are before it starts."""

import logging
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agentfn.messages.history import digest
from agentfn.repositories.config import small_file, without_logins
from agentfn.repositories.finding import Repositories, Repository
from agentfn.repositories.history import History
from agentfn.repositories.runnables import config_files, is_harmless, runnables, under_way

log = logging.getLogger("agentfn")


@dataclass
class GitSurvey:
    named: dict[Repository, set[Path]] = field(default_factory=dict)
    """Each repository's runnables as git names them, also the missing ones. The other paths are real."""
    read_only: set[Path] = field(default_factory=set)
    links: dict[Path, str] = field(default_factory=dict)
    configs: dict[Path, bytes] = field(default_factory=dict)
    covers: dict[Path, Path | None] = field(default_factory=dict)
    """Git's files that hold a secret, each with the copy that git can work with instead, if it needs one."""


class GitGuard:
    """For all the sandboxes that can write in `roots`."""

    def __init__(self, roots: list[Path]) -> None:
        self.repositories, self._roots = Repositories(roots), roots
        self._histories: dict[Path, History] = {}
        self._lock = threading.Lock()

    def survey(self) -> GitSurvey:
        survey = GitSurvey({each: {*runnables(each)} for each in self.repositories.find()})
        for each, named in survey.named.items():
            paths = [*filter(os.path.exists, (*named, *under_way(each)))]
            if any(root.is_relative_to(each.top) for root in self._roots):
                paths += [each.sign] * (each.sign.name == ".git" and os.path.isfile(each.sign))
            else:  # a mount would keep a nested repository from being moved or removed
                paths = [path for path in paths if not is_harmless(path)]
            # Git would prune a linked work tree that the sandbox does not show.
            if (tree := each.linked_tree) and not any(map(tree.is_relative_to, self._roots)):
                paths.append(each.directory)
            survey.read_only.update(map(real_path, paths))
            for link in filter(os.path.islink, paths):
                survey.links[real_path(link.parent) / link.name] = os.readlink(link)
            survey.configs |= {real_path(file): small_file(file) for file in config_files(each)}
        return survey

    def hide_secrets(
        self, survey: GitSurvey, directory: Path, secrets: Iterable[Path], scratch: Path
    ) -> None:
        """Add the covers for one of git's own directories. `scratch` is for the copies."""
        with self._lock:
            config = small_file(file := directory / "config")
            if (clean := without_logins(config)) != config or file in secrets:
                survey.covers[file] = copy = scratch / digest(repr(clean), 24)
                if not copy.exists():
                    copy.write_bytes(clean)
            if not os.path.isdir(directory / "objects"):
                return
            try:
                if (history := self._histories.get(directory)) is None or not history.scratch.exists():
                    history = self._histories[directory] = History(directory, scratch)
                covers, evidence = history.search(secrets)
            except OSError as error:
                log.warning(
                    "%r is hidden, since it cannot be searched for secrets: %s", str(directory), error
                )
                covers, evidence = {directory: None}, set()
        survey.covers |= covers
        survey.read_only |= evidence


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))
