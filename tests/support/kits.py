"""A project with a `CodingToolset`, which a scripted model works on."""

import os
import subprocess
from pathlib import Path

import pytest

from agentfn import CodingToolset
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent

SANDBOXES = [False, pytest.param(True, marks=pytest.mark.live)]


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if content[:2] == "#!":
            path.chmod(0o755)


def sh(root, command):
    """A command that the user runs, outside any sandbox."""
    done = subprocess.run(["bash", "-c", command], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository(root, files):
    write(root, files)
    sh(root, "git init -qb main && git add -A && git commit -qm first")


def shell(command, **options):
    return Call("shell", command=command, **options)


def edit(old, new, path="a.txt", **options):
    return Call("edit_file", path=path, old=old, new=new, **options)


def put(path, content="x"):
    return Call("write_file", path=path, content=content)


def plan(*steps):
    return Call("update_plan", steps=[{"text": text, "status": status} for text, status in steps])


def is_running(marker):
    return subprocess.run(["pgrep", "-f", marker], capture_output=True).returncode == 0


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """An empty project, whose user is Ann."""
    write(tmp_path, {"home/.gitconfig": "[user]\nname = Ann Lee\nemail = ann@example.com\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    (tmp_path / "project").mkdir()
    return Path(tmp_path / "project").resolve()


class Coder:
    """One conversation. A call gives the last result of the replies that it is given."""

    def __init__(self, kit, **options):
        self.kit, self.options, self.history = kit, {"approve": lambda call: True} | options, []

    async def __call__(self, *replies):
        self.model = ScriptedModel(*replies, "done")
        agent = make_agent(self.model, *self.kit.toolset, **self.options)
        self.outputs = await collect(agent("go", None if "self_reference" in self.options else self.history))
        self.history = self.outputs.history
        return self.outputs.results[-1]

    def events(self, name):
        return [each.data for each in self.outputs.events if getattr(each, "event_name", "") == name]


@pytest.fixture
def coder(root):
    kits = []

    def new(sandbox=False, path=root, skills=None, **options):
        kits.append(CodingToolset(path, sandbox, skills))
        return Coder(kits[-1], **options)

    yield new
    for kit in kits:
        kit.close()
