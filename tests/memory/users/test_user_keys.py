"""Under a user, keys, interpreters, result files and run ids are that user's own."""

import asyncio
import re
from functools import partial
from pathlib import Path

import pytest

from agentfn import (
    AgentError,
    BackgroundAgent,
    ConfigError,
    Context,
    SelfReference,
    llm_chat,
    llm_function,
    tool,
    with_event_observer,
)
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.scenes import hook, system_of
from support.stores import echo, said


def heard(request):
    """Says all that the user has said."""
    return " ".join(m["content"] for m in request.messages if m["role"] == "user")


def calling(call):
    """Makes the call for each message, and then says its result."""

    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call(last["content"])

    return ScriptedModel(reply)


def whose(ctx: Context):
    return str(ctx.user_id)


@pytest.mark.contract
@pytest.mark.parametrize("key", [None, "chat"])
async def test_a_key_is_each_user_s_own(store, key):
    memory = SelfReference(store)
    agent = make_agent(ScriptedModel(heard), self_reference=memory, self_reference_key=key)
    for user in ("ann", "bob", None, 7):
        await agent.using(user_id=user).run(f"I am {user}.")
    assert (await agent.using(user_id="7").run("Again.")).response == "I am 7. Again."
    name = key or "assistant"
    assert memory.user("ann").list_history_keys() == [name]
    assert said(memory.user("bob").snapshot_history(name)) == ["I am bob."] * 2
    assert said(memory.snapshot_history(name)) == ["I am None."] * 2
    assert memory.user("ann").delete(name) and not memory.user("ann").has_history(name)
    assert memory.list_history_keys() == [name, f'user:["7","{name}"]', f'user:["bob","{name}"]']


async def test_no_choice_of_names_reaches_another_user_s_key():
    memory = SelfReference(":memory:")
    agent = make_agent(ScriptedModel(heard), self_reference=memory)
    await agent.using(user_id="ann", self_reference_key="a").run("secret")
    memory.replace_history('web:["assistant","ann","t"]', [{"role": "user", "content": "secret"}])
    for key in [*memory.list_history_keys(), 'user:["ann", "a"]']:
        for user in ("bob", 'ann","a', "Ann", "ann "):
            assert (await agent.using(user_id=user, self_reference_key=key).run("hi")).response == "hi"
            assert "secret" not in str(memory.user(user).snapshot_history(key))
    assert len(memory.user("ann").list_history_keys()) == 2


async def test_the_context_s_key_works_for_the_store_and_for_its_user():
    def key(ctx: Context):
        return ctx.memory_key

    memory = SelfReference(":memory:")
    agent = make_agent(calling(lambda _: Call("key")), key, self_reference=memory, user_id="ann")
    full = (await agent.run("go")).response
    assert memory.snapshot_history(full) == memory.user("ann").snapshot_history(full) != []
    assert len((await agent.run("on", _self_reference_key=full)).messages) == 8


@pytest.mark.parametrize("user", ["", " ", "a\n", "x" * 401, True, 1.5, b"ann", ["ann"], "\ud800"])
def test_a_wrong_user_id_is_refused(user):
    for use in (make_agent(ScriptedModel()).using, SelfReference(":memory:").user, Context):
        with pytest.raises(TypeError, match="user_id must be"):
            use(user_id=user)


async def test_what_only_looks_like_a_store_or_fits_no_key_is_refused():
    memory, agent = SelfReference(":memory:"), make_agent(ScriptedModel())
    with pytest.raises(TypeError, match="user_id must be"):
        memory.user(None)
    with pytest.raises(TypeError, match="must be a SelfReference"):
        agent.using(self_reference=memory.user("ann"))
    with pytest.raises(ConfigError, match="with its user's id, a memory key has at most 512"):
        await agent.using(self_reference=memory, user_id="u" * 300).run("hi", _self_reference_key="k" * 300)


