"""MCP servers' tools as an agent's: `MCPToolset`, the `Catalog` that names them, and their results."""

import asyncio
import base64
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypedDict, Unpack

from mcp.client.stdio import StdioServerParameters

from agentfn.errors import ConfigError, ToolError
from agentfn.integrations.mcp.connection import Connection
from agentfn.integrations.mcp.transports import Transport, checked_host, open_http, open_stdio
from agentfn.messages.content import IMAGE_TYPES, Attachment, ImgUrl
from agentfn.messages.documents import Audio, Document, data_url
from agentfn.messages.file_contents import text_in
from agentfn.messages.history import legal_tool_name
from agentfn.messages.jsontext import decode, to_text
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.parameters import EMITTER_PARAM
from agentfn.tools.schemas.foreign import as_meant
from agentfn.tools.tool import ApprovalRule, Tool
from agentfn.tools.toolkit import LiveTool, Offer

CALL_SECONDS = 600.0

_TEXT_TYPE = re.compile(r"text/.*|application/(.*[+-])?(json|xml|yaml)")


class _Options(TypedDict, total=False):
    prefix: str
    requires_approval: ApprovalRule
    timeout: float | None
    connect_timeout: float | None


class MCPToolset:
    """A connection to one MCP server. Make it with `stdio` or `http`, and use it in `async with`.

    Args:
        prefix: Put before the name of each tool.
        requires_approval: As for `Tool`; it holds for each of the server's tools.
        timeout: Seconds for one call.
        connect_timeout: Seconds for the server to start and list its tools.
    """

    def __init__(
        self,
        name: str,
        transport: Transport,
        *,
        prefix: str = "",
        requires_approval: ApprovalRule = False,
        timeout: float | None = CALL_SECONDS,
        connect_timeout: float | None = 60.0,
    ) -> None:
        self._connection = Connection(name, transport, connect_timeout=connect_timeout)
        self._catalog = Catalog([Server(self._connection, prefix, lambda *_: requires_approval, timeout)])

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """A server that runs as a child process. It gets `env` and a few basic variables such as PATH."""
        parameters = StdioServerParameters(
            command=os.fspath(command),
            args=[os.fspath(arg) for arg in args],
            env={name: str(value) for name, value in (env or {}).items()},
            cwd=None if cwd is None else os.fspath(cwd),
        )
        return cls(os.path.basename(command), partial(open_stdio, parameters), **options)

    @classmethod
    def http(cls, url: str, headers: Mapping[str, str] | None = None, **options: Unpack[_Options]) -> Self:
        """A server that speaks Streamable HTTP."""
        return cls(checked_host(url, headers), partial(open_http, url, headers), **options)

    @property
    def toolset(self) -> list[Tool]:
        """The server's tools. An agent that gets this list, or a sum with it, also gets those added later."""
        if not self._connection.is_open:
            raise ConfigError(f"{self!r} is not open: read its toolset inside `async with`")
        return self._catalog.offer()

    async def __aenter__(self) -> Self:
        if self._connection.is_open:
            raise ConfigError(f"{self!r} is already open")
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.__aexit__()

    def __repr__(self) -> str:
        return f"MCPToolset({self._connection.name!r})"


@dataclass(frozen=True, eq=False)
class Server:
    """A server's connection, and the user's settings for its tools."""

    connection: Connection
    prefix: str
    approval_for: Callable[[str, bool], ApprovalRule]
    """A tool's rule, by its name and whether its server marks it as read-only."""
    timeout: float | None
    allows: Callable[[str], bool] = lambda name: True


class Catalog:
    """The tools of several servers. A name that is shared, or in `taken`, is prefixed with its server's."""

    def __init__(self, servers: list[Server], taken: Iterable[str] = ()) -> None:
        self._servers = servers
        self._taken = list(taken)
        self._names: dict[tuple[Server, str], str] = {}
        """A tool keeps the name that it was first given, because conversations hold calls to it."""

    def offer(self) -> Offer:
        listings = [server.connection.listing for server in self._servers]

        async def newer() -> Offer | None:
            await asyncio.gather(*(server.connection.refresh() for server in self._servers))
            latest = [server.connection.listing for server in self._servers]
            return None if latest == listings else self.offer()

        entries = {(each, name): entry for each in self._servers for name, entry in _by_name(each).items()}
        self._give_names([key for key in entries if key not in self._names])
        return Offer([_tool(key[0], entry, self._names[key]) for key, entry in entries.items()], newer)

    def _give_names(self, new: list[tuple[Server, str]]) -> None:
        uses = Counter([*self._taken, *self._names.values(), *(server.prefix + name for server, name in new)])
        for server, listed in new:
            name = wanted = server.prefix + listed
            while uses[name] > (name == wanted):
                name = f"{server.connection.name}_{name}"
            uses[name] += name != wanted
            self._names[server, listed] = name


def _by_name(server: Server) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    lists = f"the MCP server {server.connection.name} lists"
    for entry in server.connection.listing.tools:
        name = entry.get("name") if isinstance(entry, dict) else None
        if not (name and isinstance(name, str)):
            warnings.warn(f"{lists} a tool without a name. The tool is left out.", stacklevel=1)
        elif not server.allows(name):
            continue
        elif isinstance(how := entry.get("execution"), dict) and how.get("taskSupport") == "required":
            warnings.warn(f"{lists} {name}, which runs only as a task. The tool is left out.", stacklevel=1)
        else:
            if entries.get(name, entry) != entry:
                warnings.warn(f"{lists} two tools named {name}. The first is left out.", stacklevel=1)
            entries[name] = entry
    return entries


