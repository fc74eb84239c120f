"""The coding kit in the command: a long job that is killed halfway, and what a pipe is shown."""

import signal
import subprocess
from pathlib import Path

import pytest

from agentfn import SelfReference
from support.command import COMMAND, agentfn, at, chat, said
from support.command import in_empty_directory as in_empty_directory
from support.helpers import eventually
from support.kits import repository, sh
from support.paths import ROOT
from support.providers.server import Say, call

MODULES = 74
TESTS = f"""import unittest

class Prices(unittest.TestCase):
    def test_each_total(self):
        for number in range({MODULES}):
            self.assertEqual(__import__(f"shop.m{{number}}", fromlist=["_"]).total([100]), 120)
"""
STEPS = "See the test fail", "Fix `x[0] * (1 - TAX)`  in every module, 逐个", "Run the test, and commit"
RUN_TESTS = "python -B -m unittest -q"


def plan(done):
    statuses = ["done"] * done + ["in_progress"] + ["pending"] * 3
    return call(
        "update_plan", steps=[{"text": t, "status": s} for t, s in zip(STEPS, statuses, strict=False)]
    )


def job():
    yield from (plan(0), call("shell", command=RUN_TESTS), plan(1))
    for number in range(MODULES):
        path = f"shop/m{number}.py"
        yield call("grep", pattern=r"\(1 - TAX\)", path=path)
        yield call("read_file", path=path)
        yield call("edit_file", path=path, old="x[0] * (1 - TAX)", new="x[0] * (1 + TAX)")
        is_cut_off = number == 37
        yield call("shell", command="touch .git/halfway; sleep 600" if is_cut_off else f"git add {path}")
    yield call("shell", command=f"{RUN_TESTS} && git commit -qam 'Add the tax'")


@pytest.mark.live
@pytest.mark.timeout(300)
async def test_a_job_of_300_steps_survives_compactions_and_a_kill(server, tmp_path, monkeypatch):
    module = (
        "TAX = 0.2\r\n"
        + "# A line of an old comment.\r\n" * 30
        + "def total(x):\r\n\treturn x[0] * (1 - TAX)\r\n"
    )
    files = {f"shop/m{number}.py": module for number in range(MODULES)} | {"test_prices.py": TESTS}
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Ann")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "ann@example.com")
    repository(root := tmp_path / "project", files)
    monkeypatch.chdir(root)
    steps, summaries, plans = [*job()], [], []
    assert len(steps) == 300

    def reply(request):
        if not request.json.get("tools"):
            summaries.append(len(steps))
            return "Work is under way."
        told = "".join(str(message["content"]) for message in request.json["messages"])
        plans.append(told.rpartition("Your plan:\n")[2][:200])
        return steps.pop(0) if steps else "Committed."

    server.script(reply)
    entry = f'{{"model_name": "m", "api_keys": ["k"], "base_url": "{server.url}", "context_window": 16000}}'
    (tmp_path / "models.json").write_text(f'{{"p": [{entry}]}}')
    options = "chat", "--provider-file", "../models.json", "--code", "--sandbox", "--yes", "--memory", "job"
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([*COMMAND, *options, "Fix the test."], **quiet) as first:
        await eventually((root / ".git/halfway").exists)
        first.send_signal(signal.SIGKILL)
    left = len(steps)
    done = agentfn(*options, "Go on.")

    assert (done.returncode, done.stderr, steps, "Committed." in done.stdout) == (0, "", [], True)
    assert left == 145 and summaries[0] > left > summaries[-1] and len(summaries) > 3
    sh(root, RUN_TESTS)
    assert sh(root, "git status -s; git log --format=%s; git fsck") == "Add the tax\nfirst\n"
    assert (
        sh(root, "git show --shortstat --format=")
        == f" {MODULES} files changed, 74 insertions(+), 74 deletions(-)\n"
    )
    assert (root / "shop/m37.py").read_bytes() == module.replace("1 - TAX", "1 + TAX").encode()
    whole = "[x] {}\n[>] {}\n[ ] {}".format(*STEPS)
    assert len(plans) == 301 and all(each.startswith(whole) for each in plans[3:])
    assert whole in SelfReference(root / ".agentfn/memory.db").snapshot_history("job")[0]["content"]


def test_code_names_a_tool_that_the_agent_has_already(server):
    done = agentfn(*at(server), "--agent", f"{ROOT}/examples/coding_agent.py:coder", "--code", "Go")
    assert (done.returncode, "--code adds a tool named read_file, which coder has" in done.stderr) == (
        1,
        True,
    )


def test_a_pipe_is_shown_the_plan_the_diff_and_the_output_once(server):
    Path("calc.py").write_text("a - b\n")
    edit = call("edit_file", path="calc.py", old="-", new="+\x1b[2J")
    server.script(plan(1), edit, call("shell", command="printf '%s\\n' $((6 * 7))"), "Done.")
    assert chat(server, "--code", "--yes", "Go").splitlines()[:-1] == [
        "→ update_plan()",
        "  [x] See the test fail",
        "  [>] Fix `x[0] * (1 - TAX)` in every module, 逐个",
        "  [ ] Run the test, and commit",
        '→ edit_file(path="calc.py")',
        "  changes calc.py",
        "  at line 1:",
        "  | -a - b",
        "  | +a +\\x1b[2J b",
        "→ shell(command=\"printf '%s\\\\n' $((6 * 7))\")",
        "42",
        "← exit code 0",
        "Done.",
    ]


@pytest.mark.parametrize("flags", [[], pytest.param(["--sandbox"], marks=pytest.mark.live)])
def test_edits_always_ask_and_commands_only_without_a_sandbox(server, flags):
    Path("a").write_text("one")
    calls = [("edit_file", {"path": "a", "old": "one", "new": "two"}), ("shell", {"command": "cat a"})]
    chat(server.script(Say(calls=calls), "Done."), "--code", *flags, "Go")
    edited, ran = said(server, "tool")
    assert ("no terminal" in edited, "no terminal" in ran, ran.endswith("one")) == (
        True,
        not flags,
        bool(flags),
    )
