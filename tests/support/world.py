"""An agent that puts what it is told in each place that there is, and ways to look there."""

import base64
import subprocess
from pathlib import Path

from agentfn import BackgroundAgent, SelfReference, llm_chat, tool
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, eventually, image
from support.rigs.stage import text_in
from support.stores import sql

NESTING = ["helper", "abroad", "deep"]
VERBS = ["say", "dump", "draw", "fork", *NESTING, "keyless_run", "run_with_memory"]


async def talk(client, thread, said):
    for number, (verb, canary) in enumerate(said):
        more = {"message_id": f"m{number - (verb == 'edit')}"}
        if verb == "attach":
            data = base64.b64encode(PNG + canary.encode() * 60).decode()
            more["files"], canary = [{"url": f"data:image/png;base64,{data}"}], "this"
        turn = await client.say(f"{verb} {canary}", thread, **more)
        assert turn["status"] == ("paused" if verb == "pause" else "completed")


def rows_of(store):
    catalog = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if "://" in store:
        catalog = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    return {name: sorted(sql(store, f"SELECT * FROM {name}"), key=repr) for (name,) in sql(store, catalog)}


def conversations_in(store):
    """All rows but those that outlast a user's conversations: their id, their stores and their spending."""
    rows = rows_of(store)
    rows["agentfn_links"] = [row for row in rows.get("agentfn_links", ()) if row[2]]
    return {
        name: each for name, each in rows.items() if each and name not in ("agentfn_users", "agentfn_ledger")
    }


def files_in(directory):
    """Read by another process, because closing a SQLite file here would drop this one's locks on it."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return subprocess.run(["cat", "/dev/null", *paths], capture_output=True).stdout


def holds(data, canary):
    shifted = (base64.b64encode(b"." * shift + canary.encode())[4:-4] for shift in range(3))
    return any(form in data for form in (canary.encode(), *shifted))


def by_verb(request):
    """The user says a verb and a canary. The tool of that name gets the canary, and any other is echoed."""
    if request.messages[-1]["role"] == "tool":
        return Reply("Done.")
    verb, _, canary = text_in(request.messages[-1]).partition(" ")
    if verb == "cell":
        return Call("execute_code", code=canary)
    if verb == "fork":
        code = f"s = runtime.selfref; s.fork.spawn('dump {canary}'); s.fork.gather_all(); s.context.remember"
        return Call("execute_code", code=f"{code}('{canary}')")
    if verb in [each["function"]["name"] for each in request.tools or ()]:
        return Call(verb, message=canary)
    return Reply(f"{canary} " * 60, reasoning=canary)


class World:
    def __init__(self, store, tmp_path, repl):
        self.store, self.directory, self.other = store, tmp_path, str(tmp_path / "other.db")
        self.memory, self.model = SelfReference(store), ScriptedModel(by_verb)
        self.holding, self.is_released = False, False

        def agent(name, *tools, **options):
            return llm_chat(self.model, tools, name=name, stream=True, **options)(lambda message: None)

        @tool(too_long_to_file=True)
        def dump(message: str):
            return "filler " * 15_000 + message

        @tool(requires_approval=True)
        def pause(message: str): ...

        def draw(message: str):
            return image(PNG + message.encode() * 60)

        async def hold(message: str):
            self.holding = True
            await eventually(lambda: self.is_released)

        async def deep(message: str):
            await middle.run(f"inner {message}")

        async def keyless_run(message: str):
            await job.run(f"helper {message}")

        async def run_with_memory(message: str):
            await diary.run(f"abroad {message}")

        async def held_run(message: str):
            self.held = await job.start(f"hold {message}")

        own = {"self_reference": self.memory}
        helper, inner = agent("helper", dump, **own), agent("inner", **own)
        abroad, middle = (
            agent("abroad", self_reference=SelfReference(self.other)),
            agent("middle", inner, **own),
        )
        self.job = job = BackgroundAgent(agent("job", helper, hold), self.memory)
        diary = BackgroundAgent(agent("diary", abroad, **own), self.memory)
        self.tools = [dump, pause, draw, hold, deep, helper, abroad, keyless_run, run_with_memory, held_run]

        async def desk(message, history=None): ...

        self.agent = llm_chat(self.model, [*self.tools, *repl.toolset], stream=True)(desk)

    def everything(self):
        values = (value for rows in rows_of(self.store).values() for row in rows for value in row)
        return files_in(self.directory) + b"".join(v if type(v) is bytes else str(v).encode() for v in values)

    def contents(self):
        files = sorted(path for path in (self.directory / "temp").rglob("*") if path.is_file())
        return conversations_in(self.store), conversations_in(self.other), files
