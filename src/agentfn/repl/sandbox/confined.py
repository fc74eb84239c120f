"""One running sandbox, as the host sees it from outside."""

import json
import os
import re
import resource
import threading
import time
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import IO

from agentfn.repl.launching import Child
from agentfn.repl.sandbox.git_watch import GitWatch
from agentfn.repl.sandbox.mounts import Mounts
from agentfn.repl.sandbox.settings import Sandbox

OWN_THREADS = 5
"""The threads of the keeper and the worker, which come on top of `Sandbox.processes`."""
RESERVE = 32 * 2**20
"""Memory beyond the limit, with which the worker reports a cell that has used all of it."""

_BYTES_OF_A_FILE = 1024
"""About what the kernel keeps for a file in a tmpfs, even an empty one."""
_ACTIVITY = re.compile(r"(?m)^(?:State|\w*voluntary_ctxt_switches):\t(\w+)")
_IS_OVER = re.compile(r"State:\tZ.*\nThreads:\t1\n", re.DOTALL)


class Confined(Child):
    """A sandboxed child. Its limits are set and watched from the host, where no cell can undo them.

    Args:
        info: Bubblewrap writes the id of the sandbox's first process there.
        hold: That process waits until this is closed.
    """

    check_intervals = (0.1, 0.5)

    def __init__(
        self, process: "Popen[bytes]", sandbox: Sandbox, mounts: Mounts, info: IO[bytes], hold: IO[bytes]
    ) -> None:
        super().__init__(process)
        self._sandbox, self._mounts, self._info, self._hold = sandbox, mounts, info, hold
        self._first_process = "/nonexistent"
        self._most_threads = sandbox.processes + OWN_THREADS
        self._most_memory = (sandbox.memory_mb << 20) + RESERVE
        self._git_lock, self._next_git_check = threading.Lock(), 0.0
        self._is_working = self._may_have_planted = True
        self._has_had_last_look = False
        self._switches: dict[str, list[str]] = {}
        self._set_aside: list[Path] = []

    def begin(self) -> None:
        if not (info := self._info.read()):
            return  # bubblewrap has failed, and says why on stderr
        pid = json.loads(info)["child-pid"]
        self._first_process = f"/proc/{pid}"
        with suppress(ProcessLookupError, FileNotFoundError):  # the process has already died
            self._limit(pid)
        self._hold.close()

    def _limit(self, pid: int) -> None:
        disk = self._sandbox.disk_mb << 20
        limits = {
            resource.RLIMIT_DATA: (self._most_memory - RESERVE, self._most_memory),
            resource.RLIMIT_FSIZE: (disk, disk),
            resource.RLIMIT_CORE: (0, 0),
            resource.RLIMIT_NPROC: (self._most_threads, self._most_threads),
        }
        for kind, (soft, hard) in limits.items():
            if (hosts := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
                soft, hard = min(soft, hosts), min(hard, hosts)
            resource.prlimit(pid, kind, (soft, hard))
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")  # a machine out of memory kills these first

    def _root(self) -> str | None:
        """The sandbox's root under /proc. None until it is mounted, as it would show the host's files."""
        root = f"{self._first_process}/root"
        with suppress(OSError):
            if os.stat(f"{root}/proc").st_dev != os.stat("/proc").st_dev:
                return root
        return None

    def outdated(self, before_cell: bool) -> str | None:
        if not (root := self._root()):
            return None
        if watch := self._mounts.git_watch:
            self._check_git(watch, root, before_cell)
        path = (watch and watch.users_change) or next(self._mounts.outdated(root, before_cell), None)
        if path and not self._set_aside:
            return f"was stopped, because {path.name!r} was made or replaced, and only a new one can guard it"
        return self._about_planted()

    def planted(self) -> str | None:
        if self._has_had_last_look or not (watch := self._mounts.git_watch):
            return self._about_planted()
        with self._git_lock:
            # Let the worker fall asleep first, so that what appears later is not taken for this cell's.
            root, is_busy, deadline = self._root(), True, time.monotonic() + 0.01
            while root and (is_busy := self._has_run(root)) and time.monotonic() < deadline:
                pass
            self._set_aside += watch.set_aside(is_at_rest=True)
            self._mounts.restore_links()
            self._is_working, self._may_have_planted = False, is_busy
        return self._about_planted()

    def _check_git(self, watch: GitWatch, root: str, before_cell: bool) -> None:
        """Set aside what the sandbox has left for git to run. What came while it slept is the user's."""
        with self._git_lock:
            if not before_cell and time.monotonic() < self._next_git_check:
                return
            began, now, has_run = time.monotonic(), time.time_ns(), self._has_run(root)
            self._is_working |= before_cell
            self._may_have_planted = has_run or self._is_working
            if has_run:
                self._set_aside += watch.set_aside(is_at_rest=False)
            else:
                watch.note_idle(now)
                if before_cell:
                    watch.accept_all()
            # A large tree is searched less often.
            self._next_git_check = began + 5 * (time.monotonic() - began)

    def _has_run(self, root: str) -> bool:
        """Whether any thread has run since the last call. The first process only waits for the others."""
        switches, before = {}, self._switches
        with suppress(OSError):
            for pid, threads in (_threads_in(root, self._most_threads * 2) or {}).items():
                for thread in threads if pid != "1" else ():
                    status = Path(f"{root}/proc/{pid}/task/{thread}/status").read_text(errors="replace")
                    switches[thread] = _ACTIVITY.findall(status)
        self._switches = switches
        return not switches or switches != before or any("R" in each for each in switches.values())

    def _about_planted(self) -> str | None:
        if not self._set_aside:
            return None
        return (
            f"was stopped, and {self._set_aside[0]} was renamed, because git would have run something of it "
            "outside the sandbox. Git's hooks and settings cannot be changed. Use `git -c name=value`, and "
            "make a repository for a test in /tmp"
        )

    def excess(self) -> str | None:
        """Count what it uses in all. The kernel's limits hold for each process alone, and not for root."""
        sandbox, copies = self._sandbox, int(self.is_saving)
        with suppress(FileNotFoundError, ProcessLookupError):  # the sandbox is ending
            if root := self._root():
                if (threads := _threads_in(root, self._most_threads + copies)) is None:
                    return (
                        f"was stopped, because the sandbox allows {sandbox.processes} processes and threads. "
                        "Use fewer at once"
                    )
                if _uses_more_memory(root, threads, self._most_memory * (1 + copies)):
                    return (
                        f"was stopped, because the sandbox allows {sandbox.memory_mb} MB of memory for all "
                        "its processes together. Use fewer, or work on the data in pieces"
                    )
        return None

    def close(self) -> None:
        super().close()
        self._info.close()
        self._hold.close()
        # The last thread of the first process ends only when all the other processes have gone.
        status, deadline = Path(self._first_process, "status"), time.monotonic() + 5
        with suppress(OSError):
            while time.monotonic() < deadline and not _IS_OVER.search(status.read_text()):
                time.sleep(0.001)
        if self._may_have_planted:
            self.planted()
        self._has_had_last_look = True


def _threads_in(root: str, most: int) -> dict[str, list[str]] | None:
    """The threads of each process in the sandbox whose root this is, or None if there are too many."""
    threads: dict[str, list[str]] = {}
    pids = [name for name in os.listdir(f"{root}/proc") if name.isdigit()]
    for pid in pids if len(pids) <= most else ():  # a fork bomb leaves little time to look closer
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            threads[pid] = os.listdir(f"{root}/proc/{pid}/task")
    return threads if max(len(pids), sum(map(len, threads.values()))) <= most else None


def _uses_more_memory(root: str, threads: dict[str, list[str]], most: int) -> bool:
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
