"""Keeps git in a sandbox from committing a change to a read-only file.

A checkout cannot update such a file, but succeeds. Git then takes the old content for an edit.
"""

_DIRECTORY = "/etc/git-hooks"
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
"""It stands in for each of the repository's own hooks, so it ends by running that one."""


def hook_mounts(script: str) -> list[str]:
    """Bubblewrap's options, given the descriptor of a file that holds `SCRIPT`."""
    links = (part for name in _NAMES for part in ("--symlink", "script", f"{_DIRECTORY}/{name}"))
    return ["--perms", "0555", "--file", script, f"{_DIRECTORY}/script", *links]
