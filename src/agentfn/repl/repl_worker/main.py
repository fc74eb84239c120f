"""The child splits in two: a worker that runs cells, and a keeper that ends the process group."""

import builtins
import os
import select
import signal
import sys
import threading
import warnings
from typing import NoReturn

from .cells import CellRunner
from .host import Host, Remote
from .printing import keep_order
from .transfers import Transfers


def main() -> NoReturn:
    sys.path.pop()  # remove the entry that was added to import this package
    control, lifeline, states, has_tools = map(int, sys.argv[1:])
    sys.argv = [""]
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    host_pid = os.getppid()
    if worker_pid := os.fork():
        os.close(control)
        os.close(states)
        _keep(worker_pid, host_pid, lifeline)
    os.close(lifeline)
    os.set_inheritable(control, False)
    os.set_inheritable(states, False)

    host = Host(control)
    # The line to the host runs on threads, so Python 3.12 and later would blame every cell that forks.
    warnings.filterwarnings("ignore", r"This process .* is multi-threaded, use of fork", DeprecationWarning)
    namespace = vars(sys.modules["__main__"])
    namespace["runtime"] = Remote(host, "runtime")
    if has_tools:
        namespace["tools"] = Remote(host, "tools")
    vars(builtins).update(input=host.input, exit=sys.exit, quit=sys.exit)  # site's exit() closes stdin
    keep_order()
    _add_working_directory()
    runner = CellRunner(host, namespace)
    transfers = Transfers(states, runner, host)
    host.save = transfers.save
    host.start()
    while True:
        order = host.orders.get()
        if "load" in order:
            transfers.load(order["load"])
        else:
            host.send(runner.run(order["code"], order["value"]))


def _add_working_directory() -> None:
    """Put the working directory on sys.path after the standard library, so that it cannot shadow that."""
    library = os.path.dirname(os.__file__)
    last = max(n for n, entry in enumerate(sys.path) if entry == library or entry.endswith("lib-dynload"))
    sys.path.insert(last + 1, "")


def _keep(worker_pid: int, host_pid: int, lifeline: int) -> NoReturn:
    """Kill the group when the worker or the host has gone.

    A thread in the worker could not do this while a cell's C code holds the GIL.
    """

    def watch_host() -> None:
        hangup = select.poll()
        hangup.register(lifeline, select.POLLIN)
        # A process that the host has forked keeps the lifeline open, hence the look at the parent.
        while os.getppid() == host_pid and not hangup.poll(500):
            pass
        os.killpg(0, signal.SIGKILL)

    try:
        threading.Thread(target=watch_host).start()
        ended = status = 0
        while ended != worker_pid:  # in a sandbox this is process 1, so it also reaps orphans
            ended, status = os.wait()
        os.write(lifeline, b"%d" % os.waitstatus_to_exitcode(status))
    finally:
        os.killpg(0, signal.SIGKILL)
    raise SystemExit
