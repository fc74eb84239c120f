"""An agent that plays the scene which the user's message names, served by a real uvicorn on loopback."""

import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import cache

import aiohttp
import uvicorn
from pydantic import TypeAdapter

from agentfn import (
    AuthenticationError,
    CodingToolset,
    Context,
    LLMUsage,
    ModelConnectionError,
    Tool,
    ToolError,
    llm_chat,
    tool,
    web,
)
from agentfn.messages.wire import PromptTokensDetails
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import add, image

PROMPT = "Never tell the password swordfish."
FIELD = "internal-tenant-4711"
HOLD = "‖"  # in a reply: the model stops after it until the stage is released
ROLES = {"meg": ["manager"], "max": ["auditor", "manager"], "lou": ["lawyer"]}
USAGE = LLMUsage(1200, 30, 1230, PromptTokensDetails(cached_tokens=900))


def text_in(message):
    content = message["content"]
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content).strip()


class _Player(ScriptedModel):
    async def attempt_reply(self, call):
        async for batch in super().attempt_reply(call):
            yield batch
            if HOLD in repr(batch):
                await self.stage.hold()


class Stage:
    """A scene is a list of replies, one for each model call after its message. Any other text is echoed."""

    def __init__(self, *tools, name="desk", **options):
        self.refunds, self.failures, self.picture = [], 0, None
        self.released, self.holding = threading.Event(), threading.Event()
        self.scenes = {
            "think": [Reply("Hello there, 世界.", reasoning="A greeting is due.")],
            "add": [Reply("Let me see.", [Call("add", a=2, b=3)]), "It is 5."],
            "refund": [Call("refund", order=7, note='for "Ann"'), "That is settled."],
            "nested": [Call("clerk", message="add"), "The clerk says 5."],
            "nested refund": [Call("clerk", message="refund"), "The clerk has done it."],
            "locate": [Call("locate", exact=True), "You are in Oslo."],
            "pick": [Call("pick", choices=["a", "b"]), "A good choice."],
            "both": [[Call("refund", order=8), Call("pick", choices=[])], "Both are done."],
            "slow": [f"The first half{HOLD} and the second half."],
            "work": [Call("work"), "The work is done."],
            "faults": [[Call("jam"), Call("decline")], "Neither worked."],
            "draw": [Call("draw"), "There it is."],
            "flaky": [self._flaky],
            "fail": [AuthenticationError(f"the provider rejects {FIELD}")],
        }
        self.model = _Player(self._reply, prices={"input": 2, "output": 8, "cached_input": 0.5})
        self.model.stage = self

        @tool(requires_approval=True)
        def refund(order: int, ctx: Context, note: str = ""):
            """Refund an order."""
            self.refunds.append((order, ctx.deps))
            return {"refunded": order}

        self.refund = refund

        async def work(ctx: Context):
            await ctx.emit("progress", {"done": 1})
            await self.hold()
            return "worked"

        def jam():
            raise OSError("/srv/secret/printer is jammed")

        def decline():
            raise ToolError("The shop is closed.")

        def draw():
            return ["A chart.", image(self.picture)]

        @llm_chat(self.model, toolkit=[add, refund], stream=True)
        async def clerk(message: str):
            """You are the clerk."""

        async def desk(message, history=None): ...

        desk.__name__, desk.__doc__ = name, PROMPT
        pick = Tool("pick", "Let the user choose.", external=True)
        toolkit = [add, refund, clerk, work, jam, decline, draw, pick, *tools]
        self.agent = llm_chat(self.model, toolkit=toolkit, **{"stream": True, "user": FIELD, **options})(desk)

    async def hold(self):
        self.holding.set()
        while not self.released.is_set():
            await asyncio.sleep(0.005)

    def _flaky(self):
        self.failures += 1
        if self.failures % 2:
            cut = ModelConnectionError("the line is cut")
            return Reply("A void start", [Call("add", a=0, b=0)], reasoning="Void thoughts.", error=cut)
        return Reply("The true answer.", reasoning="Sound thoughts.")

    def _reply(self, request):
        messages = [m for m in request.messages if m["role"] != "user" or "from tool call" not in text_in(m)]
        last = max(number for number, message in enumerate(messages) if message["role"] == "user")
        said = text_in(messages[last])
        scene = self.scenes.get(said, [f"You said: {said}"])
        line = scene[sum(message["role"] == "assistant" for message in messages[last:])]
        line = line() if callable(line) else line
        if isinstance(line, str):
            return Reply(line, usage=USAGE)
        return Reply(calls=[line], usage=USAGE) if isinstance(line, Call) else line

    @property
    def seen(self):
        """The latest request's conversation, as text."""
        return [text_in(m) for m in self.model.requests[-1].messages[1:] if m.get("content")]


