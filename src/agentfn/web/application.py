"""The ASGI application: its routes, and what every request must pass."""

import asyncio
import contextvars
import ipaddress
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agentfn.agents.chat import ChatAgent, spec_of
from agentfn.agents.function import FunctionAgent
from agentfn.errors import ConfigError, KeyBusyError, OverLimit, StoreError, check_count
from agentfn.memory.reference import SelfReference
from agentfn.messages.news import news_message
from agentfn.runs.background import BackgroundAgent
from agentfn.runs.clients.client import RunClient
from agentfn.runs.clients.couriers import Courier
from agentfn.runs.served import roles_needed
from agentfn.runs.stored.stored_call import Setup
from agentfn.storage.databases.database import completed
from agentfn.storage.runs.state import UnknownRun
from agentfn.storage.threads import Thread, ThreadChanged
from agentfn.storage.users import news
from agentfn.user_code import call_user_function
from agentfn.user_ids import checked_user
from agentfn.web import account, approvals, routes, search, titles
from agentfn.web.bodies import Bodies
from agentfn.web.errors import Refused, not_found
from agentfn.web.http import HEADERS, Visit, json_response, log
from agentfn.web.protocols import ag_ui, ai_sdk
from agentfn.web.service import Service, is_id
from agentfn.web.submitting.starting import start_from_news

Handler = Callable[[Visit], Awaitable[Response | None]]
"""None stands for a 204."""

