"""Keeps two servers of a desk going on one port, which it prints: `desk_servers STORE FOLDER`.

They are forked, so that a killed one is back in a moment, and they end with the standard input. They write
what they do to FOLDER/journal. A file in FOLDER with the name of a moment kills the next one to get there.
"""

import asyncio
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn

import agentfn.storage.databases.postgres  # noqa: F401  once, before the forks
from agentfn import Context, SelfReference, llm_chat, tool
from agentfn.testing import Call, Reply, ScriptedModel
from support.programs.crasher import in_child
from support.rigs.stage import ROLES, app_of, text_in

MOMENTS = ("request", "setup", "tool", "effect", "model", "news")
"""`setup` runs before a decision is stored, before its call and before the turn that follows."""


def note(folder, *line):
    with open(folder / "journal", "ab", buffering=0) as journal:
        journal.write(f"{json.dumps(line)}\n".encode())


def desk_on(store, folder):
    def reach(moment):
        with suppress(FileNotFoundError):
            (folder / moment).unlink()
            note(folder, "killed", moment)
            os.kill(os.getpid(), signal.SIGKILL)

    @tool(approved_by="manager")
    async def refund(label: str, dollars: int, ctx: Context):
        reach("tool")
        note(folder, "ran", {"label": label, "dollars": dollars}, ctx.user_id, ctx.deps)
        await asyncio.sleep(0.01)
        reach("effect")
        return "refunded"

    def reply(request):
        heard = [text_in(message) for message in request.messages if message["role"] == "user"]
        note(folder, "heard", heard)
        reach("news" if heard[-1].startswith("<") else "model")
        if request.messages[-1]["role"] == "user" and heard[-1].endswith("refund"):
            return Call("refund", label=heard[-1].split()[-2], dollars=os.getpid())
        return Reply("Very well, I will see to it.", chunk_delay=0.002)

    def setup(data):
        reach("setup")
        return {"deps": f"the account of {data['user']}"}

    def roles(user):
        reach("request")
        return ROLES.get(user)

    @llm_chat(ScriptedModel(reply), toolkit=[refund], stream=True)
    async def desk(message: str):
        """Help."""

    return app_of(desk, store=SelfReference(store, lease_seconds=0.4), setup=setup, roles=roles)


async def serve(store, folder, listener):
    config = uvicorn.Config(desk_on(store, folder), log_config=None, ws="none")
    await uvicorn.Server(config).serve([listener])


def main(store, folder):
    """An empty line on the standard input kills the older server."""
    listener, pids = socket.create_server(("127.0.0.1", 0)), []
    uvicorn.Config(desk_on(":memory:", folder), log_config=None, ws="none").load()  # imports, once for all
    print(listener.getsockname()[1], flush=True)
    while True:
        pids = [pid for pid in pids if not os.waitpid(pid, os.WNOHANG)[0]]
        while len(pids) < 2:
            pids.append(in_child(partial(serve, store, folder, listener)))
        if select.select([0], [], [], 0.01)[0]:
            if not os.read(0, 1):
                break
            os.kill(pids[0], signal.SIGKILL)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    listener.close()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
