"""The tools `find_files` and `grep`, which say what they have left out."""

import os
import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from agentfn.coding.file_tools import hit_lines, match, os_errors_explained
from agentfn.coding.matcher import MAX_FILE_BYTES, Hit, with_notes
from agentfn.coding.project import Project
from agentfn.coding.search.globs import Glob
from agentfn.coding.search.tree import Folder, Tree
from agentfn.errors import ToolError
from agentfn.tools.call_context import CallContext
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.results import some_of

MAX_FOUND = 200

_FILES_FOR_A_PROCESS = 1000
_MOST_PROCESSES = 8

Files = list[tuple[str, list[str]]]
"""Directories, each with the names to search in it."""


class Searching:
    """`home_of` gives the project or else the directory of long results that holds a path."""

    def __init__(self, project: Project, home_of: Callable[[str, CallContext], Project]) -> None:
        self._project, self._home_of, self._tree = project, home_of, Tree(project.root)

    @os_errors_explained()
    def find_files(self, pattern: str) -> str:
        """List the files that match a glob, such as "*.py" (at any depth) or "src/**/*.{ts,tsx}"."""
        glob, start = self._glob(pattern, self._project.root)
        folders = [*self._tree.walk(start, glob.enters)]
        found = [(each.path, names) for each in folders if (names := glob.names_in(each.path, each.files))]
        lines: list[str] = []
        for path, names in found:
            if len(lines) < MAX_FOUND:
                lines += [path + name for name in names[: MAX_FOUND - len(lines)]]
        if (total := sum(len(names) for _, names in found)) > MAX_FOUND:
            depth, counts = folders[0].path.count("/") + 1, Counter[str]()
            for path, names in found:
                counts["/".join(path.split("/")[:depth]) or "."] += len(names)
            places = some_of([f"{path} ({count:,})" for path, count in counts.most_common()], 20)
            lines.append(f"[These are the first {MAX_FOUND} of {total:,}, in {places}. Narrow the pattern.]")
        notes = _left_out(folders, glob)
        return "\n".join([*(lines or [f"No {'other ' * bool(notes)}file matches {pattern}."]), *notes])

    @os_errors_explained()
    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        ignore_case: bool = False,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Find the lines that match a Python regular expression, as path:line: text.

        Args:
            path: A file or a directory.
            glob: Only files that match, such as "*.py".
        """
        call = call_context_of(event_emitter)
        home = self._home_of(path or "", call)
        real, root = home.locate(path or "."), home.root
        if real.is_dir() and home is self._project:
            files, notes = self._files_in(real, glob)
        elif real.is_file():
            root = root if home is self._project else Path(real.anchor)
            files, notes = [("/".join(real.relative_to(root).parts[:-1]), [real.name])], []
        else:
            raise ToolError(
                f"{path} is no file or directory of the project. A pattern of names goes in glob."
            )
        hits, more = _search(root, files, pattern, ignore_case)
        if home is not self._project:
            hits = [(os.path.join(root, hit[0]), *hit[1:]) for hit in hits]
        return "\n".join([*hit_lines(root, hits, call.redactor), *more, *notes])

    def _files_in(self, directory: Path, pattern: str | None) -> tuple[Files, list[str]]:
        """Those to search, and notes on the others."""
        glob, start = self._glob(pattern or "*", directory)
        folders, root = [*self._tree.walk(start, glob.enters)], self._project.root
        secrets = self._project.secrets.find()
        hidden = {path.relative_to(root).as_posix() for path in secrets if root in path.parents}
        closed = tuple(f"{path}/" for path in hidden)
        with_secrets = {path[: path.rfind("/") + 1] for path in hidden}
        files, skipped = [], []
        for folder in folders:
            names = glob.names_in(folder.path, folder.files)
            if folder.path.startswith(closed):
                skipped.append(folder.path)
                continue
            if folder.path in with_secrets:
                skipped += [folder.path + name for name in names if folder.path + name in hidden]
                names = [name for name in names if folder.path + name not in hidden]
            files += [(folder.path[:-1], names)] if names else []
        notes = [f"[Left out as secret: {some_of(skipped)}.]"] if skipped else []
        if pattern and not files:
            notes.append("[No file matches glob. Give one pattern, such as *.{py,ts}, and no negation.]")
        return files, notes + _left_out(folders, glob)

    def _glob(self, pattern: str, within: Path) -> tuple[Glob, Path]:
        """The pattern as one from the project's root, and the directory where its search begins."""
        project = self._project
        for root in (project.root, project.given):
            if f"{pattern}/".startswith(f"{root}/"):
                pattern = f".{pattern.removeprefix(str(root))}"
        if pattern.startswith("/") or ".." in pattern.split("/") or len(pattern) > 1000:
            raise ToolError(
                "the pattern must be short, and relative to the project's root, such as src/**/*.py."
            )
        inner = within.relative_to(project.root).as_posix()
        if inner != ".":
            rest, escaped = pattern.removeprefix(f"{inner}/"), re.sub(r"[*?[{}\\]", r"\\\g<0>", inner)
            pattern = f"{escaped}/{'' if '/' in pattern else '**/'}{rest}"
        elif os.path.isdir(project.root / pattern):
            pattern = f"./{pattern}/"
        glob = Glob(pattern)
        start = project.locate(glob.start or ".")
        if start != project.root / glob.start:
            real = start.relative_to(project.root).as_posix()
            raise ToolError(f"{glob.start} is a link. Search {real} instead.")
        return glob, within if start in within.parents else start


def _search(root: Path, files: Files, pattern: str, ignore_case: bool) -> tuple[list[Hit], list[str]]:
    wanted = sum(len(names) for _, names in files) // _FILES_FOR_A_PROCESS + 1
    count = min(wanted, os.cpu_count() or 1, _MOST_PROCESSES)
    shares = [
        files[len(files) * number // count : len(files) * (number + 1) // count] for number in range(count)
    ]
    with ThreadPoolExecutor(count) as threads:
        found = threads.map(
            lambda share: match("search", str(root), share, pattern, ignore_case, True), shares
        )
        hits, searched, *others = zip(*found, strict=True)
    skipped, older = ([*chain(*each)] for each in others)
    notes = []
    if skipped:
        notes.append(
            f"[Skipped as binary, unreadable or over {MAX_FILE_BYTES >> 20} MiB: {some_of(skipped)}.]"
        )
    if older and not pattern.isascii():
        notes.append(f"[Not UTF-8, so only ASCII can be found in: {some_of(older)}. Use read_file.]")
    if not any(hits) and re.search(r"\n|\\n|\[:[a-z]+:\]", pattern):
        notes.append("[Each line is matched by itself, and classes are written as \\s or \\d.]")
    return with_notes([*chain(*hits)], sum(searched), notes)


def _left_out(folders: list[Folder], glob: Glob) -> list[str]:
    def may_match(path: str) -> bool:
        directory, slash, name = path.rpartition("/")
        return bool(glob.names_in(directory + slash, [name])) if name else glob.enters(path)

    ignored = [path for folder in folders for path in folder.ignored if may_match(path)]
    ignored.sort(key=lambda path: path.count("/", 0, -1))
    closed = [
        path for folder in folders for path in folder.closed if may_match(path) or may_match(f"{path}/")
    ]
    notes = {
        "[Left out by .gitignore: {}. A search that names such a directory covers it.]": ignored,
        "[Not entered, as links, secret or unreadable: {}.]": closed,
    }
    return [note.format(some_of(paths)) for note, paths in notes.items() if paths]
