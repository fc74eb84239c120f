"""Where git would find a repository."""

import math
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentfn.listings import Listings
from agentfn.repositories.config import small_file
from agentfn.unfollowed import held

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


def _led_to(pointer: Path, prefix: bytes) -> Path | None:
    if not (written := small_file(pointer).rstrip(b"\r\n").partition(b"\0")[0].removeprefix(prefix)):
        return None
    return Path(os.path.realpath(pointer.parent / os.fsdecode(written)))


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
    if _led_to(directory / "gitdir", b"") == repository.sign:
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

    def find(self, may_be_recent: bool = False) -> list[Repository]:
        """With `may_be_recent`, a search that has only just ended is not done again."""
        if not (may_be_recent and time.monotonic() - (latest := self._latest)[0] < _RECENT_SECONDS):
            outer = (each for root in self._roots for each in around(root.parent))
            found = [*dict.fromkeys((*outer, *self._inner()))]
            latest = self._latest = time.monotonic(), found
        return latest[1]

    def _inner(self) -> Iterator[Repository]:
        directories = [*map(str, self._roots)]
        for directory in directories:  # grows while it is walked
            with suppress(OSError):
                listing = self._listings.of(directory)
                directories += listing.directories
                if listing.has_dot_git and (repository := of_work_tree(Path(directory))):
                    yield repository
                if listing.is_gits_own:
                    yield Repository(Path(directory, "HEAD"), Path(directory))
        self._listings.keep_only(directories)


def _list(directory: str) -> _Listing:
    if not os.access(directory, os.R_OK) and os.access(directory, os.X_OK):
        with held(directory, is_directory=True) as name:  # git would enter it, so it must not hide anything
            os.chmod(name, os.stat(name).st_mode | stat.S_IRUSR)
    with os.scandir(directory) as found:
        entries = [*found]
    names = {entry.name.lower() for entry in entries}
    inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return _Listing(inner, ".git" in names, makes_repository(names))
