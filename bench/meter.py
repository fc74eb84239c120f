"""A relay in front of llama.cpp's server, which notes what that server says of each request's prompt."""

import json
import re
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from agentfn import LocalModel

_SAMPLING = {"temperature": 0, "max_tokens": 200}


class Prompt(NamedTuple):
    tokens: int
    cached: int


class Meter(LocalModel):
    origin: str
    """The relay's address."""

    def __init__(self) -> None:
        super().__init__()
        self.prompts: list[Prompt] = []

    def forget(self) -> None:
        """Empty `prompts` and, by having the server start again, its cache."""
        self.prompts.clear()
        self.close()

    def count(self, request: dict[str, Any]) -> int:
        """The tokens in a request's prompt, without the model's reading it."""
        prompt = json.loads(self.post("/apply-template", request)[1])["prompt"]
        return len(json.loads(self.post("/tokenize", {"content": prompt, "add_special": True})[1])["tokens"])

    def post(self, path: str, body: dict[str, Any]) -> tuple[str, bytes]:
        """The type and the bytes of the server's reply."""
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            self.base_url.removesuffix("/v1") + path, json.dumps(body).encode(), headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.headers["Content-Type"], response.read()


@contextmanager
def metering() -> Iterator[Meter]:
    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            media_type, reply = meter.post(self.path, request | _SAMPLING)
            timings = json.loads(re.findall(rb'"timings":(\{.*?\})', reply)[-1])
            meter.prompts.append(Prompt(timings["cache_n"] + timings["prompt_n"], timings["cache_n"]))
            self.send_response(200)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: Any) -> None:
            pass

    meter = Meter()  # the model is loaded at its first use
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        meter.origin = f"http://127.0.0.1:{relay.server_port}"
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield meter
        finally:
            relay.shutdown()
            meter.close()
