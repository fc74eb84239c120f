"""An MCP server built with the SDK. Its argument is stdio, or http, sessions or sse, which print their URL.

`sessions` is Streamable HTTP in the protocol before 2026. A second argument is the port.
"""

import asyncio
import base64
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import mcp_types as types
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import Response

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


PAGE = 3


class PagedServer(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        if os.environ.get("ENDLESS"):
            return types.ListToolsResult(tools=[], next_cursor="more")
        start = int((params and params.cursor) or 0)
        cursor = str(start + PAGE) if start + PAGE < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + PAGE], next_cursor=cursor)


server = PagedServer("test", instructions="Add with care.", log_level="ERROR")


@server.tool()
def add(a: Annotated[int, Field(json_schema_extra={"x-mcp-header": "First"})], b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="files.read")
def dotted() -> str:
    return "dotted"


@server.tool(name="files_read")
def underscored() -> str:
    return "underscored"


@server.tool(name="x" * 100)
def long() -> str:
    return "long"


@server.tool(structured_output=False)
def picture(padding: int = 0):
    return ["a pixel", Image(data=PNG + bytes(padding), format="png")]


@server.tool()
def mixed() -> types.CallToolResult:
    note = types.TextResourceContents(uri="note://1", text="笔记")
    return types.CallToolResult(
        content=[
            types.EmbeddedResource(resource=note),
            types.ResourceLink(name="report", uri="note://2"),
            types.AudioContent(data="AAAA", mime_type="audio/wav"),
            types.ImageContent(data="AAAA", mime_type="image/svg+xml"),
        ]
    )


@server.tool()
def structured() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"n": 1})


@server.tool()
def fail() -> str:
    raise ToolError("no such city")


@server.tool()
async def count(ctx: Context) -> str:
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3, f"step {step}")
    return "counted"


@server.tool()
async def hang(marker: str, ctx: Context) -> str:
    try:
        await ctx.report_progress(0)
        await asyncio.Future()
    finally:
        Path(marker).touch()


@server.tool()
def die(log: str = "") -> str:
    if log:
        with open(log, "a") as file:
            file.write("called\n")
    os._exit(1)


@server.tool()
def variable(name: str) -> str:
    return str(os.getpid()) if name == "pid" else os.environ.get(name, "unset")


def serve(app, path):
    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer token") in scope["headers"]
        is_too_new = sys.argv[1] == "sessions" and (b"mcp-method", b"server/discover") in scope.get(
            "headers", ()
        )
        refusal = Response(status_code=400 if allowed else 401)
        await (app if allowed and not is_too_new else refusal)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", int(sys.argv[2]) if sys.argv[2:] else 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if sys.argv[1] == "stdio":
    server.run()
elif sys.argv[1] == "sse":
    serve(server.sse_app(), "/sse")
else:
    serve(server.streamable_http_app(), "/mcp")
