"""The worker's line to the host: one JSON object a line."""

import builtins
import itertools
import json
import os
import signal
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from .stopped_threads import StoppedThreads

MAX_VALUE_BYTES = 16 * 2**20
MAX_OPEN_REQUESTS = 1024
"""The most requests to the host at once. Further threads wait for their turn."""


class Stopped(BaseException):
    """Ends a thread of a cell that the host has stopped, because one of its calls must wait."""


class Host:
    """Threads do the reading and writing, so an interrupt never cuts a message in half."""

    def __init__(self, descriptor: int) -> None:
        self.orders: SimpleQueue[dict[str, Any]] = SimpleQueue()
        """What the main thread is to do: run a cell, set a variable, or load a state."""
        self.save: Callable[[dict[str, Any]], None] = lambda order: None
        """Runs on the reading thread, so that a cell can be saved while it waits for the host."""
        self.is_stopped, self._stopped_threads = False, StoppedThreads()
        self.pid = os.getpid()
        self.listening = False
        """The host answers only while a cell runs."""
        self._descriptor = descriptor
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._writing = threading.Lock()
        self._waiting: dict[int, SimpleQueue[dict[str, Any]]] = {}
        self._numbers = itertools.count()
        self._room = threading.Semaphore(MAX_OPEN_REQUESTS)

    def start(self) -> None:
        for work in (self._read, self._write):
            threading.Thread(target=self._run_or_exit, args=(work,), daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        self._outbox.put(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")

    def input(self, prompt: object = "") -> Any:
        return self.ask({"type": "InputRequest", "prompt": _within_limit(str(prompt))})

    def start_listening(self) -> None:
        self.listening = True
        # Written directly, because the writer thread may never run once the cell's C code holds the GIL.
        with self._writing:
            os.write(self._descriptor, b'{"type":"Started"}\n')

    def stop_listening(self) -> None:
        self.listening = False
        self._fail_requests()

    def _fail_requests(self) -> None:
        for answer in list(self._waiting.values()):
            answer.put({"error": "RuntimeError", "message": "the cell ended before the host had answered"})

    def ask(self, request: dict[str, Any]) -> Any:
        number = next(self._numbers)
        answer = self._waiting[number] = SimpleQueue()
        try:
            if self.is_stopped or self._stopped_threads.has_this_one():
                raise Stopped
            if not self.listening or os.getpid() != self.pid:
                raise RuntimeError(
                    "tools, runtime and input() work only while a cell runs, and in its own process"
                )
            with self._room:
                if answer.empty():  # otherwise its cell has ended while it waited for room
                    self.send({**request, "id": number})
                reply = _next_in(answer)
        finally:
            del self._waiting[number]
        if "error" in reply:
            if self.is_stopped:
                raise Stopped
            raise getattr(builtins, reply["error"])(reply["message"])
        return json.loads(reply["value"])

    def _run_or_exit(self, work: Callable[[], None]) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # SIGINT must go to the cell's thread
        try:
            work()
        finally:
            os._exit(1)

    def _read(self) -> None:
        with open(self._descriptor, "rb", closefd=False) as lines:
            for message in map(json.loads, lines):
                if "id" in message:
                    if answer := self._waiting.get(message["id"]):
                        answer.put(message)
                elif "save" in message:
                    self.save(message["save"])
                elif "stop" in message:
                    self.is_stopped = True
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                    self._fail_requests()  # the cell may have a handler of its own for the signal
                    self._stopped_threads.add_all()
                else:
                    self.is_stopped = False
                    self.orders.put(message)

    def _write(self) -> None:
        with open(self._descriptor, "wb", closefd=False) as lines:
            while line := self._outbox.get():
                with self._writing:
                    lines.write(line)
                    lines.flush()


def _next_in(queue: "SimpleQueue[Any]") -> Any:
    """Wait in short spells, since a SIGINT that comes just before a wait begins does not end it."""
    while True:
        try:
            return queue.get(timeout=0.1)
        except Empty:
            continue


def _within_limit(text: str) -> str:
    if len(text) > MAX_VALUE_BYTES:
        raise ValueError(f"at most {MAX_VALUE_BYTES >> 20} MiB can go to the host in one call")
    return text


def _plain(value: Any, kind: str) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset | type({}.keys()) | type({}.values())):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if kind == "ToolCall" and hasattr(value, "isoformat"):  # a tool's validation makes a date of it again
        return value.isoformat()
    if kind == "ToolCall" and type(value).__name__ in ("Decimal", "UUID"):
        return str(value)
    whose = "a tool's" if kind == "ToolCall" else "a primitive's"
    raise TypeError(f"{whose} arguments travel as JSON, which cannot hold a {type(value).__name__}")


class Remote:
    """Calls into the host, as `runtime.<pack>.<name>(...)` or `tools.<name>(...)`."""

    def __init__(self, host: Host, *path: str) -> None:
        self._host, self._dotted = host, path

    def __getattr__(self, name: str) -> "Remote":
        if name.startswith("_"):
            raise AttributeError(name)
        return Remote(self._host, *self._dotted, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        kind = "ToolCall" if self._dotted[0] == "tools" else "PrimitiveCall"
        arguments = _within_limit(json.dumps([args, kwargs], default=lambda value: _plain(value, kind)))
        return self._host.ask({"type": kind, "name": ".".join(self._dotted[1:]), "arguments": arguments})

    def __repr__(self) -> str:
        hint = (
            "call one as tools.name(...)" if self._dotted[0] == "tools" else "see runtime.list_primitives()"
        )
        return f"<{'.'.join(self._dotted)}: {hint}>"
