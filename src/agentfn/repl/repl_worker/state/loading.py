"""Fills a new interpreter from a state. An entry that cannot be loaded costs only its own name."""

import io
import json
import linecache
import socket
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ..cells import CellRunner
from ..host import Host
from .pickling import Unpickler
from .pieces import BUFFER, END, FILE, records_in, report_of
from .private_files import restore_file
from .saving import SOURCES, SURROUNDINGS


def load(line: socket.socket, request: dict[str, Any], runner: CellRunner, host: Host) -> None:
    left_out: dict[str, str] = {}
    loaded: dict[str, Unpickler] = {}

    def load_variable(name: str, content: Iterator[tuple[bytes, bytearray]]) -> None:
        data, buffers = io.BytesIO(), []
        for kind, record in content:
            buffers.append(record) if kind == BUFFER else data.write(record)
        data.seek(0)
        with data:
            unpickler = Unpickler(data, buffers, {"globals": runner.namespace, "host": host}, loaded)
            value, loaded[name] = unpickler.load(), unpickler
        if name == SURROUNDINGS:
            runner.restore_surroundings(value)
        elif name == SOURCES:
            linecache.cache.update((filename, lines) for filename, lines in value.items() if lines)
        else:
            runner.namespace[name] = value

    with line.makefile("rb") as stream:
        for kind, about in (records := records_in(stream)):
            content = takewhile(lambda record: record[0] != END, records)
            file = json.loads(about) if kind == FILE else None
            name = file["path"] if file else about.decode()
            try:
                if file:
                    restore_file(file, (data for _, data in content), request["files"])
                else:
                    load_variable(name, content)
            except BaseException as error:
                left_out[name] = f"loading it raised {type(error).__name__}"
            for _ in content:
                pass
    loaded.clear()  # the unpicklers refer to each other, and would keep deleted variables alive
    line.sendall(report_of(left_out))
