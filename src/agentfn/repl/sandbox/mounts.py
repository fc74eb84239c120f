"""Which of the host's files one sandbox has, and as what."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentfn.memory.reference import store_files
from agentfn.models.secrets import settings_files
from agentfn.repl.sandbox.grants import Access, Grants, access_in

_BESIDE_A_STORE = ("", "-wal", "-shm", "-journal")


class Mounts:
    """One sandbox's mounts: the grants minus what is hidden. Raises OSError if they cannot be given.

    Args:
        results: This sandbox's directory for long results. Its parent holds those of the other keys.
    """

    def __init__(self, grants: Grants, results: Path) -> None:
        self._grants = grants
        self._access = grants.access
        for path in self._access:
            if path.resolve(strict=True) != path:
                raise OSError(f"{path} has been replaced by a link")
        if grants.directory:
            self._hide_dot_files(grants.directory, store_files())
        self._add_software()
        self._known: set[Path] = set()
        self._secrets: list[Path] = []
        for file in self._new_secrets():
            self._hide(file)
        if self._shows(results.parent):
            self._access[results.parent] = "hidden"
        self._access[results] = "read"
        self._pin_parents()
        self._covers = [path for path, access in self._access.items() if access == "hidden"]
        read_only = [path for path, access in self._access.items() if access == "read"]
        self._guarded = [path for path in read_only if self._access_to(path.parent) == "write"]

    def arguments(self) -> list[str]:
        """Bubblewrap's mount options. It mounts in order, so each path comes after its parents."""
        mounts: list[str | Path] = []
        sealed: list[str | Path] = []
        for path, access in sorted(self._access.items()):
            if access != "hidden":
                mounts += ["--bind" if access == "write" else "--ro-bind", path, path]
            elif path.is_dir():
                mounts += ["--tmpfs", path]
                sealed += ["--remount-ro", path]
            else:
                mounts += ["--ro-bind", "/dev/null", path]  # it cannot be opened, since binds are `nodev`
        for link, target in self._grants.links.items():
            if not self._shows(link.parent):
                mounts += ["--symlink", target, link]
        return [*map(str, (*mounts, *sealed))]

    def unprotected(self, root: str) -> Path | None:
        """A path that has lost its protection, which happens when the host replaces a mounted file."""
        self._new_secrets()
        for path in dict.fromkeys((*self._covers, *self._secrets)):
            if _is_same(f"{root}{path}", path):
                return path
        for path in self._secrets:  # a cell could now put a journal of its own beside a store
            if path in self._access and self._access_to(path.parent) == "write" and not os.path.lexists(path):
                return path
        for path in self._guarded:
            with suppress(OSError):
                if not os.statvfs(f"{root}{path}").f_flag & os.ST_RDONLY:
                    return path
        return None

    def stale(self, root: str) -> Path | None:
        """A path of the user's that has been replaced, while the sandbox still has the old file."""
        granted = (path for path in self._grants.access if os.path.exists(path))
        return next((path for path in granted if not _is_same(f"{root}{path}", path)), None)

    def _access_to(self, path: Path) -> Access | None:
        return access_in(self._access, path)

    def _shows(self, path: Path) -> bool:
        return self._access_to(path) in ("read", "write")

    def _hide_dot_files(self, directory: Path, stores: Iterable[Path]) -> None:
        for store in stores:  # a store that is created later must land in an already hidden directory
            if directory in store.parents[1:] and (top := store.relative_to(directory).parts[0])[0] == ".":
                with suppress(OSError):  # it exists, or nobody can make it
                    (directory / top).mkdir(mode=0o700)
        for name in os.listdir(directory):
            # A link cannot be mounted over, so what it leads to is hidden.
            real = Path(os.path.realpath(directory / name)) if name[0] == "." else directory
            if directory in real.parents and os.path.exists(real):
                self._access.setdefault(real, "hidden")

    def _add_software(self) -> None:
        for path in self._grants.run_by_host:  # a cell that could change it would run outside the sandbox
            if self._access_to(path) == "write" and os.path.exists(path):
                self._access.setdefault(path, "read")
        for path in self._grants.software:
            if not self._shows(path) and os.path.exists(path):
                self._access[path] = "read"

    def _new_secrets(self) -> list[Path]:
        """The store and settings files that cells could reach, and that are new since the last call."""
        stores, named, files = store_files(), self._grants.named, []
        for path in (stores | settings_files) - self._known:
            self._known.add(path)
            is_named = path in named or (path.parent in named and path.parent.name[0] == ".")
            if self._shows(path) and not is_named:
                files += _files_of(path) if path in stores else [path]
        self._secrets += files
        return files

    def _hide(self, file: Path) -> None:
        if self._access_to(file) == "write" and file not in settings_files:
            with suppress(OSError):  # an empty file is harmless to SQLite, and stops a cell planting one
                os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        if os.path.lexists(file):
            if file.resolve() != file:
                raise OSError(f"{file}, which must be hidden, has been replaced by a link")
            self._access[file] = "hidden"

    def _pin_parents(self) -> None:
        """Mount writable parents too, so that a cell cannot rename one and move a protected file away."""
        for path in [*self._access]:
            for parent in path.parents:
                if self._access_to(parent) == "write":
                    self._access[parent] = "write"


def _is_same(one: str, other: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.lstat(one), os.lstat(other))
    return False


def _files_of(store: Path) -> list[Path]:
    return [store.with_name(store.name + suffix) for suffix in _BESIDE_A_STORE]
