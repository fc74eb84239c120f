"""A script that runs a model's regular expression in a process of its own, since a thread cannot be stopped.

It reads one JSON request and prints one JSON answer, and imports only the standard library.
"""

import faulthandler
import json
import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from agentfn.coding.unfollowed import held
else:  # run as a script: skip importing the package, so as to start quickly
    sys.path.append(os.path.dirname(__file__))
    from unfollowed import held

MAX_FILE_BYTES = 32 * 2**20
MAX_MATCHES = 200
MAX_MATCH_CHARACTERS = 400

Hit = tuple[str, int, int, str]
"""A file's path, a line's number, where the match starts in the line, and the text around that."""

_LINE_END = re.compile(r"\r\n|\r|\n")


def grep(
    root: str, secrets: list[str], pattern: str, path_pattern: str, globs: list[list[str]]
) -> tuple[list[Hit], list[str]]:
    """The matching lines, and notes on the search."""
    expression = re.compile(pattern)
    paths = _select(sorted(_files(root, set(secrets))), path_pattern, globs)
    if not paths:
        return [], [f"No file's path matches {path_pattern}."]
    hits: list[Hit] = []
    skipped = 0
    for path in paths:
        if (lines := lines_of(os.path.join(root, path))) is None:
            skipped += 1
        for number, line in enumerate(lines or (), 1):
            if match := expression.search(line):
                if len(hits) == MAX_MATCHES:
                    return hits, [f"[These are the first {MAX_MATCHES}. Narrow the search.]"]
                hits.append((path, number, match.start(), around(line, match.start())))
    notes = [f"[Skipped as too large, unreadable or not UTF-8 text: {skipped} file(s).]"] if skipped else []
    return hits, notes if hits else [f"No match in {len(paths) - skipped} file(s).", *notes]


def _files(directory: str, secrets: set[str], prefix: str = "") -> Iterator[str]:
    with suppress(OSError):
        with held(directory, is_directory=True) as opened:
            entries = [entry for entry in os.scandir(opened) if not entry.name.startswith(".")]
            entries = [entry for entry in entries if os.path.join(directory, entry.name) not in secrets]
            files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
            inner = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield from (prefix + name for name in files)
        for name in inner:
            yield from _files(os.path.join(directory, name), secrets, f"{prefix}{name}/")


def _select(paths: list[str], path_pattern: str, globs: list[list[str]]) -> list[str]:
    """The file or directory of that name, or else the paths that match as a glob or a regular expression."""
    name = path_pattern.removeprefix("./").rstrip("/")
    if name in ("", "."):
        return paths
    if named := [path for path in paths if path == name or path.startswith(f"{name}/")]:
        return named
    for expressions in globs:
        if selected := list(filter(re.compile("|".join(expressions)).match, paths)):
            return selected
    try:
        return list(filter(re.compile(path_pattern).search, paths))
    except (re.error, ValueError, OverflowError):
        return []


def lines_of(path: str) -> list[str] | None:
    with suppress(OSError, UnicodeDecodeError), held(path) as name, open(name, encoding="utf-8-sig") as file:
        if os.path.getsize(name) <= MAX_FILE_BYTES and "\0" not in (text := file.read()):
            return text.removesuffix("\n").split("\n") if text else []
    return None


def around(line: str, position: int) -> str:
    if len(line) <= MAX_MATCH_CHARACTERS:
        return line
    start = max(position - MAX_MATCH_CHARACTERS // 4, 0)
    return f"{line[start : start + MAX_MATCH_CHARACTERS]} [part of a long line]"


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def with_ends_of(old: str, new: str, usual: str) -> str:
    """`new` with the line endings of `old`: a line that is in both keeps its ending.

    Any other line takes the ending at its position if the line count is unchanged, and otherwise `usual`.
    """
    if not _LINE_END.search(old.replace(usual, "")):
        return with_lf(new).replace("\n", usual)
    *lines, rest = _LINE_END.split(new)
    old_ends = _LINE_END.findall(old)
    known: dict[str, deque[str]] = defaultdict(deque)
    for line, end in zip(_LINE_END.split(old), old_ends, strict=False):
        known[line].append(end)
    ends = old_ends if len(old_ends) == len(lines) else [usual] * len(lines)
    ended = (
        line + (known[line].popleft() if known.get(line) else end)
        for line, end in zip(lines, ends, strict=True)
    )
    return "".join(ended) + rest


def substitute(original: str, pattern: str, replacement: str, usual_end: str) -> tuple[str, int, bool]:
    """The new text, the number of replacements, and whether any of them adds or removes a line.

    The pattern sees every line end as LF.
    """
    text = with_lf(original)
    expression = re.compile(pattern, re.MULTILINE)
    groups = {str(n): n for n in range(1, expression.groups + 1)} | dict(expression.groupindex)
    pieces: list[str] = []
    count, previous_end, size, position, shifts = 0, -1, 0, 0, False

    def take(part: str) -> str:
        """The next part of `text`, as it is in `original`."""
        nonlocal position
        start = position
        for _ in range(part.count("\n")):
            position = next(line_ends).end()
        position += len(part) - part.rfind("\n") - 1
        return original[start:position]

    def expand(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        return (match[groups[name]] or "") if name in groups else reference[0]

    line_ends = _LINE_END.finditer(original)
    for match in expression.finditer(text):
        # As in sed, skip an empty match right after another match, or after the final newline.
        if not match[0] and (match.end() == previous_end or (match.end() == len(text) and text[-1] == "\n")):
            continue
        # Expand only group references. Other backslashes stay, since the new text is mostly source code.
        new = re.sub(r"\\(\d)|\\g<(\w+)>", expand, replacement)
        pieces.append(take(text[max(previous_end, 0) : match.start()]))
        pieces.append(with_ends_of(take(match[0]), new, usual_end))
        count, previous_end, size = count + 1, match.end(), size + len(new)
        shifts |= with_lf(new).count("\n") != match[0].count("\n")
        if size > MAX_FILE_BYTES:
            raise OverflowError(f"the file would be larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    changed = "".join(pieces) + original[position:]
    if changed and text.endswith("\n") and not changed.endswith(("\r", "\n")):
        # Restore the final newline, so that the line after the range is not joined to it.
        changed += "\r\n" if original.endswith("\r\n") else original[-1]
    return changed, count, shifts


def _main() -> None:
    # Ends this process even if the host is no longer there to kill it.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    name, *arguments = json.load(sys.stdin)
    answer: dict[str, Any]
    try:
        answer = {"value": grep(*arguments) if name == "grep" else substitute(*arguments)}
    except Exception as error:  # `re` refuses a pattern with many types besides its own
        answer = {"error": f"the regular expression cannot be used: {error}."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _main()