_ROUTES: list[tuple[str, str, Handler]] = [
    ("POST", "ag-ui", ag_ui.run_agent),
    ("POST", "ai-sdk", ai_sdk.chat),
    ("GET", "ai-sdk/{thread}/stream", ai_sdk.resume),
    ("GET", "threads", routes.list_threads),
    ("GET", "threads/{thread}", routes.read_thread),
    ("DELETE", "threads/{thread}", routes.delete_thread),
    ("POST", "threads/{thread}/abort", routes.abort_thread),
    ("POST", "threads/{thread}/title", titles.rename_thread),
    ("GET", "search", search.search_threads),
    ("POST", "runs", routes.start_run),
    ("GET", "runs/{run}", routes.read_run),
    ("GET", "runs/{run}/events", routes.run_events),
    ("POST", "runs/{run}/send", routes.send),
    ("POST", "runs/{run}/answer", routes.answer),
    ("POST", "runs/{run}/abort", routes.abort_run),
    ("GET", "approvals", approvals.list_approvals),
    ("POST", "approvals/{call}", approvals.decide),
]
# These exist only with `page=True`. An event and an experience show the prompt, and spending shows costs.
_PAGE_ROUTES: list[tuple[str, str, Handler]] = [
    ("GET", "runs/{run}/events/{number}", routes.read_event),
    ("GET", "experiences", account.list_experiences),
    ("DELETE", "experiences/{experience}", account.forget_experience),
    ("GET", "spending", account.read_spending),
    ("GET", "approvals/count", approvals.count_approvals),
    ("GET", "approvals/{call}", approvals.read_decision),
]
MAX_NEWS_LENGTH = 100_000
_ORIGIN = re.compile(r"https?://([^/\s]+)")
_PORT = re.compile(r":\d*$")
_PAGE = Path(__file__).with_name("page")
_FILES = "/-/{file:path}"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# Even if injected text were rendered as markup, this policy lets it run nothing and fetch nothing.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class App:
    """An ASGI application that serves agents over HTTP, to AG-UI and AI SDK front ends or to its own page.

    ```python
    agents = web.app(support, authenticate=lambda request: user_of(request), page=True)
    api = FastAPI(lifespan=agents.lifespan)
    api.mount("/agents", agents)  # /agents/support/ag-ui and /agents/support/ai-sdk
    ```

    Each agent is served under its name. The server keeps each user's conversations, which are called threads.

    Args:
        agents: Chat agents and typed functions. A `RemoteAgent` or `BackgroundAgent` has its store and setup.
        authenticate: A sync or async function from Starlette's request to a user's id, or None for a 401.
        roles: A sync or async function from a user's id to their roles, for tools with `approved_by`.
        store: Keeps threads, runs and memory: a SQLite path, a `postgresql://` URL or a `SelfReference`.
        setup: A sync or async function from `{"user": id}`, and any `"client"` data, to options for `using`.
        page: Add a chat page for developers, and show each user the prompts and errors of their own threads.
        origins: Other sites whose pages may send requests, such as "https://example.com".
        max_runs: How many turns one user may have running at once.
        max_request_bytes: The largest body that a request may have.
    """

    def __init__(
        self,
        *agents: ChatAgent[..., Any] | FunctionAgent[..., Any, Any] | RunClient[Any],
        authenticate: Callable[[Request], Any],
        roles: Callable[[str], Any] | None = None,
        store: str | os.PathLike[str] | SelfReference | None = None,
        setup: Setup | None = None,
        page: bool = False,
        origins: Iterable[str] = (),
        max_runs: int = 8,
        max_request_bytes: int = 32 * 2**20,
    ) -> None:
        if not callable(authenticate):
            given = type(authenticate).__name__
            raise TypeError(f"authenticate must be a function of the request, not {given}")
        if not (roles is None or callable(roles)):
            raise TypeError(f"roles must be a function of a user's id, not {type(roles).__name__}")
        check_count("max_runs", max_runs)
        check_count("max_request_bytes", max_request_bytes)
        reference = store if isinstance(store, SelfReference | None) else SelfReference(store)
        clients = [a if isinstance(a, RunClient) else BackgroundAgent(a, reference, setup) for a in agents]
        own = [client for client in clients if isinstance(client, BackgroundAgent) and client not in agents]
        if clients and not own and store:
            raise ConfigError("store applies to none of these agents: each has its own")
        if setup and not own:
            apart = ", ".join(client.__name__ for client in clients)
            raise ConfigError(f"setup cannot reach {apart}: give it to a BackgroundAgent, or to the workers")
        names = [client.__name__ for client in clients]
        if not names or len(set(names)) < len(names):
            raise ConfigError(f"an app needs agents with different names, not {names}")
        self._services = {client.__name__: Service(client, max_runs, with_details=page) for client in clients}
        for name, service in self._services.items():
            if service.runs.spec.user_id is not None:
                raise ConfigError(f"{name} has a user_id, but a served agent gets its user from authenticate")
            if roles is None and (needed := roles_needed(service.runs.spec)):
                raise ConfigError(f"a tool of {name} needs approval by {min(needed)!r}: give the app roles=")
        self._couriers = {
            name: Courier(each.runs.served, each.runs.log, partial(start_from_news, each), in_threads=True)
            for name, each in self._services.items()
        }
        self._own, self._authenticate, self._roles = own, authenticate, roles
        self._origins, self._bodies = _Origins(origins, checks_host=page), Bodies(max_request_bytes)
        self._keeper: asyncio.Task[None] | None = None
        self._is_open: asyncio.Future[None]
        table = _ROUTES + _PAGE_ROUTES if page else _ROUTES
        served = [Route(f"/{{agent}}/{path}", self._guarded(run), methods=[how]) for how, path, run in table]
        if page:
            served[:0] = Route("/", self._file), Route("/-/agents", self._agents), Route(_FILES, self._file)
        failures = HTTPException, UnknownRun, StoreError, OverLimit, ThreadChanged, Exception
        handlers: Any = dict.fromkeys(failures, _failure)
        self._starlette = Starlette(routes=served, exception_handlers=handlers, lifespan=self.lifespan)
        self.routes = self._starlette.routes
        """Starlette reads this attribute to find the routes of a mounted application."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._starlette(scope, receive, send)

    async def notify(
        self, agent: ChatAgent[..., Any] | RunClient[Any] | str, user_id: str | int, thread: str, text: str
    ) -> None:
        """Start a turn in a user's thread by telling the agent some news, as that an order has shipped.

        The turn comes after any that is under way. `agent` may be a name, and `thread` is the thread's id.
        An unknown agent or thread raises `ConfigError`.
        """
        name, user = (
            agent if isinstance(agent, str) else getattr(agent, "__name__", ""),
            checked_user(user_id),
        )
        if (service := self._services.get(name)) is None:
            raise ConfigError(f"this app serves {', '.join(self._services)}, and no agent {name!r:.80}")
        if service.arguments:
            raise ConfigError(f"{name} is a typed function, so it has no conversation that news can reach")
        if not (isinstance(text, str) and text.strip() and len(text) <= MAX_NEWS_LENGTH):
            raise ConfigError(f"news is text of 1 to {MAX_NEWS_LENGTH:,} characters")
        if not (isinstance(thread, str) and is_id(thread)):
            raise ConfigError(f"{thread!r:.80} is not a thread's id")
        await self._open()
        setting, key = news.Setting({"user": user}), Thread(name, user, thread).key
        if redactor := spec_of((await service.runs.served.for_run(setting.run_data, user))[0]).redactor:
            text = redactor.text(text)
        told = news.News(news_message(text), "News has come from the application.", setting)
        if not await completed(
            news.post(service.runs.log.store, name, news.Waiting(news.new_id(), key, user, told))
        ):
            raise ConfigError(f"the user {user!r} has no thread {thread!r} with {name}")
        await self._couriers[name].deliver_now(key)

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        """Start and stop this application with the one that mounts it: `FastAPI(lifespan=agents.lifespan)`.

        In a lifespan of your own, write `async with agents.lifespan():`. Entering it resumes the runs that a
        stopped server has left, which would otherwise wait for the first request.
        """
        await self._open()
        try:
            yield
        finally:
            if self._keeper is not None:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

    async def _open(self) -> None:
        if self._keeper is None or self._keeper.done():
            self._is_open = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(self._is_open), context=contextvars.Context())
        await (self._is_open if self._is_open.done() else asyncio.shield(self._is_open))

    async def _keep(self, is_open: asyncio.Future[None]) -> None:
        async with AsyncExitStack() as stack:
            try:
                for service in self._services.values():
                    await service.runs.log.check()
                for agent in self._own:
                    await stack.enter_async_context(agent)
                for courier in self._couriers.values():
                    courier.open()
                    stack.push_async_callback(courier.close, 0)
            except Exception as error:
                is_open.set_exception(error)
                return
            is_open.set_result(None)
            await asyncio.Future()

    async def _user(self, request: Request) -> str:
        self._origins.check(request)
        if (user := await call_user_function(self._authenticate, request)) is None:
            raise HTTPException(401, "the request is not authenticated", {"WWW-Authenticate": "Bearer"})
        return checked_user(user, "the user's id that authenticate gives")

    def _guarded(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            user = await self._user(request)
            if (service := self._services.get(request.path_params["agent"])) is None:
                raise not_found("agent")
            # Requiring JSON stops CSRF: browsers send it across sites only after a CORS preflight.
            media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if request.method == "POST" and media_type != "application/json":
                raise Refused(415, "a POST must have the Content-Type application/json", "Content-Type")
            await self._open()
            try:
                with self._bodies.allowance(user) as take_memory:
                    response = await handler(
                        Visit(request, user, service, self._bodies, take_memory, self._roles)
                    )
            except ClientDisconnect:
                raise Refused(400, "the request has broken off") from None
            return response or Response(status_code=204, headers=HEADERS)

        return endpoint

    async def _agents(self, request: Request) -> Response:
        user = await self._user(request)
        specs = (service.runs.spec for service in self._services.values())
        agents = [{"name": spec.name, "model": spec.model.model_name} for spec in specs]
        return json_response({"agents": agents, "user": user, "max_request_bytes": self._bodies.max_bytes})

    async def _file(self, request: Request) -> Response:
        """Serve the page's files without authentication: they hold no data, and the page asks for a token."""
        self._origins.check(request)
        name = request.path_params.get("file", "index.html")
        if (file := _page_files().get(name)) is None:
            raise not_found("file")
        headers = {"Content-Security-Policy": _PAGE_POLICY, "Referrer-Policy": "no-referrer"}
        return FileResponse(file, 200, HEADERS | headers, _MEDIA_TYPES.get(file.suffix, "text/plain"))


