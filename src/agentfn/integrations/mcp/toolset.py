"""MCP servers' tools as an agent's: `MCPToolset`, and the `Catalog` that names them."""

import asyncio
import os
import warnings
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypedDict, Unpack

import httpx2
from mcp.client.stdio import StdioServerParameters

from agentfn.errors import ConfigError
from agentfn.integrations.mcp.calling import Calling
from agentfn.integrations.mcp.connection import Connection
from agentfn.integrations.mcp.login import Login
from agentfn.integrations.mcp.open_calls import Caller
from agentfn.integrations.mcp.results import for_code, for_the_model
from agentfn.integrations.mcp.rounds import Given
from agentfn.integrations.mcp.session import Listing
from agentfn.integrations.mcp.transports import checked_host, is_signed, open_http, open_stdio
from agentfn.integrations.mcp.users import TokenFunction, UsersConnections
from agentfn.messages.history import legal_tool_name
from agentfn.messages.jsontext import decode, to_text
from agentfn.tools.call_context import CallContext, running_call
from agentfn.tools.context import Context, ToolEventEmitter, call_context_of, context_at
from agentfn.tools.parameters import EMITTER_PARAM
from agentfn.tools.schemas.foreign import as_meant
from agentfn.tools.tool import ApprovalRule, Tool
from agentfn.tools.toolkit import LiveTool, Offer, UsersTools

CALL_SECONDS = 600.0


class _Options(TypedDict, total=False):
    prefix: str
    """Text to put before the name of each tool."""
    only: Iterable[str] | None
    """The server's names of the only tools to offer. By default all are offered."""
    requires_approval: ApprovalRule
    """A call runs only once approved. It is True, or a predicate on the dict of arguments."""
    timeout: float | None
    """The seconds that one call may take, 600 by default."""
    connect_timeout: float | None
    """The seconds for the server to start and list its tools, 60 by default."""


