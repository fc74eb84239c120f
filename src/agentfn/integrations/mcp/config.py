"""The JSON files in which editors and chat programs list their MCP servers."""

import asyncio
import io
import math
import os
import re
import shlex
import shutil
import warnings
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import msgspec
from dotenv.parser import parse_stream
from mcp.client.stdio import StdioServerParameters

from agentfn.errors import ConfigError
from agentfn.integrations.mcp.browser import OAuthEntry, browser_login
from agentfn.integrations.mcp.connection import Connection
from agentfn.integrations.mcp.login import Login
from agentfn.integrations.mcp.toolset import CALL_SECONDS, Catalog, Server
from agentfn.integrations.mcp.transports import checked_host, is_signed, open_http, open_sse, open_stdio
from agentfn.messages.file_contents import text_in
from agentfn.messages.jsontext import to_text
from agentfn.models.secrets import settings_files
from agentfn.models.settings import read_json_file
from agentfn.tools.tool import Tool

_Value = str | int | float | bool

_REFERENCE = re.compile(r"\$\{((?:\$\{[^{}]*\}|[^}])*)\}")
_FROM_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.DOTALL)
_FOR_A_SHELL = re.compile(r"[#@*].*|\w+(?:[-=+?%#/^,\[]|:[=+?\d]).*", re.DOTALL)

_WITHOUT_EFFECT = ("headersHelper", "auth")
"""Fields that other programs support and we do not. Each gets a warning."""


class _Entry(msgspec.Struct, rename="camel"):
    """One server in the file. Unknown fields are allowed, since other programs add their own."""

    type: str | None = None
    command: str | None = None
    args: list[_Value] = []
    env: dict[str, _Value | None] = {}
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = None
    http_url: str | None = None
    headers: dict[str, _Value | None] = {}
    oauth: dict[str, Any] | bool = True
    disabled: bool = False
    enabled: bool = True
    tools: Any = None
    """In Copilot's files, the names of the allowed tools. Other programs use the field for other data."""
    include_tools: list[str] | None = None
    exclude_tools: list[str] = []
    disabled_tools: list[str] = []
    auto_approve: list[str] | bool = []
    always_allow: list[str] | bool = []
    timeout: float = 0
    sandbox_enabled: bool = False

    @property
    def call_seconds(self) -> float:
        """Cline and Roo write seconds, up to an hour. Other programs write milliseconds."""
        if not 0 < self.timeout < math.inf:
            return CALL_SECONDS
        return self.timeout if self.timeout <= 3600 else self.timeout / 1000

    def needs_approval(self, approve_changes: bool, tool: str, only_reads: bool) -> bool:
        """An empty list is no choice, because editors add it to every entry."""
        lists = [names for names in (self.auto_approve, self.always_allow) if _is_names(names)]
        if any(lists):
            return not any(tool in names or "*" in names for names in lists)
        return approve_changes and not only_reads

    def allows(self, tool: str) -> bool:
        wanted = (names for names in (self.tools, self.include_tools) if _is_names(names))
        unwanted = (*self.exclude_tools, *self.disabled_tools)
        return tool not in unwanted and all(tool in names or "*" in names for names in wanted)


