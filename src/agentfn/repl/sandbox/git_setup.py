"""What git needs in a sandbox: who commits, what to ignore, and scripts for hidden and read-only files."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentfn.repositories.config import run_git, small_file, users_ignore_file
from agentfn.repositories.finding import Repository

_DIRECTORY = "/etc/git-hooks"
_CARRIED = ("user.name", "user.email", "core.autocrlf", "core.eol", "init.defaultbranch")
_DEFAULTS = {"user.name": "agentfn", "user.email": "agentfn@localhost"}
_FIXED = {
    "core.excludesfile": "/etc/gitignore",
    "branch.autosetupmerge": "false",  # it would have to write the configuration
    # Maintenance would outlive its command, and could not read the objects that are hidden.
    "gc.auto": "0",
    "maintenance.auto": "false",
}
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


WRAPPER_DIRECTORY = "/etc/git-bin"
_MARKED = "agentfn-skipped"
_WRAPPER = r"""#!/bin/sh
PATH=${{PATH%%{directory}:*}}${{PATH#*{directory}:}}
own="git --literal-pathspecs -c core.hooksPath=/dev/null" top={top} marked={marked}
if [ -w "${{marked%/*}}" ] && tracked=$(mktemp); then
    xargs -r0 $own -C "$top" ls-files -vz -- </etc/git-hidden | sed -zn 's/^H //p' >"$tracked"
    [ ! -s "$tracked" ] || cat "$tracked" >>"$marked"
    rm -f "$tracked"
fi 2>/dev/null
[ -w "$marked" ] || exec git "$@"
$own -C "$top" update-index --skip-worktree -z --stdin <"$marked" 2>/dev/null
git "$@"
code=$?
(cd "$top" && xargs -r0 $own ls-files -z -- <"$marked" | $own update-index --no-skip-worktree -z --stdin &&
    rm "$marked") 2>/dev/null
exit $code
"""
"""Git takes a hidden file that is tracked for a changed one, and then cannot stash, rebase or add all.

So such files are marked as skipped while git runs. `_MARKED` lists them, in case it is killed meanwhile.
"""


def wrapper_for(repository: Repository) -> bytes:
    top, marked = (shlex.quote(str(path)) for path in (repository.top, repository.directory / _MARKED))
    return os.fsencode(_WRAPPER.format(directory=WRAPPER_DIRECTORY, top=top, marked=marked))


def wrapper_mounts(script: str) -> list[str]:
    """Bubblewrap's options, given the descriptor of a file that holds what `wrapper_for` gives."""
    return ["--perms", "0555", "--file", script, f"{WRAPPER_DIRECTORY}/git"]


def clear_marks(repository: Repository, common: Path) -> None:
    """Finish the work of a wrapper that was killed, or the user's git would overlook changed files.

    `common` must be from before any command, since one that is running could point git to other settings.
    """
    if not (paths := small_file(marked := repository.directory / _MARKED)):
        return
    place = {"GIT_DIR": str(repository.directory), "GIT_WORK_TREE": str(repository.top)}
    place["GIT_COMMON_DIR"] = str(common)
    git = partial(run_git, "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", variables=place)
    with suppress(OSError):
        still = set(git("ls-files", "-z").split(b"\0")).intersection(paths.split(b"\0")) - {b""}
        git("update-index", "--no-skip-worktree", "-z", "--stdin", given=b"\0".join(still))
        marked.unlink()


def files_for_git(users_settings: Mapping[str, str], top: Path, hidden: list[Path]) -> dict[str, bytes]:
    """Files by their path in the sandbox. `hidden` is relative to the work tree, `top`."""
    carried = {name: users_settings[name] for name in _CARRIED if name in users_settings}
    config = ""
    for name, value in (_DEFAULTS | carried | _FIXED).items():
        section, key = name.split(".")
        quoted = re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", " ")
        config += f'[{section}]\n{key} = "{quoted}"\n'
    # One in the project could be a link to a secret.
    users = top / users_ignore_file(users_settings)
    ignored = [b"" if any(step.resolve() == top for step in users.parents) else small_file(users)]
    for path in hidden:  # `git add --all` would fail at a file that it cannot read
        ignored.append(os.fsencode(re.sub(r"[^\w/]", r"\\\g<0>", f"/{path}").replace("\\\n", "?")))
    return {
        "/etc/gitconfig": os.fsencode(config),
        "/etc/gitignore": b"\n".join([*ignored, b""]),
        "/etc/git-hidden": b"\0".join(map(os.fsencode, hidden)),
    }


def hook_mounts(script: str) -> list[str]:
    """Bubblewrap's options, given the descriptor of a file that holds `SCRIPT`."""
    links = (part for name in _NAMES for part in ("--symlink", "script", f"{_DIRECTORY}/{name}"))
    return ["--perms", "0555", "--file", script, f"{_DIRECTORY}/script", *links]