@pytest.mark.parametrize("way", ["nested", "awaited", "sync", "typed", "hook", "run", "hand-off", "fork"])
async def test_every_agent_inside_a_turn_inherits_the_user(way, new_repl):
    seen, memory = [], SelfReference(":memory:")

    def note(ctx: Context):
        seen.append(ctx.user_id)

    model = ScriptedModel(lambda request: "ok" if seen else Call("note"))
    helper = make_agent(model, note, name="helper")

    @llm_function(model, [note])
    async def typed() -> str: ...

    async def act():
        await {"awaited": partial(helper.run, "go"), "typed": typed, "run": lambda: runs.run("go")}[way]()

    def sync():
        helper.run_sync("go")

    async def on_message(ctx, message):
        await helper.run("go")

    runs, fork = BackgroundAgent(helper, memory), "f = runtime.selfref.fork; f.spawn('fork'); f.gather_all()"
    first = {
        "nested": Call("helper", message="go"),
        "sync": Call("sync"),
        "hook": "ok",
        "hand-off": Call("transfer_to_helper"),
        "fork": Call("execute_code", code=fork),
    }.get(way, Call("act"))
    tools = [helper, act, sync, note, *(new_repl(sandbox=False).toolset if way == "fork" else ())]
    outer = ScriptedModel(first, lambda request: "ok" if seen else Call("note"))
    options = {"hooks": [hook(on_message=on_message)] * (way == "hook"), "handoffs": [helper]}
    await make_agent(outer, *tools, self_reference=memory, **options).using(user_id="ann").run("go")
    assert seen == ["ann"]


@pytest.mark.parametrize(
    ("options", "ann_s_next", "bob_s"),
    [
        ({}, "two", "three"),
        ({"self_reference_key": "notes"}, "one two", "three"),
        ({"user_id": None}, "one two", "one two three"),
        ({"user_id": None, "self_reference_key": "notes"}, "one two", "one two three"),
        ({"user_id": "office"}, "one two", "one two three"),
    ],
)
async def test_a_helper_s_memory_is_shared_only_on_purpose(options, ann_s_next, bob_s):
    memory = SelfReference(":memory:")
    helper = make_agent(ScriptedModel(heard), self_reference=memory, name="helper").using(**options)
    agent = make_agent(calling(lambda text: Call("helper", message=text)), helper, self_reference=memory)
    await agent.using(user_id="ann").run("one")
    assert (await agent.using(user_id="ann", self_reference_key="b").run("two")).response == ann_s_next
    assert (await agent.using(user_id="bob").run("three")).response == bob_s


@pytest.mark.parametrize("place", ["hook of a run", "hook of a keyless run", "observer", "keyless observer"])
async def test_an_agent_that_is_called_beside_a_turn_works_for_its_user(place):
    memory = SelfReference(":memory:")
    judge = make_agent(model := ScriptedModel(heard), self_reference=memory, name="judge")

    async def on_message(ctx, message):
        await judge.run(message["content"])

    async def observe(event):
        if text := getattr(event, "user_task_prompt", ""):
            await judge.run(text)

    agent = make_agent(ScriptedModel(echo), self_reference=None if "keyless" in place else memory)
    if "hook" in place:
        agent = BackgroundAgent(agent.using(hooks=[hook(on_message=on_message)]), memory)
    else:
        agent = with_event_observer(observe)(agent)
    for user in ("ann", "bob"):
        await agent.using(user_id=user).run(f"{user}'s secret")
    assert [heard(request) for request in model.requests] == ["ann's secret", "bob's secret"]
    assert len(memory.user("ann").export()["model_calls"]) == 2 - (place == "keyless observer")
    memory.user("ann").erase()
    assert "ann's" not in str([*map(memory.snapshot_history, memory.list_history_keys())])


async def test_a_child_for_another_user_has_none_of_the_first_one_s_and_later_costs_them_nothing():
    memory, queue, tasks = SelfReference(":memory:"), asyncio.Queue(), []

    def deps(ctx: Context):
        return f"{ctx.user_id} {ctx.deps}"

    inner = make_agent(model := calling(lambda _: Call("deps")), deps, instructions="{name}", name="inner")
    bob = inner.using(user_id="bob", self_reference=memory)

    async def later():
        await queue.get()
        return (await bob.run("go")).response

    async def act():
        tasks.append(asyncio.create_task(later()))
        return (await bob.run("go")).response

    agent = make_agent(calling(lambda _: Call("act")), act, self_reference=memory)
    ann = agent.using(user_id="ann", deps="Ann's", template_params={"name": "Ann"})
    assert (await ann.run("go")).response == "bob None" and "Ann" not in system_of(model.requests[0])
    memory.user("ann").erase()
    queue.put_nowait(None)
    assert await tasks[0] == "bob None" and memory.user("ann").spent().tokens == 0


