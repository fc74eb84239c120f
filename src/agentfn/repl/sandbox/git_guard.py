"""Keeps a sandbox from leaving something that git would run outside it, and from reading old secrets.

What git runs is mounted read-only. No mount can forbid a new name, so what appears is set aside.
"""

import logging
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentfn.messages.history import digest
from agentfn.repositories.config import small_file, without_logins
from agentfn.repositories.finding import Repositories, Repository
from agentfn.repositories.history import History
from agentfn.repositories.runnables import is_harmless, runnables, under_way
from agentfn.unfollowed import held

log = logging.getLogger("agentfn")


class GitSurvey(NamedTuple):
    repositories: list[Repository]
    runnables: set[Path]
    """The real paths of those that exist."""
    covers: dict[Path, Path | None]
    """Git's files that hold a secret, each with the copy that git can work with instead, if it needs one."""


class GitGuard:
    """For all the sandboxes that can write in `roots`."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self.repositories = Repositories(roots)
        self._histories: dict[Path, History] = {}
        self._lock = threading.Lock()

    def survey(self) -> GitSurvey:
        found = self.repositories.find()
        named = (path for each in found for path in (*runnables(each), *under_way(each)))
        pointers = (each.sign for each in found if each.sign.name == ".git" and each.sign.is_file())
        return GitSurvey(found, {_real(path) for path in (*named, *pointers) if os.path.exists(path)}, {})

    def covers(self, common: Path, secrets: Iterable[Path], scratch: Path) -> dict[Path, Path | None]:
        """For one repository. Raises OSError if its objects cannot be searched."""
        with self._lock:
            if (history := self._histories.get(common)) is None or not history.scratch.exists():
                history = self._histories[common] = History(common, scratch)
            covers = history.covers(secrets)
            config = small_file(common / "config")
            if (clean := without_logins(config)) != config or common / "config" in secrets:
                covers[common / "config"] = copy = scratch / digest(repr(clean), 24)
                if not copy.exists():
                    copy.write_bytes(clean)
        return covers


class GitWatch:
    """What has appeared since one sandbox began."""

    def __init__(self, guard: GitGuard, known: GitSurvey, can_write: Callable[[Path], bool]) -> None:
        self._guard, self._can_write = guard, can_write
        self._repositories, self._known = set(known.repositories), set(known.runnables)

    def accept_new(self) -> Path | None:
        """For a sandbox that has been idle: what is new is the user's. Gives one such path, if any."""
        new = {_real(path) for each in self._guard.repositories.find(True) for path in self._new(each, True)}
        self._known |= new
        return min(new, default=None)

    def set_aside(self, is_at_rest: bool) -> list[Path]:
        """Rename what is new, so that git does not find it.

        Args:
            is_at_rest: No rebase or cherry-pick is running, so the files of one have been left behind.
        """
        renamed: list[Path] = []
        for _ in range(100):  # one rename may uncover another
            count = len(renamed)
            for repository in self._guard.repositories.find(may_be_recent=not (is_at_rest or renamed)):
                if path := next(self._new(repository, is_at_rest), None):
                    is_new = repository not in self._repositories and self._can_write(repository.sign)
                    with suppress(OSError):  # it has gone meanwhile
                        renamed.append(_rename(repository.sign if is_new else self._own_part(path)))
            if len(renamed) == count:
                break
        return renamed

    def _new(self, repository: Repository, is_at_rest: bool) -> Iterator[Path]:
        for path in runnables(repository):
            with suppress(OSError):
                if self._is_new(path) and not is_harmless(path):
                    yield path
        yield from filter(self._is_new, under_way(repository) if is_at_rest else ())

    def _is_new(self, path: Path) -> bool:
        if not os.path.exists(path) or (real := _real(path)) in self._known:
            return False
        return self._can_write(real) or self._own_part(path) != real

    def _own_part(self, path: Path) -> Path:
        """The first link on a path that the sandbox could have made, since it may lead to a user's file."""
        steps = (_real(step.parent) / step.name for step in (*path.parents[::-1], path))
        return next((step for step in steps if step.is_symlink() and self._can_write(step)), _real(path))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _rename(path: Path) -> Path:
    name = f"{path.name}.set-aside-{os.urandom(3).hex()}"
    with held(path.parent, is_directory=True) as directory:
        if not os.access(directory, os.W_OK):
            os.chmod(directory, os.stat(directory).st_mode | stat.S_IRWXU)
        os.rename(f"{directory}/{path.name}", f"{directory}/{name}")
    log.warning("%r has been renamed to %r: git would have run what a sandbox put there", str(path), name)
    return path
