"""`Sandbox`: what a user allows cells, and how the model is told of it."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agentfn.errors import ConfigError
from agentfn.repl.protocol import Failure

SHARED_MEMORY_MB = 64
_RANGES = {"memory_mb": (64, 2**30), "disk_mb": (1, 2**30), "processes": (1, 2**22)}


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """Says which files, network and resources the code in a `PyRepl` or a `CodingToolset`'s shell may use.

    ```python
    sandbox = Sandbox(read=["data"], write=["out"], memory_mb=1024)
    repl = PyRepl(sandbox=sandbox)
    analyst = agent.using(toolkit=repl.toolset)
    ```

    It needs Linux and bubblewrap. The limits hold for each interpreter or command.
    """

    read: Sequence[str | os.PathLike[str]] = ()
    """Files and directories that the code may read. A relative path starts from its working directory."""
    write: Sequence[str | os.PathLike[str]] = ()
    """Files and directories that the code may read and change."""
    network: bool = False
    """Whether the code can reach all that your program can, servers on localhost included."""
    memory_mb: int = 2048
    """The most memory, in MB, that the code's processes may use together."""
    disk_mb: int = 1024
    """The size in MB of the private `/tmp`, and the most that any one file elsewhere may hold."""
    processes: int = 256
    """The most processes and threads that the code may have at once."""

    def __post_init__(self) -> None:
        for name in ("read", "write"):
            given = getattr(self, name)
            paths = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (None,)
            if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
                raise ConfigError(f"Sandbox.{name} must be a list of paths, not {given!r:.80}")
            object.__setattr__(self, name, paths)
        if not isinstance(self.network, bool):
            raise ConfigError(f"Sandbox.network must be True or False, not {self.network!r:.80}")
        for name, (least, most) in _RANGES.items():
            if type(value := getattr(self, name)) is not int or not least <= value <= most:
                raise ConfigError(
                    f"Sandbox.{name} must be a whole number from {least} to {most:,}, not {value!r:.80}"
                )


def check_system() -> None:
    """Call this before importing the code that starts a sandbox."""
    if sys.platform != "linux":
        raise ConfigError(
            "the sandbox needs Linux. Run the program in WSL 2 or in a Linux virtual machine, "
            "and install bubblewrap there."
        )


def with_advice(failure: Failure, stderr: str, sandbox: Sandbox) -> Failure:
    """If a cell seems to have failed at one of the sandbox's limits, add what the model can do about it."""
    advice = {
        r"MemoryError|\[Errno 12\]|[Mm]emory allocation|bad_alloc": (
            f"The sandbox allows {sandbox.memory_mb} MB of memory. "
            "Delete large variables, or work on the data in pieces."
        ),
        r"\[Errno 2[78]\]|requested and \d+ written|disk I/O error|disk is full": (
            f"The sandbox allows {sandbox.disk_mb} MB in /tmp and in any one file, "
            f"and {SHARED_MEMORY_MB} MB in /dev/shm. Delete files, or write less."
        ),
        r"\[Errno 11\]|can't start new thread": (
            f"The sandbox allows {sandbox.processes} processes and threads, in {sandbox.memory_mb} MB. "
            "If you were starting one, end those that are running, and use fewer at once."
        ),
        r"\[Errno 13\]": "The sandbox hides .git, .env files, keys, memory stores and other secrets.",
        r"\[Errno 30\]": "That path is read-only in the sandbox. You can write in /tmp.",
        r"\[Errno (101|-3)\]": "" if sandbox.network else "The sandbox has no network.",
    }
    # A library in C that finds no memory says so on stderr, and exits.
    said = f"{failure.error_type} {failure.message} {stderr * (failure.error_type == 'InterpreterError')}"
    found = next((text for sign, text in advice.items() if re.search(sign, said)), "")
    return replace(failure, message="\n".join(filter(None, (failure.message, found))))
