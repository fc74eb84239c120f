"""A TCP proxy on loopback that can go silent, while its connections stay open."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._silent = [], set()
        self.silences_new_ones = False
        self.last_words = None
        """A connection goes silent once a client has sent these bytes on it. That works once."""
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self, new_ones_too):
        self.silences_new_ones = new_ones_too
        self._silent.update(self._sockets)

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))
                self._sockets += pair
                self._silent.update(pair if self.silences_new_ones else ())
                for ends in (pair, pair[::-1]):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while (data := source.recv(16384)) or source not in self._silent:
                if not data:
                    target.shutdown(socket.SHUT_RDWR)
                    return
                is_heard = source not in self._silent
                if self.last_words and self.last_words in data:
                    self.last_words = None
                    self._silent.update((source, target))
                if is_heard:
                    target.sendall(data)
