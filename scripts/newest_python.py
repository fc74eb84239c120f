"""Prints the path of the newest released CPython on the PATH or among pyenv's versions."""

import os
import re
import subprocess
import sys
from pathlib import Path

# Importing ensurepip fails where a distribution has left out what `venv` needs.
PROBE = """
import ensurepip, sys
if sys.implementation.name == "cpython" and sys.version_info.releaselevel == "final":
    print(*sys.version_info[:3])
"""


def candidates() -> list[Path]:
    """pyenv's versions are listed directly, because a shim runs only while its version is selected."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    directories = [*map(Path, os.get_exec_path()), *sorted(pyenv.glob("versions/*/bin"))]
    found = (path for directory in directories for path in directory.glob("python3*"))
    return [path for path in found if re.fullmatch(r"python3(\.\d+)?", path.name)]


def version(python: Path) -> list[int]:
    """Empty if it cannot be used."""
    try:
        done = subprocess.run([python, "-c", PROBE], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return [int(number) for number in done.stdout.split()]


if __name__ == "__main__":
    print(max([Path(sys.executable), *candidates()], key=version))
