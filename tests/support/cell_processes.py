"""Finding a cell's processes from the host, where a sandbox's have other ids."""

import os
from contextlib import suppress
from pathlib import Path

NAMING = (
    "import os; name_of = lambda pid: '-'.join(map(str, (pid, os.stat('/proc/self/ns/pid').st_ino, "
    "open(f'/proc/{pid}/stat').read().rpartition(')')[2].split()[19])))\n"
)
"""A line for a cell. A name is the id inside, the namespace and the time of the start."""


def host_pid(name):
    """None if the process has ended."""
    inner, namespace, started = name.strip("'").split("-")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = (process / "stat").read_text().rpartition(")")[2].split()
            if fields[19] == started and fields[0] != "Z":
                ids = (process / "status").read_text().split("NSpid:")[1].split("\n")[0].split()
                if ids[-1] == inner and os.stat(process / "ns/pid").st_ino == int(namespace):
                    return int(process.name)
    return None


def alive(name):
    return host_pid(name) is not None