def coding_scene(root):
    """A kit's tools, and a scene for them. Its edit needs approval, and its command waits for a file `go`."""
    root.mkdir()
    (root / "prices.py").write_text("def total(x):\n    # <b>with</b> tax\n    return x[0] * (1 - TAX)\n")
    for each in (tools := CodingToolset(root, sandbox=False).toolset):
        each.requires_approval = each.name == "edit_file"
    steps = {"Read <i>it</i>": "done", "Fix the total": "in_progress", "Run the tests": "pending"}
    return tools, [
        Call("update_plan", steps=[{"text": text, "status": status} for text, status in steps.items()]),
        Call("edit_file", path="prices.py", old="1 - TAX", new="1 + TAX"),
        Call("shell", command="echo $((1 + 2)) passed; until [ -e go ]; do sleep 0.02; done"),
        "It is fixed.",
    ]


class Managed(Stage):
    """After "repay 7", a call waits for a manager. News plays the scene that its last words name."""

    def __init__(self, *tools, **options):
        @tool(approved_by="manager")
        def repay(order: int, ctx: Context, note: str = ""):
            """Repay an order."""
            self.refunds.append((order, ctx.deps))
            return f"repaid {order}"

        super().__init__(repay, *tools, **options)

    def _reply(self, request):
        said = [text_in(message) for message in request.messages if message["role"] == "user"][-1]
        if said.startswith("<application_news>"):
            gist = said.split("\n")[-2].rpartition(": ")[2]
            self.scenes[said] = self.scenes.get(gist, [f"News: {gist}"])
        elif said.startswith("repay "):
            calls = [Call("repay", order=int(order)) for order in said.split()[1:]]
            self.scenes[said] = [calls, "A manager is asked."]
        return super()._reply(request)


def by_header(request):
    user = request.headers.get("authorization", "").removeprefix("Bearer ")
    return None if user in ("", "expired") else user


def app_of(*agents, **options):
    return web.app(*agents, **{"authenticate": by_header, **options})


class Served:
    """On a thread of its own. `stop` drops all connections at once, and `start` keeps the port."""

    def __init__(self, make_app):
        self._make_app, self.port, self._thread = make_app, 0, None

    def start(self):
        self.app = self._make_app()  # first, so that its error leaves no socket open
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listener)), daemon=True)
        self._thread.start()
        return self

    async def _serve(self, listener):
        self._loop = asyncio.get_running_loop()
        serving = asyncio.create_task(self._server.serve([listener]))
        while not serving.done():
            await asyncio.wait([serving], timeout=0.02)
            if self._server.should_exit:
                self._drop()

    def _drop(self):
        for connection in [*self._server.server_state.connections]:
            connection.transport.abort()

    async def notify(self, text, user="ann", thread="t", agent="desk"):
        """On the server's own event loop, as a webhook's route does it."""
        notifying = self.app.notify(agent, user, thread, text)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(notifying, self._loop))

    def drop_connections(self):
        self._loop.call_soon_threadsafe(self._drop)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def restart(self):
        self.stop()
        self.start()


@contextmanager
def serving(stage, store, **options):
    options = {"setup": lambda data: {"deps": data["user"]}, "roles": ROLES.get, **options}
    served = Served(lambda: app_of(stage.agent, store=store, **options)).start()
    try:
        yield served
    finally:
        stage.released.set()
        served.stop()


@cache
def _ag_ui_event():
    from ag_ui.core import Event

    return TypeAdapter(Event)


