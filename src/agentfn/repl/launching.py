"""Starting an interpreter's process as a plain child. The sandbox has a subclass of each class here."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from agentfn.models.secrets import variables_with_keys

_BOOTSTRAP = (  # this code binds no name, since its namespace becomes that of the cells
    f"__import__('sys').path.append({os.path.dirname(__file__)!r});__import__('repl_worker.main').main.main()"
)
_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|WEBHOOK|CONN(ECTION)?_?STR|^AGENTFN_MEMORY$"
    r"|(KEY|TOKEN|PASS|AUTH|AUTHORIZATION|BEARER|COOKIE|JWT|DSN|HEADER|_PWD|_PAT)S?(?![A-Z])",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|(?i:password|pwd|secret|token|key)=|PRIVATE KEY-----"
    r"|^(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza|eyJ|Bearer )\S{12}"
)
_SETTINGS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace", "MPLBACKEND": "Agg"}


class Child:
    """A worker process. Its checks give None, or a reason to end it that follows "The interpreter"."""

    check_intervals: tuple[float, float] | None = None
    """Seconds from one check to the next: in a cell, and between cells."""
    is_saving = False
    """It may have a forked copy of itself, which pickles its variables."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process

    def begin(self) -> None:
        """Finish starting the child. This may block on the process."""

    def outdated(self, before_cell: bool) -> str | None:
        """Check if the child has more access than a new one would. Before a cell, any difference counts."""
        return None

    def excess(self) -> str | None:
        """Check if the child has exceeded a resource limit."""
        return None

    def planted(self) -> str | None:
        """Check, once a cell or a command has ended, if it has left something for git to run. Undo that."""
        return None

    def close(self) -> None:
        """Wait until a process that has been killed has gone."""
        with self.process:
            pass


class Launcher:
    """Starts workers. A `key` identifies an interpreter's scope, and is None for the shared one."""

    survey: Callable[[], None] | None = None
    """Slow work before each cell, in a thread of its own. `start` and `Child.outdated` go by its findings."""
    private_directory: str | None = None
    """In a sandbox, where the files are that belong to an interpreter's state."""

    def __init__(self, directory: str | None, env: Mapping[str, str], has_tools: bool) -> None:
        self.directory, self.has_tools = directory, has_tools
        self.env = {**_SETTINGS, **env}

    def start_worker(self, lines: Sequence[int], key: Hashable) -> Child:
        """Start a worker, given its ends of the control channel, the lifeline and the line for transfers."""
        arguments = map(str, (*lines, int(self.has_tools)))
        return self.start([sys.executable, "-P", "-c", _BOOTSTRAP, *arguments], lines, key)

    def start(self, command: Sequence[str], descriptors: Sequence[int], key: Hashable) -> Child:
        """The child may be killed when the calling thread ends."""
        with_keys = variables_with_keys()
        harmless = {
            name: value
            for name, value in os.environ.items()
            if not (name in with_keys or _SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
        }
        return Child(spawn(command, descriptors, self.directory, harmless | self.env))

    def tidy_up(self) -> None:
        """Called after a shell's command that has not ended by itself."""

    def practices(self) -> list[str]:
        """What the model should know of the place where its cells run."""
        return []

    def result_directory(self, key: Hashable) -> Path | None:
        """Where a long result must be saved for the key's cells to read it. None is anywhere."""
        return None

    def close(self) -> None:
        """Called when all interpreters have been closed. New ones may start later."""


def spawn(
    command: Sequence[str], descriptors: Sequence[int], directory: str | None, env: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    """Start a process in its own session, so that it has no terminal and its group can be signalled."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=descriptors,
        cwd=directory,
        env=env,
        start_new_session=True,
    )
