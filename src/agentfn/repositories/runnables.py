"""The files by which a repository has git run something. Git would run that outside any sandbox."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.repositories.config import MOST_READ, parsed, small_file, users_files, with_includes
from agentfn.repositories.finding import SET_ASIDE, Repository

_HARMLESS_SETTING = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |autocrlf|safecrlf|eol|quotepath|longpaths|sparsecheckout|sparsecheckoutcone)
    | extensions\.(objectformat|refstorage|partialclone) | user\.(name|email) | init\.defaultbranch
    | branch\..*(?<!\.mergeoptions) | submodule\.(.*\.)?(url|active) | lfs\.repositoryformatversion
    | remote\..*\.(url|pushurl|fetch|push|tagopt|mirror|prune|promisor|partialclonefilter|gh-resolved)
    | pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune | (commit|tag)\.gpgsign
    | gc\.auto | rerere\.enabled | (color|advice)\..*""",
    re.VERBOSE,
)
"""What `git init`, `git clone` and editors write, and what people often add."""
_COMMAND_SETTING = re.compile(
    r"(alias|pager)\..*|.*(command|cmd|editor|pager|fsmonitor|askpass|textconv|clean|smudge|process|driver"
    r"|helper|program|external|filter)"
)
_WORD = re.compile(
    r"(\b(?:(?:ba|da|z|k)?sh|python[\d.]*|node|ruby|perl|source)(?: +-\w+)* +|(?<!\S)\. +)?[\"']?([\w./-]+)"
)
"""A word of a command, with the interpreter before it if there is one."""
_MANAGERS = {
    "pre-commit.com": [".pre-commit-config.yaml"],
    "prek": [".pre-commit-config.yaml", "prek.toml"],
    "lefthook": [
        f"{dot}lefthook{local}.{end}"
        for dot in ("", ".", ".config/")
        for local in ("", "-local")
        for end in ("yml", "yaml", "toml", "json")
    ],
    "lint-staged": [
        *(f".lintstagedrc{end}" for end in ("", ".json", ".yaml", ".yml", ".js", ".mjs", ".cjs")),
        *(f"lint-staged.config.{end}" for end in ("js", "mjs", "cjs")),
    ],
}
"""A hook that has such a word hands its work to a program, which runs what these files say."""
_UNDER_WAY = {
    "rebase-merge/git-rebase-todo": rb"(?m)^\s*(x|exec)\s",
    "rebase-merge/strategy": rb"/",
    "sequencer/opts": rb"/",
}
"""What `--continue` obeys, each with the sign that it would run something."""


def runnables(repository: Repository) -> Iterator[Path]:
    """Their paths as git names them, whether or not they exist. Each comes before those that it names."""
    top, own = repository.top, repository.directory
    yield from (top / entry / "git" for entry in os.get_exec_path())
    yield own / "commondir"
    common = repository.common
    hooks, commands = [common / "hooks", own / "hooks"], list[tuple[Path, str]]()
    for file, settings in with_includes([*users_files(), *_own_configs(repository)]):
        yield file
        for name, value in settings:
            if name == "core.hookspath" and value:
                hooks.append(directory := top / os.path.expanduser(value))
                if directory.name == "_":  # husky's stubs run their namesakes one level up
                    hooks.append(directory.parent)
            elif _COMMAND_SETTING.fullmatch(name):
                commands.append((top, value))
    # These can name a remote, whose hooks a push runs.
    yield from (place / name for place in {common, own} for name in ("remotes", "branches"))
    for directory in dict.fromkeys(hooks):
        yield directory
        for hook in _hooks_in(directory):
            yield hook
            commands.append((directory, os.fsdecode(small_file(hook)[: 2**16].partition(b"\0")[0])))
    for place, command in commands:
        yield from _scripts_in(command, top, place)
        yield from (top / name for word, names in _MANAGERS.items() if word in command for name in names)


def _own_configs(repository: Repository) -> list[Path]:
    own = repository.directory
    return [*dict.fromkeys([repository.common / "config", own / "config", own / "config.worktree"])]


def config_files(repository: Repository) -> list[Path]:
    return [file for file, _ in with_includes(_own_configs(repository))]


def new_risks(before: bytes, config: Path) -> bool:
    """Whether a configuration file has gained a setting that may run something."""
    if (now := small_file(config)) == before:
        return False
    if (settings := parsed(now)) is None:
        return True
    return not all(_HARMLESS_SETTING.fullmatch(name) for name, _ in {*settings} - {*(parsed(before) or ())})


def under_way(repository: Repository) -> Iterator[Path]:
    """The files of an unfinished rebase or cherry-pick that would run something when it goes on."""
    for name, sign in _UNDER_WAY.items():
        if len(data := small_file(path := repository.directory / name)) == MOST_READ or re.search(sign, data):
            yield path


def is_harmless(path: Path) -> bool:
    """Whether a runnable is as git itself makes it, and so runs nothing."""
    if os.path.isdir(path):
        return os.access(path, os.R_OK) and not _hooks_in(path)
    if path.name == "commondir":
        return path.parent.parent.name == "worktrees" and small_file(path).strip() == b"../.."
    return path.name == "config" and os.access(path, os.R_OK) and not new_risks(b"", path)


def _hooks_in(directory: Path) -> list[Path]:
    with suppress(OSError):
        return [path for path in directory.iterdir() if not path.suffix.startswith((".sample", SET_ASIDE))]
    return []


def _scripts_in(command: str, top: Path, place: Path) -> Iterator[Path]:
    """The scripts that a command names outright. `place` is the directory of the hook that holds it."""
    starts = [top, place, *(top / name for name in re.findall(r"\bcd +[\"']?([\w./-]+)", command)[:20])]
    for interpreter, word in dict.fromkeys(_WORD.findall(command)):
        is_script = word.endswith((".sh", ".bash")) or bool(interpreter and os.path.splitext(word)[1])
        if is_script or interpreter or "/" in word:
            # A leading slash may follow a variable that holds one of those directories.
            for path in {top / word, *(start / word.lstrip("/") for start in starts)}:
                if is_script or (os.path.isfile(path) and (interpreter or os.access(path, os.X_OK))):
                    yield path
