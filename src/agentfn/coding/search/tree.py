"""The files of a project that git does not ignore. A walk reads only the directories that have changed."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentfn.coding.search.ignore_files import IgnoreFile
from agentfn.listings import Listings
from agentfn.repositories.finding import around
from agentfn.secret_files import is_secret_directory
from agentfn.storage.databases.sqlite import OWN_DIRECTORY
from agentfn.unfollowed import held

Rules = tuple[tuple[str, IgnoreFile], ...]
"""The ignore files that apply in a directory, from the innermost outward, each after its own directory."""


class _Entries(NamedTuple):
    files: list[str]
    directories: list[str]
    closed: list[str]
    """Secret directories and links, which are never entered."""


class Folder(NamedTuple):
    path: str
    """From the project's root, which is "". Any other ends in a slash."""
    files: list[str]
    directories: list[str]
    ignored: list[str]
    """Paths from the root, as in `closed`."""
    closed: list[str]


class Tree:
    def __init__(self, root: Path) -> None:
        self._root, self._start = root, os.path.join(root, "")
        self._entries, self._ignore_files = Listings(_entries_of), Listings(IgnoreFile)
        self._folders: dict[str, tuple[_Entries, Rules, Folder]] = {}

    def walk(self, start: Path, enters: Callable[[str], bool] = bool) -> Iterator[Folder]:
        """Each directory from `start` down, in order. If `start` itself is ignored, nothing in it is."""
        rules = self._rules_for(start)
        stack, seen = [(os.path.join(start, ""), rules)], []
        while stack:
            directory, rules = stack.pop()
            try:
                entries = self._entries.of(directory)
            except OSError:
                yield Folder(path := directory[len(self._start) :], [], [], [], [path])
                continue
            if rules is not None and ".gitignore" in entries.files:
                rules = self._with_file(rules, directory, f"{directory}.gitignore")
            known = self._folders.get(directory)
            if not (known and known[0] is entries and known[1] == (rules or ())):
                known = self._folders[directory] = (
                    entries,
                    rules or (),
                    self._sifted(directory, entries, rules or ()),
                )
            seen.append(directory)
            yield (folder := known[2])
            stack += [(self._start + path, rules) for path in reversed(folder.directories) if enters(path)]
        if len(self._folders) > 2 * len(seen) + 10_000:
            self._entries.keep_only(seen)
            self._folders = {}

    def _rules_for(self, start: Path) -> Rules | None:
        repository = next(iter(around(self._root)), None)
        top, rules = repository.top if repository else self._root, Rules()
        if repository:
            rules = self._with_file(rules, os.path.join(top, ""), str(repository.common / "info/exclude"))
        for step in [start, *start.parents][: len(start.parts) - len(top.parts)][::-1]:
            rules = self._with_file(rules, os.path.join(step.parent, ""), str(step.parent / ".gitignore"))
            if _is_ignored(os.path.join(step, ""), rules):
                if self._root in step.parents:
                    return None
                rules = ()  # the project lies in an ignored part of another, which says nothing of its files
        return rules

    def _with_file(self, rules: Rules, directory: str, file: str) -> Rules:
        with suppress(OSError):
            return ((directory, self._ignore_files.of(file)), *rules)
        return rules

    def _sifted(self, directory: str, entries: _Entries, rules: Rules) -> Folder:
        path = directory[len(self._start) :].replace(os.sep, "/")
        ignored = {
            name for name in (*entries.files, *entries.directories) if _is_ignored(directory + name, rules)
        }
        files = [name for name in entries.files if name not in ignored]
        directories = [path + name for name in entries.directories if name not in ignored]
        closed = [path + name for name in entries.closed if not _is_ignored(directory + name, rules)]
        return Folder(path, files, directories, [path + name for name in sorted(ignored)], closed)


def _entries_of(directory: str) -> _Entries:
    entries = _Entries([], [], [])
    with held(directory, is_directory=True) as opened, os.scandir(opened) as found:
        for entry in sorted(found, key=lambda entry: entry.name):
            name = entry.name
            if name.lower() in (".git", OWN_DIRECTORY):
                continue
            if entry.is_symlink() or (name[0] == "." and is_secret_directory(Path(directory, name))):
                entries.closed.append(name)
            elif entry.is_dir():
                entries.directories.append(f"{name}/")
            elif entry.is_file():
                entries.files.append(name)
    return entries


def _is_ignored(path: str, rules: Rules) -> bool:
    verdicts = (file.verdict(path[len(directory) :].replace(os.sep, "/")) for directory, file in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)
