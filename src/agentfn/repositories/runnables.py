"""The files by which a repository has git run something. Git would run that outside any sandbox."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentfn.repositories.config import settings_in, small_file, users_files, with_includes
from agentfn.repositories.finding import Repository

_HARMLESS_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|core\.autocrlf|extensions\.(objectformat|refstorage)|user\.(name|email)"
    r"|branch\..*\.(remote|merge)|remote\..*\.(url|fetch)"
)
"""What `git init` and `git clone` write, and who commits."""
_COMMAND_SETTING = re.compile(
    r"(alias|pager)\..*|.*(command|cmd|editor|pager|fsmonitor|askpass|textconv|clean|smudge|process|driver"
    r"|helper|program|external|filter)"
)
_WORD = re.compile(r"(\b(?:\w*sh|python[\d.]*|node|ruby|perl|source) +|(?<!\S)\. +)?[\"']?([\w./-]+)")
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
    hooks, commands = [common / "hooks"], []
    for file, settings in with_includes([*users_files(), common / "config", own / "config.worktree"]):
        yield file
        for name, value in settings:
            if name == "core.hookspath" and value:
                hooks.append(directory := top / os.path.expanduser(value))
                hooks += [directory.parent] * (
                    directory.name == "_"
                )  # husky's stubs run their namesakes there
            elif _COMMAND_SETTING.fullmatch(name):
                commands.append(value)
    yield from (common / "remotes", common / "branches")  # these can name a remote, whose hooks a push runs
    for directory in hooks:
        yield directory
        for hook in _hooks_in(directory):
            yield hook
            commands.append(os.fsdecode(small_file(hook)[: 2**16].partition(b"\0")[0]))
    for command in commands:
        yield from _scripts_in(command, top)
        yield from (top / name for word, names in _MANAGERS.items() if word in command for name in names)


def under_way(repository: Repository) -> Iterator[Path]:
    """The files of an unfinished rebase or cherry-pick that would run something when it goes on."""
    for name, sign in _UNDER_WAY.items():
        if re.search(sign, small_file(path := repository.directory / name)):
            yield path


def is_harmless(path: Path) -> bool:
    """Whether a runnable is as git itself makes it, and so runs nothing."""
    if path.is_dir():
        return os.access(path, os.R_OK) and not _hooks_in(path)
    if path.name == "commondir":
        return small_file(path).strip() == b"../.."
    settings = settings_in(path) if path.name == "config" and path.stat().st_size < 2**16 else None
    return settings is not None and all(_HARMLESS_SETTING.fullmatch(name) for name, _ in settings)


def _hooks_in(directory: Path) -> list[Path]:
    with suppress(OSError):
        return [path for path in directory.iterdir() if path.suffix != ".sample"]
    return []


def _scripts_in(command: str, top: Path) -> Iterator[Path]:
    for interpreter, word in dict.fromkeys(_WORD.findall(command)):
        if interpreter or "/" in word:
            # A leading slash may follow a variable that holds the top of the work tree.
            for path in {top / word, top / word.lstrip("/")}:
                if os.path.isfile(path) and (interpreter or os.access(path, os.X_OK)):
                    yield path
