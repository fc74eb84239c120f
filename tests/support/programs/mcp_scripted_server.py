"""An MCP server without the SDK, so that it can send what the SDK would refuse to.

For each request it reads the file `script` in the folder that is its argument, and adds a line to `log`.
It speaks over stdio or, with the second argument `http`, prints a URL that has both HTTP transports.

Script:
    tools, instructions: What it says of itself.
    pages: In place of `tools`, the result for each cursor. The first is under "None".
    refusal: The status, the body and the headers with which it answers each tool call over HTTP.
    results: By a tool's name, its result. Any other tool tells how it was called.
    on_start, on_list, on_call: "exit", "hang" or "fail".
    on_leave: "hang".
    session, lost: The only valid session, and the status and the words for any other.
"""

import json
import os
import queue
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
EVENTS = {}


def script():
    return json.loads((FOLDER / "script").read_text())


def answer(request):
    now, method, params = script(), request.get("method"), request.get("params", {})
    with open(FOLDER / "log", "a") as log:
        log.write(f"{method}\n")
    fault = now.get({"initialize": "on_start", "tools/list": "on_list", "tools/call": "on_call"}.get(method))
    if fault == "exit":
        sys.exit(f"cannot start with {sys.argv[2:]}")
    if fault == "hang" or "id" not in request:
        return None
    page = now.get("pages", {"None": {"tools": now["tools"]}}).get(str(params.get("cursor")))
    if page is None:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32602, "message": "no such page"}}
    if fault == "fail" or method not in ("initialize", "tools/list", "tools/call"):
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "not now"}}
    if method == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        result |= {
            "serverInfo": {"name": "scripted", "version": "1"},
            "instructions": now.get("instructions"),
        }
    elif method == "tools/list":
        result = page
    else:
        told = {"arguments": params.get("arguments"), "argv": sys.argv[2:], "pid": os.getpid()}
        told |= {"env": {k: v for k, v in os.environ.items() if k.startswith("T_")}, "cwd": os.getcwd()}
        echo = {"content": [{"type": "text", "text": json.dumps(told)}]}
        result = now.get("results", {}).get(params["name"], echo)
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body="", kind="application/json", headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.send_header("Content-Type", kind)
        self.send_header("Mcp-Session-Id", script().get("session", "1"))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if self.path != "/sse":
            return self.reply(405)
        session = script().get("session", "1")
        events = EVENTS[session] = queue.Queue()
        self.reply(200, f"event: endpoint\ndata: /messages/{session}\n\n", "text/event-stream")
        while True:
            self.wfile.write(f"event: message\ndata: {json.dumps(events.get())}\n\n".encode())

    def do_POST(self):
        request, now = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), script()
        session = self.headers.get("Mcp-Session-Id") or self.path.partition("/messages/")[2]
        if self.path == "/sse":
            self.reply(405)
        elif session not in ("", now.get("session", "1")):
            self.reply(*now.get("lost", [404]))
        elif "refusal" in now and request.get("method") == "tools/call":
            answer(request)
            self.reply(*now["refusal"][:2], headers=now["refusal"][2])
        elif (response := answer(request)) and "/messages/" not in self.path:
            self.reply(200, json.dumps(response))
        else:
            if response:
                EVENTS[session].put(response)
            self.reply(202)

    def do_DELETE(self):
        if script().get("on_leave") == "hang":
            queue.Queue().get()
        self.reply(200 if self.headers["Mcp-Session-Id"] == script().get("session", "1") else 404)

    def log_message(self, *_):
        pass


if sys.argv[2:] == ["http"]:
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
for line in sys.stdin:
    if response := answer(json.loads(line)):
        print(json.dumps(response), flush=True)
