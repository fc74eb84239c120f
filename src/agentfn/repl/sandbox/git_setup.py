"""What git needs in a sandbox: who commits, what to ignore, and a hook that guards read-only files."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from agentfn.repositories.config import small_file, users_ignore_file

_DIRECTORY = "/etc/git-hooks"
_CARRIED = ("user.name", "user.email", "core.autocrlf", "core.eol", "init.defaultbranch")
_DEFAULTS = {"user.name": "agentfn", "user.email": "agentfn@localhost"}
# Maintenance would outlive its command, and could not read the objects that are hidden.
_FIXED = {"core.excludesfile": "/etc/gitignore", "gc.auto": "0", "maintenance.auto": "false"}
_NAMES = (
    *("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-merge-commit", "post-merge"),
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-rebase", "post-rewrite", "post-checkout"),
    *("pre-push", "pre-receive", "update", "post-receive", "post-update"),
)

VARIABLES = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": _DIRECTORY}

SCRIPT = rb"""#!/bin/sh
if [ "${0##*/}" = pre-commit ]; then
    git diff --cached --name-only --no-renames -z HEAD -- 2>/dev/null | tr '\0' '\n' |
    while IFS= read -r path; do
        step=$path
        while [ -h "$step" ] || [ ! -e "$step" ]; do step=$(dirname -- "$step"); done
        [ -w "$step" ] && continue
        printf '%s is read-only in the sandbox, so it may be out of date. Commit without it.\n' "$path" >&2
        exit 1
    done || exit 1
fi
own=$(GIT_CONFIG_COUNT=0 git rev-parse --git-path hooks)/${0##*/}
[ ! -x "$own" ] || exec "$own" "$@"
"""
"""A checkout cannot update a read-only file, but succeeds, and git then takes the old content for an edit.

The script stands in for each of the repository's own hooks, so it ends by running that one.
"""


def files_for_git(users_settings: Mapping[str, str], hidden: Iterable[Path]) -> dict[str, bytes]:
    """Files by their path in the sandbox. `hidden` is relative to the work tree."""
    settings = (
        _DEFAULTS | {name: users_settings[name] for name in _CARRIED if name in users_settings} | _FIXED
    )
    quoted = {
        name: re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", " ") for name, value in settings.items()
    }
    config = "".join('[{}]\n{} = "{}"\n'.format(*name.split("."), value) for name, value in quoted.items())
    # `git add --all` would fail at a file that it cannot read.
    ignored = "".join(
        "\n/" + re.sub(r"[^\w/]", r"\\\g<0>", str(path)).replace("\\\n", "?") for path in hidden
    )
    own = small_file(users_ignore_file(users_settings))
    return {"/etc/gitconfig": os.fsencode(config), "/etc/gitignore": own + os.fsencode(ignored) + b"\n"}


def hook_mounts(script: str) -> list[str]:
    """Bubblewrap's options, given the descriptor of a file that holds `SCRIPT`."""
    links = (part for name in _NAMES for part in ("--symlink", "script", f"{_DIRECTORY}/{name}"))
    return ["--perms", "0555", "--file", script, f"{_DIRECTORY}/script", *links]
