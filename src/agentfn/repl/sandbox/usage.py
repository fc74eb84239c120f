"""What a running sandbox uses in all. The kernel's limits hold for each process alone, and not for root."""

import os
import re
from contextlib import suppress

_BYTES_OF_A_FILE = 1024
"""About what the kernel keeps for a file in a tmpfs, even an empty one."""


def threads_in(root: str, most: int) -> dict[str, list[str]] | None:
    """The threads of each process in the sandbox whose root this is, or None if there are too many."""
    threads: dict[str, list[str]] = {}
    pids = [name for name in os.listdir(f"{root}/proc") if name.isdigit()]
    for pid in pids if len(pids) <= most else ():  # a fork bomb leaves little time to look closer
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            threads[pid] = os.listdir(f"{root}/proc/{pid}/task")
    return threads if max(len(pids), sum(map(len, threads.values()))) <= most else None


def uses_more_memory(root: str, threads: dict[str, list[str]], most: int) -> bool:
    for mount in ("tmp", "dev/shm"):
        files = os.statvfs(f"{root}/{mount}")
        most -= (files.f_files - files.f_ffree) * _BYTES_OF_A_FILE
    # Read each process through its last thread, because it shows no memory once its first has ended.
    tasks = [f"{root}/proc/{pid}/task/{ids[-1]}" for pid, ids in threads.items() if ids]
    # The first count is quick, but counts pages that forks share once per fork. The exact one runs twice,
    # because the shares shift while forks end.
    counts = [("status", "RssAnon|RssShmem|VmSwap"), *[("smaps_rollup", "Pss_Anon|Pss_Shmem|SwapPss")] * 2]
    return all(sum(_bytes_in(f"{task}/{file}", fields) for task in tasks) > most for file, fields in counts)


def _bytes_in(report: str, fields: str) -> int:
    with suppress(FileNotFoundError, ProcessLookupError), open(report, "rb") as file:
        return 1024 * sum(map(int, re.findall(rf"\n(?:{fields}):\s+(\d+)".encode(), file.read())))
    return 0
