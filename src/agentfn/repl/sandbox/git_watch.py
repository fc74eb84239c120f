"""Undoes what a sandbox has left for git to run outside it. No mount can forbid a new name."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.repl.sandbox.git_guard import GitSurvey, real_path
from agentfn.repositories.config import small_file
from agentfn.repositories.finding import DEEPEST, SET_ASIDE, Repositories, Repository, opened_up
from agentfn.repositories.runnables import config_files, is_harmless, new_risks, runnables, under_way

_CLOCK_TICK = 20_000_000
"""Nanoseconds by which the time on a file may lag behind the clock."""

log = logging.getLogger("agentfn")


class GitWatch:
    """What has appeared since one sandbox began."""

    def __init__(self, finder: Repositories, known: GitSurvey, can_write: Callable[[Path], bool]) -> None:
        self._finder, self._can_write = finder, can_write
        self._named, self._known, self._configs = dict(known.named), set(known.read_only), dict(known.configs)
        self._idle_until = 0
        self._was_at_rest = False
        """The latest look has covered rebases too, so the sandbox has left none from before."""
        self.users_change: Path | None = None
        """Something that git runs and that the user has made since. The sandbox has no mount for it."""

    def note_idle(self, now: int) -> None:
        """The sandbox has not run since the last look, up to this time, which is from `time.time_ns`."""
        self._idle_until = now - _CLOCK_TICK

    def accept_all(self) -> None:
        """For a sandbox that has been idle: what is new is the user's."""
        for repository in self._finder.find(may_be_recent=True):
            self._accept(repository)

    def set_aside(self, is_at_rest: bool) -> list[Path]:
        """Rename what is new, so that git does not find it.

        Args:
            is_at_rest: No command is running, so a rebase's files or a closed directory are left behind.
        """

        def opens(closed: Path) -> bool:
            return self._can_write(closed) and (is_at_rest or os.access(closed, os.X_OK))

        renamed: list[Path] = []
        for _ in range(100):  # one rename may uncover another
            count = len(renamed)
            for repository in self._finder.find(opens=opens):
                with suppress(OSError):  # it has gone meanwhile
                    if self._is_older_than_its_work(repository):
                        self._accept(repository)
                    renamed += self._restore_configs(repository)
                    if path := self._culprit(repository, is_at_rest):
                        renamed.append(_rename(path))
            if len(renamed) == count:
                break
        self._was_at_rest = is_at_rest
        return renamed

    def _accept(self, repository: Repository) -> None:
        new = {real_path(path) for path in self._new(repository, self._was_at_rest)}
        self._known |= new
        self._configs |= {real_path(file): small_file(file) for file in config_files(repository)}
        self.users_change = self.users_change or min(new, default=None)
        self._note_newly_named(repository, self._named.setdefault(repository, {*runnables(repository)}))

    def _note_newly_named(self, repository: Repository, named: set[Path]) -> None:
        """The sandbox could not change what names a runnable, so one that is newly named is the user's."""
        users = (real_path(path) for path in runnables(repository) if path not in named)
        self.users_change = self.users_change or next(filter(self._can_write, users), None)

    def _is_older_than_its_work(self, repository: Repository) -> bool:
        """Whether nothing on the way to a repository's runnables has changed since the sandbox was idle."""
        if not (self._idle_until and repository.is_plain()):
            return False
        paths = (repository.sign, *runnables(repository), *under_way(repository))
        steps = {step for path in paths for each in (path, real_path(path)) for step in (each, *each.parents)}
        existing = (step for step in steps if self._can_write(step) and os.path.lexists(step))
        return all(step.lstat().st_ctime_ns < self._idle_until for step in existing)

    def _restore_configs(self, repository: Repository) -> Iterator[Path]:
        """A file loses its mount when the user's git replaces it, and a nested one may have none."""
        for file in map(real_path, config_files(repository)) if repository in self._named else ():
            is_allowed = file in self._known and self._can_write(file)  # the user has named it
            before = self._configs.get(file)
            if before and self._can_write(file.parent) and not is_allowed and new_risks(before, file):
                yield _rename(file)
                with opened_up(file.parent) as directory, open(f"{directory}/{file.name}", "xb") as restored:
                    restored.write(before)

    def _culprit(self, repository: Repository, is_at_rest: bool) -> Path | None:
        new = self._new(repository, is_at_rest)
        if (named := self._named.get(repository)) is None and self._can_write(repository.sign):
            return repository.sign if next(new, None) or not repository.is_plain() else None
        own = {*(named or ()), *under_way(repository)}
        if path := next(filter(own.__contains__, new), None):
            return self._own_part(path)
        self._note_newly_named(repository, own)
        return None

    def _new(self, repository: Repository, is_at_rest: bool) -> Iterator[Path]:
        yield from (path for path in runnables(repository) if self._is_new(path) and not is_harmless(path))
        yield from filter(self._is_new, under_way(repository) if is_at_rest else ())

    def _is_new(self, path: Path) -> bool:
        if not os.path.exists(path) or (real := real_path(path)) in self._known:
            return False
        return self._can_write(real) or self._own_part(path) != real

    def _own_part(self, path: Path) -> Path:
        """The first link on a path that the sandbox could have made, since it may lead to a user's file."""
        steps = (real_path(step.parent) / step.name for step in (*path.parents[::-1], path))
        links = (step for step in steps if os.path.islink(step) and self._can_write(step))
        return next(links, real_path(path))


def _rename(path: Path) -> Path:
    """A path that is too deep to look into is moved up too."""
    place = next(parent for parent in path.parents if len(bytes(parent)) < DEEPEST // 2)
    new = place / f"{path.name[:100]}{SET_ASIDE}{os.urandom(3).hex()}"
    with opened_up(path.parent) as source, opened_up(place) as target:
        os.rename(f"{source}/{path.name}", f"{target}/{new.name}")
    log.warning("%r has been renamed to %r: git would have run what a sandbox put there", str(path), str(new))
    return path
