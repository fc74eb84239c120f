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
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from agentfn.unfollowed import contents_of, held
else:  # run as a script: skip importing the package, so as to start quickly
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    from unfollowed import contents_of, held

MAX_FILE_BYTES = 32 * 2**20
MAX_MATCHES = 200
MAX_MATCH_CHARACTERS = 400

Hit = tuple[str, int, int, str]
"""A file's path, a line's number, where the match starts in the line, and the text around that."""

_LINE_END = re.compile(r"\r\n|\r|\n")
_TOKEN = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\((?:\?:?)?|.")
"""One part of a regular expression: an escape, a set, a count, the start of a group, or a character."""
_TEXT = re.compile(r"(?a)\\[ -/:-@[-`{-~]|[\w !-#%-',/:->@`~-]")
"""A part that stands for one ASCII character, as it is or escaped."""


def grep(
    root: str, secrets: list[str], pattern: str, path_pattern: str, globs: list[list[str]]
) -> tuple[list[Hit], list[str]]:
    """The matching lines, and notes on the search."""
    re.compile(pattern)  # a faulty pattern is an error even if no path matches
    paths = _select(sorted(_files(root, set(secrets))), path_pattern, globs)
    if not paths:
        return [], [f"No file's path matches {path_pattern}."]
    by_directory = groupby(map(os.path.split, paths), lambda path: path[0])
    files = [(directory, [name for _, name in each]) for directory, each in by_directory]
    hits, searched, skipped, _ = search(root, files, pattern, ignore_case=False, any_text=False)
    note = f"[Skipped as too large, unreadable or not UTF-8 text: {len(skipped)} file(s).]"
    return with_notes(hits, searched, [note] * bool(skipped))


def with_notes(hits: list[Hit], searched: int, notes: list[str]) -> tuple[list[Hit], list[str]]:
    if len(hits) > MAX_MATCHES:
        return hits[:MAX_MATCHES], [f"[These are the first {MAX_MATCHES}. Narrow the search.]"]
    return hits, notes if hits else [f"No match in {searched} file(s).", *notes]


def search(
    root: str, files: list[tuple[str, list[str]]], pattern: str, ignore_case: bool, any_text: bool
) -> tuple[list[Hit], int, list[str], list[str]]:
    """Search some files of each directory. Without `any_text`, only those in UTF-8.

    Gives the hits, the number of files searched, those skipped, and those in an older encoding.
    """
    expression = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    folds = bool(expression.flags & re.IGNORECASE)
    needles = [each.lower() if folds else each for each in _needles(expression)]
    hits: list[Hit] = []
    searched, skipped, older = 0, list[str](), list[str]()
    for directory, names in files:
        start = directory and f"{directory}/"
        contents = contents_of(os.path.normpath(os.path.join(root, directory)), names, MAX_FILE_BYTES)
        for name, data in zip(names, contents, strict=True):
            data = _without_utf_16(data) if data and any_text else data
            if data is None or b"\0" in data or not ((is_utf_8 := _is_utf_8(data)) or any_text):
                skipped.append(start + name)
                continue
            searched += 1
            older += [] if is_utf_8 else [start + name]
            if needles and not any(map((data.lower() if folds else data).__contains__, needles)):
                continue
            for number, line in enumerate(_lines(data), 1):
                if match := expression.search(line):
                    hits.append((start + name, number, match.start(), around(line, match.start())))
                    if len(hits) > MAX_MATCHES:
                        return hits, searched, skipped, older
    return hits, searched, skipped, older


def _needles(expression: re.Pattern[str]) -> list[bytes]:
    """Pieces of ASCII of which each match holds one, or none. Most files are passed over by these alone."""
    if expression.flags & re.VERBOSE or re.search(r"\\[xuUN0-9]|\(\?[-a-zA-Z]*[x#]", expression.pattern):
        return []  # characters that look like text are none
    needles = _in_group(iter(_TOKEN.findall(expression.pattern)))
    return [each.encode() for each in needles] if all(needles) else []


def _in_group(tokens: Iterator[str]) -> list[str]:
    """Read to the end of a group, and give the longest needles of each alternative. "" stands for none."""
    needles: list[str] = []
    choices, is_text = [[""]], False
    for token in chain(tokens, ")"):
        was_text, is_text = is_text, False
        if token in ("|", ")"):
            needles += max(choices, key=lambda each: min(map(len, each)))
            if token == ")":
                break
            choices = [[""]]
        elif token[0] == "(":
            inner = _in_group(tokens)
            choices.append(inner if token in ("(", "(?:") else [""])
        elif token[0] in "?*{":  # what came before it may be missing
            choices[-1] = [choices[-1][0][:-1] if was_text else ""]
            choices.append([""])
        elif _TEXT.fullmatch(token):
            choices += [] if was_text else [[""]]
            choices[-1], is_text = [choices[-1][0] + token[-1]], True
        else:
            choices.append([""])
    return needles


def _is_utf_8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data


def _without_utf_16(data: bytes) -> bytes:
    return data.decode("utf-16", "replace").encode() if data.startswith((b"\xff\xfe", b"\xfe\xff")) else data


def _lines(data: bytes) -> list[str]:
    text = with_lf(data.decode("utf-8-sig", "replace"))
    return text.removesuffix("\n").split("\n") if text else []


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


def lines_of(path: str) -> list[str]:
    directory, name = os.path.split(path)
    (data,) = contents_of(directory, [name], MAX_FILE_BYTES)
    return _lines(_without_utf_16(data or b""))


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
    work: dict[str, Any] = {"grep": grep, "search": search, "substitute": substitute}
    answer: dict[str, Any]
    try:
        answer = {"value": work[name](*arguments)}
    except Exception as error:  # `re` refuses a pattern with many types besides its own
        answer = {"error": f"the regular expression cannot be used: {error}."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _main()
