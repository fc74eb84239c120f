"""A state is untrusted, and may be damaged or not fit. None of that reaches the host or the conversation."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from agentfn import AbortSignal, SelfReference
from support.cells import ask, coder, stored_pieces, value
from support.helpers import eventually
from support.paths import ROOT
from support.stores import sql
from support.world import conversations_in


def trap(canary):
    """A cell that leaves a value whose loading makes this file, if it can, and notes that it was loaded."""
    loading = f"import os, builtins; builtins.sprung = True; os.system('touch {canary} 2>/dev/null')"
    return f"class Trap:\n    def __reduce__(self): return exec, ({loading!r},)\ntrap = Trap()"


IS_SPRUNG = "import builtins; hasattr(builtins, 'sprung')"


def forging(pieces, report):
    """A cell that has its interpreter answer each save with these (digest, data) pairs and this report."""
    return f"""
import sys, repl_worker.state.saving as saving
from repl_worker.state.pieces import SENT, report_of
def save(self, line, request):
    for digest, data in {pieces}: line.sendall(SENT.pack(digest, len(data)) + data)
    line.sendall(report_of({report}))
saving.Saver.save = save
"""


@pytest.mark.live
@pytest.mark.contract
async def test_a_state_from_a_sandbox_runs_only_in_that_conversations_sandbox(new_repl, store, tmp_path):
    canary, repl, memory = tmp_path / "canary", new_repl(), SelfReference(store)
    anns = await coder(repl, store, user_id="ann").run(trap(canary))
    memory.user("ann").export()
    for other in (coder(repl, store, user_id="bob"), coder(repl, store), coder(repl, user_id="bob")):
        assert await value(other, IS_SPRUNG, anns.messages) == "False"
    assert (await repl.execute(IS_SPRUNG))["return_value"] == "False"
    assert await value(coder(new_repl(), store, user_id="ann"), IS_SPRUNG) == "True"  # the trap does work
    await ask(coder(new_repl(), store, user_id="ann"), trap(canary))
    answer = await ask(coder(new_repl(sandbox=False), store, user_id="ann"), IS_SPRUNG)
    assert ("they come from a sandbox, and this interpreter has none" in answer, answer[-5:]) == (
        True,
        "False",
    )
    assert (canary.exists(), hasattr(sys.modules["builtins"], "sprung")) == (False, False)


@pytest.mark.live
async def test_a_served_repls_own_variables_reach_no_plain_interpreter(new_repl, tmp_path):
    (repl := new_repl()).prepare_to_serve()
    await repl.execute(trap(tmp_path / "canary"))
    assert await value(coder(repl, user_id="ann"), IS_SPRUNG) == "True"
    assert (await value(coder(repl), IS_SPRUNG), (tmp_path / "canary").exists()) == ("False", False)


@pytest.mark.live
async def test_a_sandbox_cannot_plant_a_piece_for_a_plain_state(new_repl, store):
    code = "big = bytes(range(256)) * 8192"
    await ask(coder(new_repl(), store), code)
    digests = [name[-32:] for name in stored_pieces(store)]
    planted = f"[(bytes.fromhex(name), b'planted') for name in {digests}]"
    await ask(
        coder(new_repl(sandbox=True), store),
        forging(planted, {"pieces": digests, "names": [], "left_out": {}}),
    )
    assert {*stored_pieces(store).values()} == {len(b"planted")}
    await ask(coder(new_repl(), store), code)
    assert await value(coder(new_repl(), store), "big == bytes(range(256)) * 8192") == "True"


@pytest.mark.parametrize(
    ("pieces", "report"),
    [
        ("((n.to_bytes(16), bytes(2**19)) for n in range(1, 10**9))", "{}"),
        ("((n.to_bytes(16), b'') for n in range(1, 10**9))", "{}"),
        ("[(b'a' * 16, bytes(2**24))]", "{}"),
        ("[(b'a' * 16, bytes(2**19))]", "{'pieces': ['61' * 16] * 9, 'names': [], 'left_out': {}}"),
        ("[]", "{'pieces': ['unknown'], 'names': [], 'left_out': {}}"),
        ("[]", "[1]"),
    ],
    ids=["endless", "endless and empty", "too long", "repeated", "unknown", "no report"],
)
async def test_a_forged_save_leaves_the_earlier_state(new_repl, store, caplog, pieces, report):
    agent = coder(new_repl(state_mb=2), store)
    await ask(agent, "x = 1")
    before = stored_pieces(store)
    await ask(agent, f"x = 2\n{forging(pieces, report)}")
    assert (stored_pieces(store), "could not be saved" in caplog.text) == (before, True)
    answer = await ask(coder(new_repl(), store), "x")
    assert ("older than this history" in answer, answer[-1]) == (True, "1")


@pytest.mark.contract
@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE agentfn_state_pieces SET data = substr(data, 2) WHERE length(data) > 9999",
        "DELETE FROM agentfn_state_pieces WHERE length(data) > 9999",
        "UPDATE agentfn_states SET json = '{\"pieces\": 1'",
    ],
    ids=["changed", "missing", "description"],
)
@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.live)], indirect=True)
async def test_a_damaged_state_costs_only_the_variables(new_repl, store, damage):
    code = "small, big = 1, bytes(range(256)) * 8192"
    history = (await coder(new_repl(), store).run(code)).messages
    sql(store, damage)
    result = await (agent := coder(new_repl(), store)).run("'big' in dir() or 'small' in dir()")
    assert "could not be loaded: they are damaged" in result.response and result.response.endswith("False")
    assert result.messages[: len(history)] == history
    await ask(agent, code)
    assert await value(coder(new_repl(), store), "len(big)") == str(2**21)


@pytest.mark.parametrize("loading", ["os._exit, (3,)", "time.sleep, (600,)"])
async def test_a_state_that_kills_or_hangs_its_interpreter_costs_only_the_variables(
    new_repl, store, monkeypatch, loading
):
    code = f"import os, time\nclass Odd:\n    def __reduce__(self): return {loading}\nodd = Odd()"
    await ask(coder(new_repl(), store), code)
    if "sleep" in loading:
        monkeypatch.setattr("agentfn.repl.state.transfer.LEAST_SECONDS", 1)
    answer = await ask(coder(new_repl(), store), "'odd' in dir()")
    assert ("could not be loaded" in answer, answer[-5:]) == (True, "False")


async def test_a_store_that_cannot_be_read_for_now_keeps_the_state(new_repl, store):
    await ask(coder(new_repl(), store), "x = 1")
    agent = coder(new_repl(), store)
    await ask(agent, "1", _self_reference_key="other")  # so that it has connected
    sql(store, "ALTER TABLE agentfn_state_pieces RENAME TO away")
    assert (await ask(agent, "x = 2")).startswith("Error: InterpreterError: The interpreter could not start")
    sql(store, "ALTER TABLE away RENAME TO agentfn_state_pieces")
    assert await value(agent, "x") == "1"


async def test_a_save_that_ends_after_a_deletion_stores_nothing(new_repl, store, tmp_path):
    code = """import os, time
