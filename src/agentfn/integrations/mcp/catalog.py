"""Turns the tool lists of MCP servers into agent tools with distinct names."""

import asyncio
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentfn.integrations.mcp.connection import Connection
from agentfn.integrations.mcp.tool_output import for_code, for_the_model
from agentfn.messages.history import legal_tool_name
from agentfn.messages.jsontext import decode, to_text
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.parameters import EMITTER_PARAM
from agentfn.tools.schemas.foreign import as_meant
from agentfn.tools.tool import ApprovalRule
from agentfn.tools.toolkit import LiveTool, Offer

CALL_SECONDS = 600.0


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
        return for_the_model(await server.connection.call(entry["name"], arguments, None))

    async def call_with_progress(event_emitter: ToolEventEmitter | None = None, **arguments: Any) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            data = {"progress": progress, "total": total, "message": message}
            await (event_emitter or ToolEventEmitter()).emit("mcp_progress", data)

        result = await server.connection.call(entry["name"], arguments, report)
        call_context = call_context_of(event_emitter)
        is_for_code = call_context.is_inner and call_context.tool_name == tool.name
        return for_code(result) if is_for_code else for_the_model(result)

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