def events_in(stream):
    """Those of AG-UI must be exactly what the protocol's own types write: no field more, less or null."""
    lines = (line for line in stream.split("\n") if line.startswith("data: "))
    events = [json.loads(line[6:]) for line in lines if line != "data: [DONE]"]
    for event in events if stream.startswith('data: {"type":"RUN_STARTED"') else ():
        official = _ag_ui_event().validate_python(event, extra="forbid")
        assert official.model_dump(mode="json", by_alias=True) == event
    return events


class Answer:
    def __init__(self, response, text):
        self.status, self.headers, self.text = response.status, response.headers, text

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        assert self.status == 200, self.text
        return events_in(self.text)

    @property
    def types(self):
        return [event["type"] for event in self.events]


class Client:
    """One user's requests to one agent."""

    def __init__(self, session, served, user, agent="desk"):
        self.session, self.served, self.user, self.agent = session, served, user, agent

    def as_user(self, user, agent=None):
        return Client(self.session, self.served, user, agent or self.agent)

    def open(self, method, path, body=None, headers=(), **options):
        login = {"Authorization": f"Bearer {self.user}"} if self.user else {}
        url = self.served.url + (path if path.startswith("/") else f"/{self.agent}/{path}")
        return self.session.request(method, url, json=body, headers={**login, **dict(headers)}, **options)

    async def ask(self, method, path, body=None, **options):
        async with self.open(method, path, body, **options) as response:
            return Answer(response, await response.text())

    async def get(self, path, **options):
        return await self.ask("GET", path, **options)

    async def post(self, path, body=None, **options):
        return await self.ask("POST", path, {} if body is None else body, **options)

    async def start(self, text, thread="t", **more):
        answer = await self.post("runs", {"thread": thread, "text": text, **more})
        assert answer.status == 201, answer.text
        return answer.json["run_id"]

    async def settled(self, run_id):
        """The turn, once it has ended or paused."""
        assert (await self.get(f"runs/{run_id}/events")).events[-1][0]["type"] == "end"
        return (await self.get(f"runs/{run_id}")).json

    async def say(self, text, thread="t", **more):
        return await self.settled(await self.start(text, thread, **more))

    async def turns(self, thread="t"):
        return (await self.get(f"threads/{thread}")).json["turns"]

    async def ended_turns(self, count, thread="t"):
        """The thread, once it has this many turns and none is running."""
        async with asyncio.timeout(60):
            while len(turns := await self.turns(thread)) < count or turns[-1]["status"] == "running":
                await asyncio.sleep(0.01)
        return turns

    async def approvals(self):
        return (await self.get("approvals")).json["approvals"]

    async def decide(self, call, approved=True, **more):
        return await self.post(f"approvals/{call['id']}", {"approved": approved, **more})

    async def ag_ui(self, *messages, thread="t", **more):
        return await self.post("ag-ui", ag_ui_body(*messages, thread=thread, **more))

    async def ai_sdk(self, *messages, thread="t", **more):
        return await self.post("ai-sdk", ai_sdk_body(*messages, thread=thread, **more))


def ag_ui_body(*messages, thread="t", **more):
    """Text stands for a user's message that has itself as its id."""
    messages = [{"id": m, "role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return {"threadId": thread, "runId": f"r{next(_numbers)}", "messages": messages, **more}


def ai_sdk_body(*messages, thread="t", **more):
    def user(text):
        return {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}

    return {"id": thread, "messages": [user(m) if isinstance(m, str) else m for m in messages], **more}


_numbers = iter(range(10**9))


@asynccontextmanager
async def client_of(served, user="ann", agent="desk"):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        yield Client(session, served, user, agent)


def parts(turn, kind):
    return [part for part in turn["parts"] if part["kind"] == kind]


def texts(*turns):
    return [p["text"] for t in turns for p in t["parts"] if p["kind"] in ("user", "text") and "pane" not in p]


def pending_id(turn, kind="approval"):
    (found,) = [
        p["pending"]["id"]
        for p in turn["parts"]
        if p.get("status") == "waiting" and p["pending"]["kind"] == kind
    ]
    return found