def _tool(server: Server, entry: dict[str, Any], name: str) -> LiveTool:
    async def call(**arguments: Any) -> Any:
        return _for_the_model(await server.connection.call(entry["name"], arguments, None))

    async def call_with_progress(event_emitter: ToolEventEmitter | None = None, **arguments: Any) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            data = {"progress": progress, "total": total, "message": message}
            await (event_emitter or ToolEventEmitter()).emit("mcp_progress", data)

        result = await server.connection.call(entry["name"], arguments, report)
        call_context = call_context_of(event_emitter)
        is_for_code = call_context.is_inner and call_context.tool_name == tool.name
        return _for_code(result) if is_for_code else _for_the_model(result)

    schema = entry.get("inputSchema") or entry.get("input_schema") or {}
    if isinstance(schema, str):
        with suppress(ValueError):
            schema = decode(schema)
    only_reads = isinstance(hints := entry.get("annotations"), dict) and hints.get("readOnlyHint") is True
    tool = LiveTool(
        legal_tool_name(name),
        to_text(entry.get("description") or entry.get("title") or ""),
        # If the tool has its own `event_emitter` argument, skip progress: the loop would overwrite it.
        call if f'"{EMITTER_PARAM}"' in to_text(schema) else call_with_progress,
        timeout=server.timeout,
        requires_approval=server.approval_for(entry["name"], only_reads),
        parameters=as_meant(schema),
    )
    tool.shared_guidance = server.connection.listing.instructions
    return tool


def _for_the_model(result: dict[str, Any]) -> str | tuple[str, list[Attachment]]:
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    parts = [_part(block) for block in blocks]
    texts = [part for part in parts if isinstance(part, str)]
    files = [part for part in parts if not isinstance(part, str)]
    if (data := result.get("structuredContent")) is not None and not _is_in(blocks, data):
        texts.append(_without_files(to_text(data), blocks))
    if result.get("isError"):
        texts += ["[Left out: a file, because an error is only text]"] * len(files)
        raise ToolError("\n".join(texts) or "the tool failed, and gave no reason.")
    text = "\n".join(texts)
    return (text, files) if files else text


def _for_code(result: dict[str, Any]) -> Any:
    """The result for a cell: the structured content or, if there is none, the text, parsed if it is JSON."""
    told = _for_the_model(result)
    if not isinstance(told, str):
        return told
    if (data := result.get("structuredContent")) is not None:
        return data["result"] if isinstance(data, dict) and list(data) == ["result"] else data
    with suppress(ValueError):
        if told.lstrip().startswith(("{", "[")):
            return decode(told)
    return told


def _part(block: Any) -> str | Attachment:
    match block:
        case str(text) | {"text": str(text)}:
            return text
        case {"resource": dict(resource)}:
            return _part(resource)
        case {"data": str(data)} | {"blob": str(data)}:
            media_type = str(block.get("mimeType") or "binary").partition(";")[0].strip().lower()
            try:
                return _decoded(media_type.replace("image/jpg", "image/jpeg"), data)
            except ValueError as error:
                return f"[Left out: {media_type} content that cannot be passed on: {error}]"
        case {"type": "resource_link", "uri": uri}:
            return f"[Resource {block.get('name', '')}: {uri}] {block.get('description') or ''}".strip()
    return to_text(block)  # a part of a kind that we do not know may still make sense to the model


def _decoded(media_type: str, data: str) -> str | Attachment:
    """Decode base64 content into text or an attachment. Raises ValueError if it is unusable."""
    kind = Audio if media_type.startswith("audio/") else Document if media_type == "application/pdf" else None
    if not (kind or _TEXT_TYPE.fullmatch(media_type) or media_type in IMAGE_TYPES):
        return f"[Left out: {media_type} content, which the model cannot read]"
    # Some servers send a whole data URL, wrap the lines or leave out the padding.
    content = base64.b64decode(data.rpartition(",")[2] + "==")
    if kind:
        return kind(content)
    if media_type not in IMAGE_TYPES:
        return text_in(content)
    if not content:
        raise ValueError("it is empty")
    return ImgUrl(data_url(media_type, content))


def _without_files(text: str, blocks: list[Any]) -> str:
    """Remove base64 that repeats a content block's file, since it would only fill the context window."""
    for block in blocks:
        match block:
            case {"data": str(data)} | {"resource": {"blob": str(data)}} if len(data) > 64:
                text = text.replace(data, "[the same file as in the content]")
    return text


def _is_in(blocks: list[Any], data: Any) -> bool:
    """Whether the content already says the structured data, as a whole or with a block for each item."""
    if any(_says(block, data) for block in blocks):
        return True
    if isinstance(data, dict) and list(data) in (["result"], ["content"]):  # how SDKs wrap other values
        return _is_in(blocks, *data.values())
    return isinstance(data, list) and 0 < len(data) == len(blocks) and all(map(_says, blocks, data))


def _says(block: Any, value: Any) -> bool:
    match block:
        case dict() if isinstance(value, dict) and _without_nulls(value) == _without_nulls(block):
            return True
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            try:
                return bool(text == value or decode(text) == value)
            except ValueError:
                return False
    return False


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