@cache
def _page_files() -> dict[str, Path]:
    return {file.relative_to(_PAGE).as_posix(): file for file in _PAGE.rglob("*.*")}


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        field = {"field": error.field} if isinstance(error, Refused) and error.field else {}
        return json_response({"error": error.detail, **field}, error.status_code, error.headers)
    if isinstance(error, OverLimit | ThreadChanged):
        return json_response({"error": str(error)}, 429 if isinstance(error, OverLimit) else 409)
    if isinstance(error, UnknownRun):
        return json_response({"error": "the run's events have been pruned, or deleted with its thread"}, 410)
    if isinstance(error, KeyBusyError):
        return json_response({"error": "a turn is running in this thread"}, 409)
    if isinstance(error, StoreError):
        log.warning("%s %r has failed: %s", request.method, request.url.path, error)
        return json_response({"error": "the store cannot be used; the server's log says why"}, 503)
    # Starlette raises the error again after this, for the server to log.
    return json_response({"error": "the server has failed; its log says why"}, 500)


class _Origins:
    """Keeps out other sites' pages in the same browser and, with `checks_host`, DNS rebinding."""

    def __init__(self, allowed: Iterable[str], checks_host: bool) -> None:
        if isinstance(allowed, str):
            raise TypeError("origins must be a list of origins, not one string")
        self._allowed, self._checks_host = {origin.lower() for origin in allowed}, checks_host
        if odd := [origin for origin in self._allowed if not _ORIGIN.fullmatch(origin)]:
            raise ConfigError(f"an origin is written like https://example.com:8443, not {odd[0]!r}")
        self._names = {"localhost", *(_PORT.sub("", origin.partition("//")[2]) for origin in self._allowed)}

    def check(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name = _PORT.sub("", host)
        if self._checks_host and not (name in self._names or _is_address(name)):
            raise Refused(403, "the Host header is neither localhost, an address nor in `origins`", "Host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._allowed):
            raise Refused(403, "the Origin header is neither this host nor in `origins`", "Origin")


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name.strip("[]")))
    return False
