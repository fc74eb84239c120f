"""An interpreter belongs to a conversation, which starts with a copy of the host's variables."""

import ast
import asyncio
import json

import pytest

from agentfn import ConfigError, Hooks, PyRepl, llm_chat, llm_function
from agentfn.testing import Call, ScriptedModel
from support.cell_processes import NAMING, alive
from support.cells import ask, coder, obey, stored_pieces, value
from support.helpers import eventually, make_agent


@pytest.fixture
def repl(new_repl, sandbox):
    return new_repl(sandbox=sandbox)


@pytest.mark.contract
async def test_conversations_without_a_key_are_apart_and_survive_json_and_trimming(repl):
    agent = coder(repl)
    anns, bobs = [(await agent.run(f"me = {name!r}")).messages for name in ("ann", "bob")]
    assert await ask(agent, "me", json.loads(json.dumps(anns))) == "value:\n'ann'"
    assert await value(agent, "me", bobs[-1:]) == "'bob'"
    assert await value(agent, "'me' in dir()") == "False"
    assert (await repl.execute("'me' in dir()"))["return_value"] == "False"


async def test_a_nested_agent_without_a_key_has_its_parents_variables(repl):
    def delegate(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else Call("assistant", message=last["content"])

    parent = llm_chat(ScriptedModel(delegate), [coder(repl)])(lambda message, history=None: None)
    history = (await parent.run("x = 1")).messages
    assert (await ask(parent, "x", history), await value(parent, "'x' in dir()")) == ("value:\n1", "False")


@pytest.mark.contract
async def test_a_new_conversation_starts_with_a_copy_of_the_hosts_variables(repl, tmp_path):
    agent = coder(repl)
    await repl.execute("import math\nrows = [1]\ndef total(): return math.fsum(rows)")
    first = await agent.run("rows.append(2); total()")
    await repl.execute("rows.append(10)")
    assert (first.response, await ask(agent, "total()", first.messages)) == ("value:\n3.0",) * 2
    assert (
        await ask(agent, "total()") == await ask(coder(repl, tmp_path / "m.db"), "total()") == "value:\n11.0"
    )
    after_reset = await ask(agent, "total()", (await agent.run("reset", first.messages)).messages)
    assert after_reset.endswith("only those that the application has set.]\n\nvalue:\n11.0")
    await repl.reset()
    assert await value(agent, "'rows' in dir()") == "False"


async def test_the_copy_waits_for_the_hosts_cell_unless_that_cell_waits_for_it(new_repl, tmp_path):
    async def consult():
        return await ask(coder(repl), "a")

    repl = new_repl(tools=[consult], working_directory=tmp_path)
    assert (await repl.execute("a = 1; tools.consult()"))["return_value"] == "'value:\\n1'"
    code = (
        "import os, time\na = 2\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\nb = 2"
    )
    hosts = asyncio.create_task(repl.execute(code))
    await eventually((tmp_path / "began").exists)
    turn = asyncio.create_task(ask(coder(repl), "a, b"))
    await asyncio.sleep(0.1)
    (tmp_path / "go").touch()
    assert (await turn, (await hosts)["success"]) == ("value:\n(2, 2)", True)


async def test_the_model_is_told_what_the_copy_lacks(repl):
    await repl.execute("numbers = (n for n in range(3))")
    assert "left out: numbers (this generator cannot be pickled)" in await ask(coder(repl), "1")


@pytest.mark.live
async def test_a_users_sandbox_gets_the_variables_that_the_host_has_set_outside_one(new_repl):
    await (repl := new_repl()).execute("prices = {'tea': 3}")
    assert await value(coder(repl, user_id="ann"), "import socket; prices, socket.gethostname()") == (
        "({'tea': 3}, 'sandbox')"
    )


async def test_a_shared_repl_has_one_interpreter_for_turns_without_a_key_or_a_user(new_repl, tmp_path):
    repl = new_repl(shared=True, sandbox=False)
    await ask(coder(repl), "x = 1")
    assert (await ask(coder(repl), "x"), (await repl.execute("x"))["return_value"]) == ("value:\n1", "1")
    for other in (coder(repl, tmp_path / "m.db"), coder(repl, user_id="ann")):
        assert await value(other, "'x' in dir()") == "False"


async def test_a_typed_functions_interpreter_ends_with_its_call(repl):
    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else Call("execute_code", code=code)

    @llm_function(ScriptedModel(reply), toolkit=repl.toolset)
    async def work() -> str:
        """Work."""

    code = f"{NAMING}print(name_of(os.getppid()))"
    keeper = (await work()).split()[-1]
    await eventually(lambda: not alive(keeper))


async def test_the_turns_of_map_start_from_the_keys_variables_and_store_none(repl, store):
    agent = coder(repl, store)
    await ask(agent, "seen = []")
    before = stored_pieces(store)
    results = [each async for each in agent.map([f"seen.append({n}); seen" for n in range(2)])]
    assert [result.response.rpartition("\n")[2] for result in results] == ["[0]", "[1]"]
    assert (stored_pieces(store), await value(agent, "seen")) == (before, "[]")


async def test_two_repls_of_one_conversation_keep_their_own_states(new_repl, store):
    def agent():
        other = make_agent(ScriptedModel(obey), *new_repl().toolset)

        def reply(request):
            said = request.messages[-1]["content"]
            return Call("assistant", message=said[6:]) if said.startswith("other ") else obey(request)

        return coder(new_repl(), store, other).using(model=ScriptedModel(reply))

    first = agent()
    await ask(first, "x = 'own'"), await ask(first, "other x = 'other'")
    second = agent()
    assert (await value(second, "other x"), await value(second, "x")) == ("'other'", "'own'")


@pytest.mark.parametrize("has_one_repl", [False, True])
async def test_an_agent_finds_its_state_whether_it_is_handed_to_or_called(new_repl, store, has_one_repl):
    def agents():
        def reply(request):
            return Call("transfer_to_billing") if request.messages[-1]["content"] == "bill" else obey(request)

        def bill(request):
            is_handed = "transferred" in request.messages[-1]["content"]
            return Call("execute_code", code="invoices = [1]") if is_handed else obey(request)

        repl, key = new_repl(), {"self_reference_key": "ann"}
        billing = coder(repl, store, name="billing", **key).using(model=ScriptedModel(bill))
        reception = coder(repl if has_one_repl else new_repl(), store, handoffs=[billing], **key)
        return reception.using(model=ScriptedModel(reply)), billing

    reception, billing = agents()
    await ask(reception, "who = 'reception'"), await ask(reception, "bill")
    for each in (billing, agents()[1]):
        assert await value(each, "invoices, 'who' in dir()") == repr(([1], has_one_repl))
    assert await value(agents()[0], "who, 'invoices' in dir()") == repr(("reception", has_one_repl))


async def test_another_agent_on_the_key_starts_from_its_state(new_repl, store):
    await ask(coder(new_repl(), store, self_reference_key="k"), "x = 1")
    renamed = [coder(new_repl(), store, name="renamed", self_reference_key="k") for _ in range(2)]
    assert [await value(agent, "x += 1; x") for agent in renamed] == ["2", "3"]
    await ask(renamed[0], "reset")
    assert await value(renamed[1], "'x' in dir()") == "False"


@pytest.mark.contract
async def test_32_forks_each_change_their_own_copy(repl):
    code = """
counts, fork = {'shared': []}, runtime.selfref.fork
for mine in range(32):
    fork.spawn("counts['shared'].append(mine); counts")
mine = None
[each['response'] for each in fork.gather_all().values()], counts
"""
    expected = [f"value:\n{ {'shared': [n]} }" for n in range(32)], {"shared": []}
    assert await value(coder(repl, ":memory:"), code) == repr(expected)


async def test_a_turn_that_is_under_way_keeps_its_unsaved_interpreter_past_the_limit(new_repl):
    repl, arrived = new_repl(max_interpreters=1), asyncio.Barrier(3)

    async def meet():
        await arrived.wait()

    async def turn(number):
        cells = [
            Call("execute_code", code=code) for code in (f"{NAMING}x = {number}", "x, name_of(os.getppid())")
        ]
        model = ScriptedModel(cells[0], Call("meet"), cells[1], obey)
        return ast.literal_eval(await value(make_agent(model, *repl.toolset, meet), "go"))

    numbers, keepers = zip(*await asyncio.gather(*map(turn, range(3))), strict=True)
    assert numbers == (0, 1, 2)
    await eventually(lambda: sum(map(alive, keepers)) == 1)


@pytest.mark.live
async def test_a_fork_has_a_copy_of_the_private_files_in_a_sandbox_of_its_own(new_repl):
    code = """
from pathlib import Path
Path('notes.txt').write_text('parent')
runtime.selfref.fork.spawn("Path('notes.txt').open('a').write(' fork'); Path('notes.txt').read_text()")
[*runtime.selfref.fork.gather_all().values()][0]['response'], Path('notes.txt').read_text()
"""
    assert await value(coder(new_repl(sandbox=True), ":memory:"), code) == repr(
        ("value:\n'parent fork'", "parent")
    )


@pytest.mark.parametrize("hidden_by", ["state_mb", "redact"])
async def test_copies_are_made_although_nothing_is_saved(new_repl, store, hidden_by):
    class Hide(Hooks):
        def redact(self, text):
            return text

    repl = new_repl(**{"state_mb": 0} if hidden_by == "state_mb" else {})
    await repl.execute("a = 1")
    agent = coder(repl, store, hooks=[Hide()] if hidden_by == "redact" else [])
    code = "b = 2; f = runtime.selfref.fork; f.spawn('a + b'); [*f.gather_all().values()][0]['response']"
    assert (await value(agent, code), stored_pieces(store)) == ("'value:\\n3'", {})


@pytest.mark.parametrize("given", [-1, True, "256", float("nan"), float("inf")])
def test_a_wrong_state_mb_is_named(given):
    with pytest.raises(ConfigError, match="state_mb must be a number from 0 up"):
        PyRepl(state_mb=given)


def test_a_wrong_shared_is_named():
    with pytest.raises(TypeError, match="shared must be True or False"):
        PyRepl(shared="yes")
