"""One child process. Threads serve it, so it belongs to no event loop and outlasts any."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Protocol

from agentfn.messages.jsontext import encode
from agentfn.repl.environment import child_environment
from agentfn.repl.protocol import MAX_MESSAGE_BYTES, Message, decode_message

_BOOTSTRAP = (  # it binds no name, since its namespace becomes that of the cells
    f"__import__('sys').path.append({os.path.dirname(__file__)!r});__import__('repl_worker.main').main.main()"
)
_READ_SIZE = 2**18
"""More than a pipe holds, so one read empties it."""


class Listener(Protocol):
    """Called on the process's reading thread."""

    def on_output(self, process: "Process", stream: str, data: bytes) -> None: ...
    def on_message(self, process: "Process", message: Message) -> None: ...
    def on_exit(self, process: "Process", how: str) -> None: ...


class Process:
    def __init__(self, listener: Listener, directory: str | None, env: Mapping[str, str]) -> None:
        self._listener = listener
        self._control, their_control = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        with their_control, their_lifeline:
            theirs = (their_control.fileno(), their_lifeline.fileno())
            for descriptor in theirs:  # socket.setdefaulttimeout() changes this
                os.set_blocking(descriptor, True)
            self._control.settimeout(None)
            try:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-c", _BOOTSTRAP, *map(str, theirs)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=theirs,
                    cwd=directory,
                    env=child_environment(env),
                    start_new_session=True,
                )
            except BaseException:
                self._control.close()
                self._lifeline.close()
                raise
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._reader = threading.Thread(target=self._serve, name="agentfn repl reader", daemon=True)
        self._reader.start()

    def send(self, message: dict[str, Any]) -> None:
        self._outbox.put(encode(message) + b"\n")

    def signal_group(self, number: signal.Signals) -> None:
        if self._child.returncode is None:  # until it is reaped, no other group can have its id
            with suppress(OSError):
                os.killpg(self._child.pid, number)

    def wait(self) -> None:
        """Wait until a killed process has gone."""
        if threading.current_thread() is not self._reader:
            self._reader.join(5)

    def _serve(self) -> None:
        writer = threading.Thread(target=self._write, name="agentfn repl writer", daemon=True)
        how = "sent the host something that is not a message"
        with self._control, self._lifeline, self._child:
            try:
                writer.start()
                with suppress(ValueError, RecursionError):
                    how = self._read_until_exit()
            finally:
                self.signal_group(signal.SIGKILL)
                self._listener.on_exit(self, how)
                self._outbox.put(None)
                with suppress(OSError):
                    self._control.shutdown(socket.SHUT_RDWR)
                writer.join()

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports the death
            while (line := self._outbox.get()) is not None:
                self._control.sendall(line)

    def _read_until_exit(self) -> str:
        pipes = {name: getattr(self._child, name).fileno() for name in ("stdout", "stderr")}
        control, lifeline = self._control.fileno(), self._lifeline.fileno()
        unfinished = bytearray()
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
                ready = {key.fd for key, _ in selector.select()}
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
                        self._listener.on_message(self, decode_message(line))
                if len(unfinished) > MAX_MESSAGE_BYTES:
                    return f"sent the host a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
                if lifeline in ready:
                    return _cause_of_death(read(lifeline))


def _cause_of_death(status: bytes) -> str:
    if not status:
        return "ended unexpectedly"
    code = int(status)
    return f"exited with code {code}" if code >= 0 else f"died of signal {-code} ({signal.strsignal(-code)})"