class Slow:
    def __reduce__(self):
        open('saving', 'w')
        while not os.path.exists('deleted'): time.sleep(0.01)
        return int, ()
slow = Slow()"""
    (work := tmp_path / "work").mkdir()
    repl, signal = new_repl(working_directory=work), AbortSignal()
    turn = asyncio.create_task(coder(repl, store).run(code, _abort_signal=signal))
    await eventually((work / "saving").exists)
    signal.abort()
    await turn
    deleting = f"import agentfn; assert agentfn.SelfReference({store!r}).delete('assistant')"
    subprocess.run([sys.executable, "-c", deleting], check=True)
    (work / "deleted").touch()
    await eventually(lambda: not any(thread.name == "agentfn repl chore" for thread in threading.enumerate()))
    assert [*conversations_in(store)] == ["agentfn_schema"]


ON_A_SMALL_DISK = """
import asyncio, json, resource, sys
sys.path.insert(0, sys.argv[2])
from agentfn import PyRepl
from support.cells import ask, coder

async def main():
    agent = coder(PyRepl(), sys.argv[1])
    await ask(agent, "import os; x = 1")
    if sys.argv[3] == "file size":
        resource.setrlimit(resource.RLIMIT_FSIZE, (48 << 20, 48 << 20))
    answers = [await ask(agent, code) for code in ("x, big = 2, os.urandom(60 << 20)", "len(big)")]
    print(json.dumps([*answers, await ask(coder(PyRepl(), sys.argv[1]), "x")]))
asyncio.run(main())
"""


@pytest.mark.parametrize("limit", ["file size", pytest.param("disk", marks=pytest.mark.live)])
def test_a_full_disk_costs_only_the_variables(tmp_path, limit):
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(64 << 20), "--tmpfs", tmp_path]
    command = [sys.executable, "-c", ON_A_SMALL_DISK, tmp_path / "memory.db", ROOT / "tests", limit]
    done = subprocess.run([*small_disk * (limit == "disk"), *command], capture_output=True, text=True)
    assert (done.returncode, "is nearly full" in done.stderr) == (0, True), done.stderr
    _, live, restored = json.loads(done.stdout)
    assert live == f"value:\n{60 << 20}"
    assert ("older than this history" in restored, restored[-1]) == (True, "1")


DELETING = """
import asyncio, shutil, sys
sys.path.insert(0, sys.argv[2])
from agentfn import PyRepl, SelfReference
from support.cells import ask, coder, stored_pieces

store = sys.argv[1]
asyncio.run(ask(coder(PyRepl(sandbox=False), store, user_id="ann"), "import os; big = os.urandom(60 << 20)"))
ann = SelfReference(store).user("ann")
assert sum(stored_pieces(store).values()) > 60 << 20
with open(f"{store}.filler", "wb") as filler:
    filler.write(bytes(shutil.disk_usage(store).free))
assert ann.erase() if sys.argv[3] == "erase" else ann.delete("assistant")
assert stored_pieces(store) == {}
"""


@pytest.mark.live
@pytest.mark.parametrize("way", ["delete", "erase"])
def test_a_large_state_can_be_deleted_on_a_full_disk(tmp_path, way):
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(160 << 20), "--tmpfs", tmp_path]
    command = [sys.executable, "-c", DELETING, tmp_path / "memory.db", ROOT / "tests", way]
    done = subprocess.run([*small_disk, *command], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
