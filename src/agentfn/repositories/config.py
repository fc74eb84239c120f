"""Git's configuration files, as git itself reads them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from agentfn.unfollowed import without_waiting

Settings = list[tuple[str, str]]

GIT_SECONDS = 120
MOST_READ = 2**20
_INCLUDE = re.compile(r"include(if\..*)?\.path", re.DOTALL)
_LOGIN = re.compile(rb"(?<=://)(?<!ssh://)[^/\s]+@|^[ \t]*(?i:extraheader|password|smtppass)[ \t]*=.*", re.M)


@cache
def _program() -> str:
    """Looked up once, before a sandbox could put another on the PATH."""
    return os.path.abspath(shutil.which("git") or "/usr/bin/git")


def run_git(*arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    """Run git, which obeys no project's files unless `variables` name one. A failure is an OSError."""
    environment = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull, **(variables or {})}
    try:
        return subprocess.run(
            [_program(), *arguments],
            input=given,
            env=environment,
            cwd="/",
            capture_output=True,
            check=True,
            timeout=GIT_SECONDS,
        ).stdout
    except subprocess.SubprocessError as error:
        raise OSError(f"git {arguments[0]} has failed") from error


def small_file(path: Path) -> bytes:
    """The start of a file, or nothing. A pipe, which would never end, counts as missing."""
    with suppress(OSError):
        if path.is_file():
            with open(path, "rb", opener=without_waiting) as file:
                return file.read(MOST_READ) or b""
    return b""


def settings_in(file: Path) -> Settings | None:
    """One file's settings, without those of the files that it includes. None if git cannot read it."""
    return parsed(small_file(file))


@lru_cache(256)
def parsed(data: bytes) -> Settings | None:
    if not data or len(data) == MOST_READ:
        return None if data else []
    with suppress(OSError):
        return _entries(run_git("config", "--file", "-", "--no-includes", "--list", "-z", given=data))
    return None


def _entries(listed: bytes) -> Settings:
    return [entry.partition("\n")[::2] for entry in os.fsdecode(listed).split("\0")[:-1]]


def with_includes(files: list[Path]) -> Iterator[tuple[Path, Settings]]:
    """These files and all that they include under any condition, whether or not those exist."""
    files = [*files]
    for file in files:  # grows while it is walked
        yield file, (settings := settings_in(file) or [])
        for name, value in settings:
            if _INCLUDE.fullmatch(name) and len(files) < 100:  # git itself stops a loop of includes
                files.append(file.parent / os.path.expanduser(value))


def users_files() -> list[Path]:
    """The configuration that applies to all of the user's repositories."""
    system, own = os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig"), os.environ.get("GIT_CONFIG_GLOBAL")
    usual = [_users_directory() / "config", Path(os.path.expanduser("~/.gitconfig"))]
    return [Path(system), *([Path(own)] if own else usual)]


def users_settings(git_directory: Path | None) -> dict[str, str]:
    """What those files come to for one repository, whose place decides which of them are included."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    variables |= {"GIT_CONFIG_NOSYSTEM": "0", "GIT_DIR": str(git_directory or os.devnull)}
    with suppress(OSError):
        return dict(_entries(run_git("config", "--list", "-z", variables=variables)))
    return {}


def users_ignore_file(settings: Mapping[str, str]) -> Path:
    return Path(os.path.expanduser(settings.get("core.excludesfile") or _users_directory() / "ignore"))


def _users_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")


def without_logins(config: bytes) -> bytes:
    return _LOGIN.sub(b"", config)
