"""Running the `agentfn` command as a real process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.providers.server import call

COMMAND = [sys.executable, "-W", "default", "-m", "agentfn"]
HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m\r\u202e [bold red]x[/] [/oops] :smile: &#27;[2J"


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("AGENTFN_MEMORY", "AGENTFN_MODEL", "FORCE_COLOR", "NO_COLOR", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def agentfn(*args, typed="", **env):
    return subprocess.run(
        [*COMMAND, *args], input=typed, capture_output=True, text=True, env=os.environ | env, timeout=100
    )


def at(server):
    return "chat", "--model", "test-model", "--base-url", server.url


def chat(server, *args, **options):
    done = agentfn(*at(server), *args, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def said(server, role):
    return [message["content"] for message in server.sent["messages"] if message["role"] == role]


def write_agent(server, options="", decorator=""):
    Path("names.py").write_text("NAME = 'Ada'")
    Path("mine.py").write_text(f'''
from names import NAME
from agentfn import *

def who() -> str:
    """Name the user."""
    return NAME

{decorator}
@llm_chat(OpenAICompatible("key", "own-model", "{server.url}"), toolkit=[who], {options})
async def helper(history, text):
    """Be mine."""

if __name__ == "__main__":
    raise SystemExit("run as a script")
''')


def forking(request):
    """A reply for whoever asks: the agent has a fork count, and the fork runs a cell."""
    last = request.json["messages"][-1]
    is_fork = any(
        "Count the owls" in str(m["content"]) for m in request.json["messages"] if m["role"] == "user"
    )
    if last["role"] == "tool" and "Count the owls" not in last["content"]:
        return "Three owls." if is_fork else "All counted."
    spawn = "runtime.selfref.fork.spawn('Count the owls'); _ = runtime.selfref.fork.gather_all()"
    return call("execute_code", code="1 + 2" if is_fork else spawn)
