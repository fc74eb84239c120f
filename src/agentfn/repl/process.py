"""One child process. Threads serve it, so it belongs to no event loop and outlasts any."""

import os
import selectors
import signal
import socket
import threading
import time
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Protocol

from agentfn.messages.jsontext import encode
from agentfn.repl.launching import Launcher
from agentfn.repl.protocol import MAX_MESSAGE_BYTES, Finished, Message, Traffic, decode_message

_READ_SIZE = 2**18
"""More than a pipe holds, so one read empties it."""
_FLOOD = "flooded the host with messages"


class Listener(Protocol):
    """Called on the process's reading thread."""

    def on_output(self, process: "Process", stream: str, data: bytes) -> None: ...
    def on_message(self, process: "Process", message: Message) -> None: ...
    def on_exit(self, process: "Process", how: str) -> None: ...


class Process:
    def __init__(self, listener: Listener, launcher: Launcher, key: Hashable) -> None:
        self._listener = listener
        self._traffic = Traffic()
        self._outbox: SimpleQueue[tuple[bytes, int | None] | None] = SimpleQueue()
        self._killed_for: str | None = None
        self._private_directory, self._transferring = launcher.private_directory, threading.Lock()
        self.is_killed = False
        self.is_sandboxed = launcher.private_directory is not None
        started: Future[None] = Future()
        # A sandbox dies with the thread that started it, so the long-lived reader thread starts it.
        self._reader = threading.Thread(
            target=self._serve, args=(launcher, key, started), name="agentfn repl reader", daemon=True
        )
        self._reader.start()
        started.result()

    def run(self, code: str, value: str | None) -> None:
        self._traffic.cell_sent()
        self._send({"code": code, "value": value}, None)

    def stop_cell(self) -> None:
        """Unlike SIGINT, this spares the cell's subprocesses, and no `except` clause catches it."""
        self._send({"stop": True}, None)

    @contextmanager
    def transfer(self, order: str, request: dict[str, Any]) -> Iterator[socket.socket]:
        """Have the worker save or load a state, over the socket that this gives."""
        with self._transferring, ExitStack() as ours:
            self.child.is_saving = order == "save"
            ours.callback(setattr, self.child, "is_saving", False)
            with ExitStack() as theirs:
                line, their_line = _connection(ours, theirs)
                with suppress(OSError):  # if it has died, the socket reads as closed
                    socket.send_fds(self._handover, [b"."], [their_line])
                    self._send({order: request | {"files": self._private_directory}}, None)
            yield line

    def answer(self, number: int, answer: dict[str, str]) -> None:
        self._send({"id": number, **answer}, number)

    def signal_group(self, number: signal.Signals) -> None:
        self.is_killed |= number == signal.SIGKILL
        if self.child.process.returncode is None:  # until it is reaped, no other group can have its id
            with suppress(OSError):
                os.killpg(self.child.process.pid, number)

    def wait(self) -> None:
        """Wait until a killed process has gone."""
        if threading.current_thread() is not self._reader:
            self._reader.join(5)

    def _send(self, message: dict[str, Any], answers: int | None) -> None:
        line = encode(message) + b"\n"
        if self._traffic.has_room_for(len(line)):
            self._outbox.put((line, answers))
        else:
            self._killed_for = _FLOOD
            self.signal_group(signal.SIGKILL)

    def _serve(self, launcher: Launcher, key: Hashable, started: Future[None]) -> None:
        with ExitStack() as ours:
            try:
                with ExitStack() as theirs:
                    self._control, their_control = _connection(ours, theirs)
                    self._lifeline, their_lifeline = _connection(ours, theirs)
                    self._handover, their_handover = _connection(ours, theirs)
                    self._handover.setblocking(False)  # a worker may never take what it is handed
                    self.child = launcher.start_worker((their_control, their_lifeline, their_handover), key)
            except BaseException as error:
                started.set_exception(error)
                return
            ours.callback(self.child.close)
            started.set_result(None)
            self._attend()

    def _attend(self) -> None:
        writer = threading.Thread(target=self._write, name="agentfn repl writer", daemon=True)
        how = "sent the host something that is not a message"
        try:
            writer.start()
            self.child.begin()
            with suppress(ValueError, OverflowError, RecursionError):
                how = self._read_until_exit()
        except OSError as error:
            how = f"was stopped, because the host cannot supervise it: {error}"
        finally:
            self.signal_group(signal.SIGKILL)
            self._listener.on_exit(self, self._killed_for or how)
            self._outbox.put(None)
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)
            writer.join()

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports the death
            while (item := self._outbox.get()) is not None:
                line, answers = item
                self._traffic.sending(len(line), answers)
                self._control.sendall(line)

    def _read_until_exit(self) -> str:
        pipes = {name: getattr(self.child.process, name).fileno() for name in ("stdout", "stderr")}
        control, lifeline = self._control.fileno(), self._lifeline.fileno()
        unfinished, intervals, checked = bytearray(), self.child.check_intervals, time.monotonic()
        with selectors.DefaultSelector() as selector:

            def read(descriptor: int) -> bytes:
                with suppress(ConnectionError):
                    if data := os.read(descriptor, _READ_SIZE):
                        return data
                selector.unregister(descriptor)
                return b""

            for descriptor in (*pipes.values(), control, lifeline):
                selector.register(descriptor, selectors.EVENT_READ)
            while True:
                interval = intervals and intervals[self._traffic.is_between_cells]
                ready = {key.fd for key, _ in selector.select(interval)}
                news = read(control) if control in ready else b""
                # Whatever was printed before those messages is in the pipes by now, and goes first.
                printed = {key.fd for key, _ in selector.select(0)}
                for name, pipe in pipes.items():
                    if pipe in printed:
                        self._listener.on_output(self, name, read(pipe))
                unfinished += news
                if b"\n" in news:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        if fault := self._receive(line):
                            return fault
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    return f"sent the host a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
                if lifeline in ready:
                    return (not self.is_killed and self.child.planted()) or _cause_of_death(read(lifeline))
                if interval and time.monotonic() - checked >= interval:
                    checked = time.monotonic()
                    if fault := self.child.excess() or self.child.outdated(before_cell=False):
                        return fault

    def _receive(self, line: bytearray) -> str | None:
        """Pass a message on, or give the reason why the child must end."""
        message = decode_message(line)
        if not self._traffic.is_in_order(message, len(line)):
            return _FLOOD
        # The cell that has gone past a limit is the one to fail, however quickly it ends.
        if isinstance(message, Finished) and (fault := self.child.excess() or self.child.planted()):
            return fault
        self._listener.on_message(self, message)
        return None


def _connection(ours: ExitStack, theirs: ExitStack) -> tuple[socket.socket, int]:
    """A socket pair: our socket and the child's descriptor. Each is closed by its own stack."""
    our_end, their_end = socket.socketpair()
    for end, stack in ((our_end, ours), (their_end, theirs)):
        stack.enter_context(end).setblocking(True)  # socket.setdefaulttimeout() changes this
    return our_end, their_end.fileno()


def _cause_of_death(status: bytes) -> str:
    if not status:
        return "ended unexpectedly"
    code = int(status)
    return f"exited with code {code}" if code >= 0 else f"died of signal {-code} ({signal.strsignal(-code)})"