async def test_another_user_s_history_does_not_lead_to_their_helper_s_memory():
    helper = make_agent(ScriptedModel(heard), self_reference=SelfReference(":memory:"), name="helper")
    agent = make_agent(calling(lambda text: Call("helper", message=text)), helper)
    history = (await agent.using(user_id="ann").run("secret")).messages
    assert (await agent.using(user_id="bob").run("mine", history)).response == "mine"
    assert (await agent.using(user_id="ann").run("more", history)).response == "secret more"


async def test_without_memory_a_user_has_an_interpreter_and_files_of_their_own_until_erased(new_repl):
    @tool(too_long_to_file=True)
    def dump():
        return "word " * 30_000

    def call(text):
        return Call("dump") if text == "dump" else Call("execute_code", code=text)

    agent = make_agent(calling(call), dump, *new_repl(sandbox=False).toolset)

    history = (await agent.using(user_id="ann").run("x = 41")).messages

    async def ask(user, text):
        return (await agent.using(user_id=user).run(text, history)).response

    assert "42" in await ask("ann", "x + 1")
    assert "NameError" in await ask("bob", "x") and "NameError" in await ask(None, "x")
    paths = [re.search(r"file (\S+)/\S+ \]", await ask(user, "dump"))[1] for user in ("ann", "bob")]
    assert paths[0] != paths[1]
    SelfReference(":memory:").user("ann").erase()
    assert "NameError" in await ask("ann", "x")
    assert [Path(path).exists() for path in paths] == [False, True]


@pytest.mark.live
@pytest.mark.parametrize("through_shared_helper", [False, True])
async def test_a_user_s_cells_are_sandboxed_by_default(new_repl, tmp_path, through_shared_helper):
    (secret := tmp_path / "secret").write_text("x")
    peek = Call("execute_code", code=f"import os; os.path.exists({str(secret)!r})")
    agent = make_agent(calling(lambda _: peek), *new_repl().toolset, name="helper")
    if through_shared_helper:
        agent = make_agent(calling(lambda text: Call("helper", message=text)), agent.using(user_id=None))
    assert [(await agent.using(user_id=user).run("go")).response for user in ("ann", None)] == [
        "value:\nFalse",
        "value:\nTrue",
    ]


@pytest.mark.contract
async def test_a_run_takes_its_user_to_its_worker_and_its_id_is_that_user_s_own(site):
    runs = await site.serve(
        calling(lambda _: Call("whose")), whose, self_reference_key="chat", instructions=""
    )
    ann, bob = runs.using(user_id="ann"), runs.using(user_id="bob")
    assert await ann.start("secret", _run_id=site.id) == site.id
    assert (await collect(ann.attach(site.id))).text == "ann"
    stored = (await collect(ann.attach(site.id))).events[0].origin.session_id
    for run_id in (site.id, stored):
        for use in (bob.status, bob.abort, partial(bob.send, message="x"), partial(bob.answer, answers={})):
            with pytest.raises(AgentError, match="there is no run"):
                await use(run_id)
    assert await ann.status(stored) == await runs.status(stored) == "completed"
    result = await bob.run("hi", _run_id=site.id, _run_data={"any": 1})
    assert (result.response, said(result.messages)[0]) == ("bob", "hi")
    with pytest.raises(ConfigError, match="another user's"):
        await runs.run("secret", _run_id=stored)
    with pytest.raises(ConfigError, match="one user's already"):
        ann.using(user_id=None)


async def test_setup_may_name_a_run_s_user_but_not_change_it(tmp_path):
    agent = make_agent(
        calling(lambda _: Call("whose")), whose, self_reference=SelfReference(tmp_path / "m.db")
    )
    runs = BackgroundAgent(agent, setup=lambda data: {"user_id": data})
    assert (await collect(runs.attach(await runs.start("go", _run_data="ann", _run_id="x")))).text == "ann"
    assert await runs.using(user_id="ann").status("x") == "completed"
    with pytest.raises(ConfigError, match="another user_id"):
        await runs.using(user_id="bob").run("go", _run_data="ann")


async def test_a_context_of_one_s_own_and_a_hook_s_have_the_user(tmp_path):
    assert (whose(Context(user_id=7)), Context().user_id, Context().cost) == ("7", None, 0)
    seen = []
    hooks = [hook(on_message=lambda ctx, message: seen.append(ctx.user_id))]
    agent = llm_chat(ScriptedModel(echo), hooks=hooks, user_id="ann")(lambda message: None)
    await agent.run("hi")
    await BackgroundAgent(agent, tmp_path / "m.db").run("hi")
    assert seen == ["ann", "ann"]