class MCPToolset:
    """Gives an agent an MCP server's tools. Make it with `stdio` or `http`, and open it with `async with`.

    ```python
    async with MCPToolset.stdio(sys.executable, "inventory.py") as server:
        clerk = agent.using(toolkit=server.toolset)
        result = await clerk.run("How many bolts are left?")
    ```

    It needs the `mcp` extra. Both `stdio` and `http` take these options.

    Args:
        prefix: Text to put before the name of each tool.
        only: The server's names of the only tools to offer.
        requires_approval: A call runs only once approved. It is True, or a predicate on a dict of arguments.
        timeout: The seconds that one call may take, 600 by default.
        connect_timeout: The seconds for the server to start and list its tools, 60 by default.
    """

    def __init__(
        self,
        connection: Connection | UsersConnections,
        *,
        prefix: str = "",
        only: Iterable[str] | None = None,
        requires_approval: ApprovalRule = False,
        timeout: float | None = CALL_SECONDS,
        connect_timeout: float | None = 60.0,
    ) -> None:
        if isinstance(only, str):
            raise TypeError("only must be a list of names, not str")
        self._connection, self._only = connection, None if only is None else {*only}
        connection.connect_timeout = connect_timeout
        server = Server(
            connection,
            prefix,
            lambda *_: requires_approval,
            timeout,
            lambda name: self._only is None or name in self._only,
        )
        self._catalog = Catalog([server])

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """Use the MCP server that `command` starts with `args`. It runs for as long as `async with` lasts.

        It gets `env` and only a few of your environment variables, such as PATH. The options are `prefix`,
        `only`, `requires_approval`, `timeout` and `connect_timeout`, as `MCPToolset` describes them.
        """
        parameters = StdioServerParameters(
            command=os.fspath(command),
            args=[os.fspath(arg) for arg in args],
            env={name: str(value) for name, value in (env or {}).items()},
            cwd=None if cwd is None else os.fspath(cwd),
        )
        return cls(Connection(os.path.basename(command), partial(open_stdio, parameters)), **options)

    @classmethod
    def http(
        cls,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        auth: httpx2.Auth | TokenFunction | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        """Use the MCP server at `url`, over Streamable HTTP. `async with` connects to it.

        The options are `prefix`, `only`, `requires_approval`, `timeout` and `connect_timeout`, as
        `MCPToolset` describes them.

        Args:
            headers: Headers for each request, such as `Authorization`.
            auth: One of the MCP SDK's logins, which is an `httpx2.Auth`, for all turns. Or a function of the
                `Context` that gives its user's token, so that each user has their own session.
        """
        name, transport = checked_host(url, headers), partial(open_http, url, headers)
        if auth is not None and is_signed(url, headers):
            raise ConfigError("give auth, or else a login in the url or the Authorization header, not both")
        if isinstance(auth, httpx2.Auth | None):
            return cls(Connection(name, transport, login=Login(auth)), **options)
        if not callable(auth):
            raise TypeError(
                f"auth must be an httpx2.Auth or a function of the Context, not {type(auth).__name__}"
            )
        return cls(UsersConnections(name, transport, auth), **options)

    @property
    def toolset(self) -> list[Tool]:
        """The server's tools, for an agent's `toolkit`. Outside `async with`, it raises `ConfigError`.

        An agent that gets this list, or a sum with it, also gets the tools that the server adds later.
        """
        if not self._connection.is_open:
            raise ConfigError(f"{self!r} is not open: read its toolset inside `async with`")
        offer = self._catalog.offer()
        if isinstance(self._connection, UsersConnections):
            offer.append(UsersTools(offer))
        return offer

    async def __aenter__(self) -> Self:
        if self._connection.is_open:
            raise ConfigError(f"{self!r} is already open")
        await self._connection.__aenter__()
        listed = [each.get("name") for each in self._connection.listing.tools if isinstance(each, dict)]
        if listed and (unknown := [name for name in self._only or () if name not in listed]):
            warnings.warn(f"only names {min(unknown)}, which {self!r} does not list.", stacklevel=2)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.__aexit__()

    def __repr__(self) -> str:
        return f"MCPToolset({self._connection.name!r})"


@dataclass(frozen=True, eq=False)
class Server:
    """A server's connection, and the user's settings for its tools."""

    connection: Connection | UsersConnections
    prefix: str
    approval_for: Callable[[str, bool], ApprovalRule]
    """A tool's rule, by its name and whether its server marks it as read-only."""
    timeout: float | None
    allows: Callable[[str], bool] = lambda name: True
    spare_answers: dict[Hashable, Given] = field(default_factory=dict, repr=False)


class Catalog:
    """The tools of several servers. A name that is shared, or in `taken`, is prefixed with its server's."""

    def __init__(self, servers: list[Server], taken: Iterable[str] = ()) -> None:
        self._servers = servers
        self._taken = list(taken)
        self._names: dict[tuple[Server, str], str] = {}
        """A tool keeps the name that it was first given, because conversations hold calls to it."""
        self._recent: deque[tuple[list[Listing], Offer]] = deque(maxlen=8)
        """The offers of the latest turns, since most users have the same tools."""

    def offer(self, for_turn: list[Listing] | None = None) -> Offer:
        listings = for_turn or [server.connection.listing for server in self._servers]

        async def newer(context: Context) -> Offer | None:
            latest = await asyncio.gather(*(each.connection.listing_for(context) for each in self._servers))
            if latest == listings:
                return None
            if (known := next((each for its, each in self._recent if its == latest), None)) is None:
                self._recent.append((latest, known := self.offer(latest)))
            return known

        of = dict(zip(self._servers, listings, strict=True))
        entries = {(each, name): entry for each in of for name, entry in _by_name(each, of[each]).items()}
        self._give_names([key for key in entries if key not in self._names])
        tools = [
            _tool(server, entry, self._names[server, name], of[server].instructions)
            for (server, name), entry in entries.items()
        ]
        return Offer(tools, newer)

    def _give_names(self, new: list[tuple[Server, str]]) -> None:
        uses = Counter([*self._taken, *self._names.values(), *(server.prefix + name for server, name in new)])
        for server, listed in new:
            name = wanted = server.prefix + listed
            while uses[name] > (name == wanted):
                name = f"{server.connection.name}_{name}"
            uses[name] += name != wanted
            self._names[server, listed] = name


def _by_name(server: Server, listing: Listing) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    lists = f"the MCP server {server.connection.name} lists"
    for entry in listing.tools:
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


def _tool(server: Server, entry: dict[str, Any], name: str, instructions: str) -> LiveTool:
    async def call_in(call_context: CallContext, arguments: dict[str, Any]) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            await call_context.emit(
                "mcp_progress", {"progress": progress, "total": total, "message": message}
            )

        # The call's own context picks the connection, so a tool that one user's turn has listed cannot
        # carry that user's token into another's.
        connection, auth = await server.connection.connection_for(context_at(call_context))
        caller = Caller(call_context.user_id or call_context.memory_key, auth, report)
        is_own = call_context.function in (call, call_with_emitter)
        calling = Calling(
            connection, caller, call_context, entry["name"], arguments, server.spare_answers, is_own
        )
        result, notes = await calling.result()
        is_for_code = call_context.is_inner and call_context.tool_name == tool.name
        return for_code(result) if is_for_code and not notes else for_the_model(result, notes)

    async def call(**arguments: Any) -> Any:
        return await call_in(running_call.get() or CallContext(), arguments)

    async def call_with_emitter(event_emitter: ToolEventEmitter | None = None, **arguments: Any) -> Any:
        return await (
            call_in(call_context_of(event_emitter), arguments) if event_emitter else call(**arguments)
        )

    schema = entry.get("inputSchema") or entry.get("input_schema") or {}
    if isinstance(schema, str):
        with suppress(ValueError):
            schema = decode(schema)
    only_reads = isinstance(hints := entry.get("annotations"), dict) and hints.get("readOnlyHint") is True
    tool = LiveTool(
        legal_tool_name(name),
        to_text(entry.get("description") or entry.get("title") or ""),
        # If the tool has its own `event_emitter` argument, the loop must not overwrite it.
        call if f'"{EMITTER_PARAM}"' in to_text(schema) else call_with_emitter,
        timeout=server.timeout,
        requires_approval=server.approval_for(entry["name"], only_reads),
        parameters=as_meant(schema),
    )
    tool.shared_guidance = instructions
    return tool