def _is_names(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


class _Variables:
    """Expands the `${...}` variables in the MCP file at `path`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder, home = Path(os.path.abspath(path)).parent, os.path.expanduser("~")
        if folder.name.startswith("."):  # such as .vscode or .cursor
            folder = folder.parent
        if folder == Path(home) or folder.name == "User":  # an editor's own settings serve every project
            folder = Path.cwd()
        self._predefined = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(folder)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": folder.name,
            "userHome": home,
        }

    def expand(self, text: str, may_be_script: bool = False) -> str:
        """Replace the variables in `text`. In a script, shell-only forms such as `${file%.txt}` are kept."""

        def value_of(reference: re.Match[str]) -> str:
            inside = reference[1]
            if inside in self._predefined:
                return os.environ.get(inside) or self._predefined[inside]
            if found := _FROM_ENVIRONMENT.fullmatch(inside):
                name, default = found.groups()
                if default is not None:
                    return os.environ.get(name) or self.expand(default)
                if name not in os.environ:
                    raise ConfigError(f"the environment variable {name} is not set")
                return os.environ[name]
            if may_be_script and _FOR_A_SHELL.fullmatch(inside):
                return reference[0]
            # Only text that looks like a name is shown, since other text may be part of a key.
            shown = inside if re.fullmatch(r"\w+[:.][\w.-]+", inside) else "..."
            raise ConfigError(
                f"${{{shown}}} is not supported. "
                "Put the value in an environment variable, and write ${env:NAME}."
            )

        return _REFERENCE.sub(value_of, text)


def _read_env_file(path: str) -> dict[str, str]:
    """Read a `.env` file. An error gives the line's number but not its text, which may hold a key."""
    try:
        text = text_in(Path(path).read_bytes())
        settings_files.add(Path(path).resolve())
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not text"
        raise ConfigError(f"the envFile {path} cannot be read: {reason}") from None
    values = {}
    for line in parse_stream(io.StringIO(text, newline=None)):  # dotenv_values would skip a faulty line
        if line.key is not None and line.value is not None:
            values[line.key] = line.value
        elif line.error or line.key is not None:
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise ConfigError(f"line {number} of the envFile {path} is not NAME=value")
    return values


def _expanded(values: dict[str, _Value | None], variables: _Variables) -> dict[str, str]:
    return {name: variables.expand(to_text(value)) for name, value in values.items() if value is not None}


def _process(entry: _Entry, command: str, variables: _Variables) -> StdioServerParameters:
    def path(text: str) -> str:
        return os.path.expanduser(variables.expand(text))

    is_command_line = not entry.args and not shutil.which(path(command)) and " " in command.strip()
    program, *args = shlex.split(command) if is_command_line else [command, *map(to_text, entry.args)]
    args = [variables.expand(arg, may_be_script=True) for arg in args]
    inherited = _read_env_file(path(entry.env_file)) if entry.env_file else {}
    env = _expanded(entry.env, variables)
    return StdioServerParameters(
        command=path(program),
        args=[os.path.expanduser(arg) if arg.startswith("~/") else arg for arg in args],
        env={name: value for name, value in inherited.items() if name not in entry.env} | env,
        cwd=entry.cwd and path(entry.cwd),
    )


def _oauth(entry: _Entry, variables: _Variables) -> OAuthEntry:
    given = entry.oauth if isinstance(entry.oauth, dict) else {}
    if "issuer" in given:  # otherwise the client is not used, and its variables need not be set
        given = {
            name: variables.expand(each) if isinstance(each, str) else each for name, each in given.items()
        }
    return msgspec.convert(given, OAuthEntry, strict=False)


def _connection(name: str, entry: _Entry, variables: _Variables, login: bool) -> Connection:
    if entry.command and entry.sandbox_enabled:
        raise ConfigError(
            "sandboxEnabled asks for a sandbox, which agentfn does not give to MCP servers. "
            "Remove the field to run the server with all of your rights, or disable the server."
        )
    if entry.command:
        return Connection(name, partial(open_stdio, _process(entry, entry.command, variables)))
    if not (url := entry.url or entry.server_url or entry.http_url):
        raise ConfigError("a server needs a command or a url")
    url = variables.expand(url)
    headers = _expanded(entry.headers, variables)
    checked_host(url, headers)
    may_log_in = login and entry.oauth is not False and not is_signed(url, headers)
    signed = Login(browser_login(url, _oauth(entry, variables)) if may_log_in else None)
    sse = partial(open_sse, url, headers)
    if (entry.type or "").lower() == "sse":
        return Connection(name, sse, login=signed)
    return Connection(name, partial(open_http, url, headers), fallback=sse, login=signed)


def _sections(data: Any) -> list[Any]:
    """The objects of the file that list servers. VS Code's settings.json has its own under `mcp`."""
    if not isinstance(data, dict):
        return []
    return [data[key] for key in ("mcpServers", "servers") if key in data] + _sections(data.get("mcp"))


def _read_config(path: str | os.PathLike[str], approve_changes: bool, login: bool) -> list[Server]:
    sections = [section for section in _sections(read_json_file(path)) if isinstance(section, dict)]
    if not sections:
        raise ConfigError(
            f'{path} must hold {{"mcpServers": {{name: server, ...}}}}, or the same with "servers"'
        )
    variables, servers = _Variables(path), []
    for name, given in (item for section in sections for item in section.items()):
        try:
            fields = {key: value for key, value in msgspec.convert(given, dict).items() if value is not None}
            entry = msgspec.convert(fields, _Entry, strict=False)
            if entry.disabled or not entry.enabled:
                continue
            connection = _connection(name, entry, variables, login)
            needs_approval = partial(entry.needs_approval, approve_changes)
            servers.append(Server(connection, "", needs_approval, entry.call_seconds, entry.allows))
        except ValueError as error:
            raise ConfigError(f"{path}: {name}: {error}") from None
        for field in filter(fields.get, _WITHOUT_EFFECT):
            warnings.warn(f"{path}: {name}: {field} is not supported, and has no effect.", stacklevel=4)
        if isinstance(oauth := entry.oauth, dict) and not login:
            warnings.warn(f"{path}: {name}: oauth has no effect without login=True.", stacklevel=4)
        elif isinstance(oauth, dict) and "clientId" in oauth and "issuer" not in oauth:
            warnings.warn(f"{path}: {name}: oauth's clientId has no effect without its issuer.", stacklevel=4)
    return servers


@asynccontextmanager
async def toolsets_from_config(
    path: str | os.PathLike[str],
    taken: Iterable[str] = (),
    *,
    approve_changes: bool = False,
    login: bool = False,
) -> AsyncIterator[list[Tool]]:
    """Start every server of an MCP file, such as `.mcp.json`, and give all their tools for a `toolkit`.

    Write `async with toolsets_from_config(".mcp.json") as tools:`. The servers stop when the block ends.

    Args:
        taken: Names of your other tools. One of these, or one that two servers share, gets its server's name
            in front.
        approve_changes: A tool needs approval unless its server marks it as read-only.
        login: A server that asks for a login gets it through this computer's browser, and tokens are kept.
    """
    servers = _read_config(path, approve_changes, login)
    async with AsyncExitStack() as stack:
        starts = (stack.enter_async_context(server.connection) for server in servers)
        for started in await asyncio.gather(*starts, return_exceptions=True):
            if isinstance(started, BaseException):
                raise started
        yield Catalog(servers, taken).offer()
