"""Where git would find a repository."""

import math
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agentfn.listings import Listings
from agentfn.repositories.config import small_file
from agentfn.unfollowed import held

SET_ASIDE = ".set-aside-"
DEEPEST = 3000
"""Bytes of a path. Git can go on by relative paths where the host's absolute ones grow too long."""

_RECENT_SECONDS = 0.01


class Repository(NamedTuple):
    sign: Path
    """What makes git find it: the `.git` of a work tree, or the `HEAD` of a directory of git's own."""
    directory: Path
    """The real path of git's own directory."""

    @property
    def top(self) -> Path:
        """Where git runs hooks and commands."""
        return self.sign.parent

    @property
    def common(self) -> Path:
        """Where the objects, the configuration and the hooks are, which linked work trees share."""
        return _led_to(self.directory / "commondir", b"") or self.directory

    @property
    def linked_tree(self) -> Path | None:
        """For git's directory of a linked work tree, the `.git` that it points back to."""
        return _led_to(self.directory / "gitdir", b"") if self.directory.parent.name == "worktrees" else None

    def is_plain(self) -> bool:
        """Whether a short path without links leads to its directory, so that git finds what we have found."""
        way = (self.sign.name == ".git" and _written_in(self.sign, b"gitdir: ")) or self.sign
        return len(bytes(way)) < DEEPEST and not any(map(os.path.islink, (self.sign, way, *way.parents)))


def _written_in(pointer: Path, prefix: bytes) -> Path | None:
    written = small_file(pointer).rstrip(b"\r\n").partition(b"\0")[0].removeprefix(prefix)
    return pointer.parent / os.fsdecode(written) if written else None


def _led_to(pointer: Path, prefix: bytes) -> Path | None:
    return (way := _written_in(pointer, prefix)) and Path(os.path.realpath(way))


def makes_repository(names: Collection[str]) -> bool:
    """Whether a directory with these entries, in lower case, is one of git's own, whatever its name."""
    return "head" in names and ("commondir" in names or ("objects" in names and "refs" in names))


def of_work_tree(directory: Path) -> Repository | None:
    if not os.path.lexists(sign := directory / ".git"):
        return None
    return Repository(sign, _led_to(sign, b"gitdir: ") or Path(os.path.realpath(sign)))


def around(path: Path) -> list[Repository]:
    """The repositories whose work trees hold a path, from the nearest outward."""
    return [*filter(None, map(of_work_tree, (path, *path.parents)))]


def own_directories_outside(top: Path) -> list[Path]:
    """Git's directories for a linked work tree or a submodule. They must point back, as no forgery can."""
    repository = of_work_tree(top)
    if repository is None or repository.directory.is_relative_to(top):
        return []
    directory = repository.directory
    if repository.linked_tree == repository.sign:
        return [directory, repository.common]
    lines = (line.partition(b"=") for line in small_file(directory / "config").splitlines())
    trees = (os.fsdecode(value.strip()) for name, _, value in lines if name.strip() == b"worktree")
    return [directory] if any(Path(os.path.realpath(directory / tree)) == top for tree in trees) else []


class _Listing(NamedTuple):
    directories: list[str]
    has_dot_git: bool
    is_gits_own: bool


class Repositories:
    """Those in and around some directories, ignored parts included. A search lists only what has changed."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = [root for root in roots if root.is_dir()]
        self._listings = Listings(_list)
        self._latest = -math.inf, list[Repository]()

    def find(
        self, may_be_recent: bool = False, opens: Callable[[Path], bool] | None = None
    ) -> list[Repository]:
        """With `may_be_recent`, a search that has only just ended is not done again.

        Args:
            opens: Whether a closed directory is to be given its owner's rights back, and searched.
        """
        if not (may_be_recent and time.monotonic() - (latest := self._latest)[0] < _RECENT_SECONDS):
            outer = (each for root in self._roots for each in around(root.parent))
            found = [*dict.fromkeys((*outer, *self._inner(opens)))]
            latest = self._latest = time.monotonic(), found
        return latest[1]

    def _inner(self, opens: Callable[[Path], bool] | None) -> Iterator[Repository]:
        directories = [*map(str, self._roots)]
        for directory in directories:  # grows while it is walked
            if len(directory) > DEEPEST // 4 and len(os.fsencode(directory)) > DEEPEST:
                yield Repository(Path(directory), Path(directory))  # it may hold one
                continue
            # Any other error is raised: a repository that one search misses would look new to the next.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                try:
                    listing = self._listings.of(directory)
                except PermissionError:
                    if not (opens and opens(Path(directory))):
                        continue
                    with opened_up(Path(directory)):
                        listing = self._listings.of(directory)
                directories += listing.directories
                if listing.has_dot_git and (repository := of_work_tree(Path(directory))):
                    yield repository
                if listing.is_gits_own and not os.path.basename(directory).startswith(f".git{SET_ASIDE}"):
                    yield Repository(Path(directory, "HEAD"), Path(directory))
        self._listings.keep_only(directories)


@contextmanager
def opened_up(directory: Path) -> Iterator[str]:
    """`held`, for a directory whose owner's rights a sandbox may have taken away."""
    with held(directory, is_directory=True) as name:
        if not os.access(name, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(name, os.stat(name).st_mode | stat.S_IRWXU)
        yield name


def _list(directory: str) -> _Listing:
    if not os.access(directory, os.R_OK | os.X_OK):
        raise PermissionError(directory)
    with os.scandir(directory) as found:
        entries = [*found]
    names = {entry.name.lower() for entry in entries}
    inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return _Listing(inner, ".git" in names, makes_repository(names))
