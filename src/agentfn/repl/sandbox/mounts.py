"""Which of the host's files one sandbox has, and as what."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.repl.sandbox.git_guard import GitSurvey
from agentfn.repl.sandbox.git_watch import GitWatch
from agentfn.repl.sandbox.grants import Access, Grants, access_in
from agentfn.repositories.finding import SET_ASIDE, opened_up
from agentfn.secret_files import files_of_stores, is_secret_directory, programs_secrets


class Mounts:
    """One sandbox's mounts: the grants minus what is hidden. Raises OSError if they cannot be given.

    Args:
        results: This sandbox's directory for long results. Two levels up are all those of this process.
        can_commit: False makes git's own directories read-only.
    """

    def __init__(self, grants: Grants, results: Path, can_commit: bool) -> None:
        survey = grants.git
        self._grants, self._git = grants, survey or GitSurvey()
        self._access = grants.access
        for path in self._access:
            if path.resolve(strict=True) != path:
                raise OSError(f"{path} has been replaced by a link")
        self._known: set[Path] = set()
        self._secrets: list[Path] = []
        self._stores = files_of_stores()
        if grants.directory:
            self._protect_dot_files(grants.directory)
        self._add_software()
        for path in self._new_secrets(grants.secrets | programs_secrets() | self._git.covers.keys()):
            self._hide(path)
        self._protect_git(can_commit)
        self._add_software()  # some of it may be in a directory that has just been hidden
        self._cover_neighbours()
        if self._shows(results.parents[1]):
            self._access[results.parents[1]] = "hidden"
        self._access[results] = "read"
        links = grants.secret_links | self._git.links if grants.is_project and can_commit else {}
        self._links = {link: text for link, text in links.items() if self._is_writable(link)}
        self._pin_parents()
        self._covers = [path for path, access in self._access.items() if access == "hidden"]
        read_only = [path for path, access in self._access.items() if access == "read"]
        self._guarded = [path for path in read_only if self._is_writable(path.parent)]
        self.git_watch = None
        """Without a survey to compare with, it would take all of the user's repositories for new."""
        if survey and "write" in self._access.values():
            self.git_watch = GitWatch(grants.git_guard.repositories, self._git, self._is_writable)

    def restore_links(self) -> None:
        """Put back links such as `.env` and `.git/hooks`, which no mount can protect."""
        for link, text in self._links.items():
            with suppress(OSError), opened_up(link.parent) as directory:
                if os.path.realpath(link) != os.path.realpath(link.parent / text):
                    held = f"{directory}/{link.name}"
                    with suppress(FileNotFoundError):
                        os.rename(held, f"{held}{SET_ASIDE}{os.urandom(3).hex()}")
                    os.symlink(text, held)

    def hidden_in(self, directory: Path) -> list[Path]:
        inside = (path.relative_to(directory) for path in self._covers if directory in path.parents)
        return [path for path in inside if ".git" not in path.parts]

    def arguments(self) -> list[str]:
        """Bubblewrap's mount options. It mounts in order, so each path comes after its parents."""
        mounts: list[str | Path] = []
        sealed: list[str | Path] = []
        passages = self._passages()
        for path, access in sorted(self._access.items()):
            if access != "hidden":
                mounts += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif copy := self._git.covers.get(path):
                mounts += ["--ro-bind", copy, path]
            elif path.is_dir() and not path.is_symlink():
                # Closed, and not just empty, or a program such as git would take its files for deleted.
                mounts += ["--perms", "0111" if path in passages else "0000", "--tmpfs", path]
                sealed += ["--remount-ro", path]
            else:
                mounts += ["--ro-bind", "/dev/null", path]  # it cannot be opened, since binds are `nodev`
        for link, target in self._grants.links.items():
            if not self._shows(link.parent):
                mounts += ["--symlink", target, link]
        return [*map(str, (*mounts, *sealed))]

    def outdated(self, root: str, before_cell: bool) -> Iterator[Path]:
        """The paths that lack their protection, because they are new or the host has replaced them."""
        self._new_secrets(programs_secrets().union(self._grants.secrets if before_cell else ()))
        for path in dict.fromkeys((*self._covers, *self._secrets)):
            if _is_same(f"{root}{path}", path):
                yield path
        for path in self._stores.intersection(self._covers):  # a cell could now plant a journal there
            if self._is_writable(path.parent) and not os.path.lexists(path):
                yield path
        for path in self._guarded:
            with suppress(OSError):
                if not os.statvfs(f"{root}{path}").f_flag & os.ST_RDONLY:
                    yield path
        for path in self._grants.access if before_cell else ():  # the sandbox may still have the old file
            if os.path.exists(path) and not _is_same(f"{root}{path}", path):
                yield path

    def _access_to(self, path: Path) -> Access | None:
        return access_in(self._access, path)

    def _is_writable(self, path: Path) -> bool:
        return self._access_to(path) == "write"

    def _shows(self, path: Path) -> bool:
        return self._access_to(path) in ("read", "write")

    def _protect_dot_files(self, directory: Path) -> None:
        """Make the top dot-files read-only for cells, because editors, shells and CI run what they say."""
        hidden = {directory / ".git"}  # its history has each secret that was ever committed
        for store in self._stores:  # a store that is created later must land in an already hidden directory
            if directory in store.parents[1:] and (top := store.relative_to(directory).parts[0])[0] == ".":
                hidden.add(directory / top)
                with suppress(OSError):  # it exists, or nobody can make it
                    (directory / top).mkdir(mode=0o700)
        for path in hidden - {directory / ".git"} if self._grants.is_project else directory.glob(".*"):
            real = Path(os.path.realpath(path))  # a link cannot be mounted over, but what it leads to can
            if directory in real.parents and os.path.exists(real):
                self._access.setdefault(real, "hidden" if path in hidden else "read")

    def _protect_git(self, can_commit: bool) -> None:
        own = {path for each in self._git.named for path in (each.directory, each.common)}
        for path in sorted(self._git.read_only | (set() if can_commit else own)):
            if self._is_writable(path) and path not in self._grants.named and os.path.exists(path):
                self._access[path] = "read"

    def _add_software(self) -> None:
        for path in self._grants.run_by_host:  # a cell that could change it would run outside the sandbox
            if self._is_writable(path) and os.path.exists(path):
                self._access.setdefault(path, "read")
        for path in self._grants.software:
            if not self._shows(path) and os.path.exists(path):
                self._access[path] = "read"

    def _new_secrets(self, secrets: set[Path]) -> list[Path]:
        """Those of the secrets that cells could reach, and that are new since the last call."""
        new = sorted(path for path in secrets - self._known if self._shows(path) and not self._is_named(path))
        self._known |= secrets
        self._secrets += new
        return new

    def _is_named(self, secret: Path) -> bool:
        """Whether the user has asked for this very file, or for the directory of secrets that holds it."""
        named, parent = self._grants.named, secret.parent
        file = parent / re.sub("-(wal|shm|journal)$", "", secret.name)  # a store comes with its journals
        return file in named or (parent in named and (is_secret_directory(parent) or parent.name == ".git"))

    def _hide(self, path: Path) -> None:
        if self._is_writable(path) and path in self._stores:
            with suppress(OSError):  # an empty file is harmless to SQLite, and stops a cell planting one
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        if self._shows(path) and os.path.lexists(path):
            if path.resolve() != path:
                raise OSError(f"{path}, which must be hidden, has been replaced by a link")
            self._access[path] = "hidden"

    def _passages(self) -> set[Path]:
        """The hidden directories through which the way to something that is shown leads."""
        shown = [path for path, access in self._access.items() if access != "hidden"]
        parents = {parent for path in (*shown, *self._grants.links) for parent in path.parents}
        return {parent for parent in parents if self._access_to(parent) == "hidden"}

    def _cover_neighbours(self) -> None:
        """Hide a passage's other entries one by one, so that they too are closed rather than missing."""
        for passage in (passages := self._passages()):
            for path in set(passage.iterdir()) - passages - self._grants.links.keys():
                self._access.setdefault(path, "hidden")

    def _pin_parents(self) -> None:
        """Mount writable parents too, so that a cell cannot rename one and move a protected file away."""
        for path in [*self._access, *self._links]:
            for parent in path.parents:
                if self._is_writable(parent):
                    self._access[parent] = "write"


def _is_same(one: str, other: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.lstat(one), os.lstat(other))
    return False
