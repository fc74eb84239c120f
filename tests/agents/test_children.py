"""The one rule for every agent that runs inside a turn."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    BackgroundAgent,
    Context,
    Hooks,
    Limits,
    PyRepl,
    ReactEndEvent,
    SelfReference,
    Tool,
    ToolCallStartEvent,
    events_only,
    llm_chat,
    llm_function,
    tool,
    with_event_observer,
)
from agentfn.testing import Call, ScriptedModel
from support.clock import skip_ahead
from support.helpers import Outputs, collect, make_agent, other_tasks, run_python
from support.paths import FORMATS
from support.scenes import FORK, all_given, expert_on, hook, whose
from support.sizes import sized


def once(*calls):
    """A model that makes these calls, and then answers with the last result."""

    def reply(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else list(calls)

    return ScriptedModel(reply)


def relay():
    """A model that passes the user's message to the expert."""

    def reply(request):
        last = request.messages[-1]
        return "ok" if last["role"] == "tool" else Call("expert", question=last["content"])

    return ScriptedModel(reply)


def plain_expert(model, **options):
    return expert_on(model, **options).using(instructions="Know.")


@pytest.mark.parametrize(
    ("own", "expected"), [({}, "parent's"), ({"deps": "own"}, "own"), ({"deps": None}, "None")]
)
@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
@pytest.mark.parametrize("way", ["toolkit", "forward", "returned"])
async def test_a_child_has_its_parent_s_deps_unless_it_sets_its_own(own, expected, decorator, way):
    expert = plain_expert(once(Call("whose")), decorator=decorator, toolkit=[whose]).using(**own)

    @tool(name="expert")
    async def ask(question: str, ctx: Context):
        return await ctx.forward(getattr(expert, "stream", expert)(question))

    @tool(name="expert")
    def give(question: str):
        return getattr(expert, "stream", expert)(question)

    agent = make_agent(relay(), {"toolkit": expert, "forward": ask, "returned": give}[way]).using(
        deps="parent's"
    )
    assert (await collect(agent("go"))).results == [expected]


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
async def test_a_nested_agent_gets_the_template_values_of_using_and_not_those_of_the_call(decorator):
    inner = ScriptedModel(lambda _: "ok")
    expert = expert_on(inner, decorator)
    for child in (expert, expert.using(template_params={"topic": "tea"})):
        agent = make_agent(relay(), child).using(template_params={"tenant": "Acme"})
        await agent.run("go", _template_params={"topic": "the call's"})
    first, second = (request.messages[0]["content"] for request in inner.requests)
    assert "Know about {topic} for Acme." in first
    assert "Know about tea for Acme." in second


class Noting(Hooks):
    def __init__(self, name, notes):
        self.name, self.notes = name, notes

    def note(self, ctx, what):
        self.notes.append(f"{self.name} {what} {ctx.agent_name}")

    async def on_message(self, ctx, message):
        self.note(ctx, "message")

    async def before_model(self, ctx, request):
        self.note(ctx, "model")

    async def around_tool(self, ctx, call, run):
        self.note(ctx, "tool")
        return await run()

    async def review(self, ctx, answer):
        self.note(ctx, "review")


async def test_the_parent_s_model_and_tool_hooks_stand_around_the_child_s():
    notes = []
    expert = plain_expert(once(Call("whose")), toolkit=[whose], hooks=[Noting("own", notes)])
    await make_agent(relay(), expert, hooks=[Noting("parent", notes)]).run("go")
    assert [note.removesuffix(" expert") for note in notes if note.endswith("expert")] == [
        "own message",
        *("parent model", "own model", "parent tool", "own tool", "parent model", "own model"),
        "own review",
    ]


async def test_a_fork_has_the_deps_the_template_values_and_each_hook_once():
    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return f"{request.messages[0]['content'].count('tea for Acme')} {last['content']}"
        return Call("whose") if last["content"] == "sub" else Call("execute_code", code=FORK)

    notes, repl = [], PyRepl()
    agent = expert_on(ScriptedModel(reply), toolkit=[whose, *repl.toolset], hooks=[Noting("a", notes)])
    agent = agent.using(
        deps="mine", self_reference=SelfReference(":memory:"), template_params={"tenant": "Acme"}
    )
    outputs = await collect(agent("go", _template_params={"topic": "tea"}))
    repl.close()
    assert "1 mine" in outputs.results[0]
    assert Counter(note.split()[1] for note in notes) == {"message": 2, "model": 4, "tool": 2, "review": 2}


async def test_an_agent_that_a_hook_forwards_does_not_run_that_hook():
    judge = plain_expert(once(Call("whose")), toolkit=[whose])
    verdicts = []

    class Judged(Hooks):
        async def on_message(self, ctx, message):
            verdicts.append(await ctx.forward(judge("Fine?")))

        async def before_model(self, ctx, request):
            verdicts.append(await ctx.forward(judge("Fine?")))

    outputs = await collect(make_agent(ScriptedModel("ok"), hooks=[Judged()]).using(deps="yes")("go"))
    assert verdicts == ["yes", "yes"]
    assert (outputs.types[0], outputs.events[0].origin.is_root) == ("react_start", True)
    assert [event.origin.is_root for event in outputs.of(ReactEndEvent)] == [False, False, True]


def asked(request):
    return [message["content"] for message in request.messages if message["role"] == "user"]


async def test_each_user_has_a_memory_of_their_own_in_a_nested_agent(store):
    memory, inner = SelfReference(store), ScriptedModel(lambda _: "noted")
    memory.remember_experience("expert", "Tea is a drink.")
    agent = make_agent(relay(), plain_expert(inner, self_reference=memory), self_reference=memory)
    outputs = await collect(agent("Alice 1", _self_reference_key="alice"))
    await agent.using(self_reference_key="alice/bob").run("Bob 1")
    await agent.using(self_reference_key="alice").run("Alice 2")
    assert [*map(asked, inner.requests)] == [["Alice 1"], ["Bob 1"], ["Alice 1", "Alice 2"]]
    assert all("Tea is a drink." in request.messages[0]["content"] for request in inner.requests)

    derived = outputs.of(ReactEndEvent)[0].origin.memory_key
    assert len(memory.list_history_keys()) == 4
    assert memory.delete("alice")
    assert (len(memory.list_history_keys()), memory.has_history(derived)) == (2, False)
    await agent.run("Bob 2", _self_reference_key="alice/bob")
    await agent.run("Alice 3", _self_reference_key="alice")
    assert [*map(asked, inner.requests[3:])] == [["Bob 1", "Bob 2"], ["Alice 3"]]


def reaching(expert, way):
    """A tool named expert that runs the agent in one of the ways that there are."""

    async def forwarded(question: str, ctx: Context):
        return await ctx.forward(expert(question))

    async def awaited(question: str):
        return (await expert.run(question)).response

    async def in_a_task(question: str):
        return (await asyncio.create_task(expert.run(question))).response

    def blocking(question: str):
        return expert.run_sync(question).response

    async def blocking_the_loop(question: str):
        return expert.run_sync(question).response

    return expert if way == "toolkit" else tool(name="expert")(locals()[way])


WAYS = ["toolkit", "forwarded", "awaited", "in_a_task", "blocking", "blocking_the_loop"]


@pytest.mark.parametrize("named", [{}, {"self_reference_key": "notes"}])
@pytest.mark.parametrize("way", WAYS)
async def test_a_helper_keeps_users_apart_however_it_is_run_and_whatever_its_decorator_says(way, named):
    memory, inner = SelfReference(":memory:"), ScriptedModel(lambda _: "noted")
    expert = plain_expert(inner, self_reference=memory, **named)
    agent = make_agent(relay(), reaching(expert, way), self_reference=memory)
    for user in ("ann", "bob", "ann"):
        await agent.run(user, _self_reference_key=user)
    assert [*map(asked, inner.requests)] == [["ann"], ["bob"], ["ann", "ann"]]
    assert (memory.delete("ann"), memory.delete("bob"), memory.list_history_keys()) == (True, True, [])


@pytest.mark.parametrize("way", ["toolkit", "awaited"])
async def test_a_helper_keeps_conversations_apart_that_have_no_key(way):
    memory, inner = SelfReference(":memory:"), ScriptedModel(lambda _: "noted")
    agent = make_agent(outer := relay(), reaching(plain_expert(inner, self_reference=memory), way))
    ann = await agent.run("ann")
    await agent.run("bob")
    await agent.run("ann again", json.loads(json.dumps(ann.messages[-1:])))
    assert [*map(asked, inner.requests)] == [["ann"], ["bob"], ["ann", "ann again"]]
    known = ann.messages[-1]["agentfn"]["conversation"]
    assert known not in json.dumps([request.messages for request in outer.requests])
    assert (memory.delete(f"conversation/{known}"), len(memory.list_history_keys())) == (True, 1)


@pytest.mark.parametrize("way", ["toolkit", "awaited"])
async def test_a_key_from_using_is_shared(way):
    memory, inner = SelfReference(":memory:"), ScriptedModel(lambda _: "noted")
    expert = plain_expert(inner, self_reference=memory).using(self_reference_key="all")
    agent = make_agent(relay(), reaching(expert, way), self_reference=memory)
    for user in ("ann", "bob"):
        await agent.run(user, _self_reference_key=user)
    assert asked(inner.requests[-1]) == ["ann", "bob"]


async def test_a_helper_keeps_agents_apart_that_are_decorated_for_each_user():
    memory, inner = SelfReference(":memory:"), ScriptedModel(lambda _: "noted")
    expert = plain_expert(inner, self_reference=memory)
    for user in ("ann", "bob", "ann"):
        await make_agent(relay(), expert, self_reference=memory, self_reference_key=user).run(user)
    assert [*map(asked, inner.requests)] == [["ann"], ["bob"], ["ann", "ann"]]


async def test_a_judge_remembers_a_conversation_that_has_no_key():
    inner = ScriptedModel(lambda _: "fine")
    judge = plain_expert(inner, self_reference=SelfReference(":memory:"))

    async def review(ctx, answer):
        await judge.run(answer)

    agent = make_agent(ScriptedModel("one", "two"), hooks=[hook(review=review)])
    await agent.run("go", (await agent.run("go")).messages)
    assert asked(inner.requests[-1]) == ["one", "two"]


async def test_a_helper_remembers_across_the_pause_of_a_run_that_has_no_key():
    inner, ask = ScriptedModel(lambda _: "noted"), Tool("ask", "", external=True)
    model = ScriptedModel([Call("expert", question="one"), Call("ask")], Call("expert", question="two"), "ok")
    agent = make_agent(model, plain_expert(inner, self_reference=SelfReference(":memory:")), ask)
    runs = BackgroundAgent(agent, ":memory:")
    await runs.answer("run", all_given(await runs.run("go", _run_id="run"), "yes"))
    await collect(runs.attach("run"))
    assert asked(inner.requests[-1]) == ["one", "two"]


async def test_a_conversation_keeps_its_id_if_the_turn_is_stopped_and_the_program_adds_a_reply():
    inner = ScriptedModel(lambda _: "noted")
    agent = make_agent(relay(), plain_expert(inner, self_reference=SelfReference(":memory:")))
    first = await agent.using(limits=Limits(model_calls=2)).run("first")
    await agent.run("second", [*first.messages, {"role": "assistant", "content": "Where were we?"}])
    assert (first.status, asked(inner.requests[-1])) == ("limit", ["first", "second"])


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
@pytest.mark.parametrize("blocks", [False, True])
async def test_a_judge_for_whom_no_budget_is_left_passes_no_answer(decorator, blocks):
    judge = plain_expert(ScriptedModel("Bad."), decorator=decorator)

    async def review(ctx, answer):
        await collect(getattr(judge, "stream", judge)(answer))

    hooks = [hook(review=(lambda *given: asyncio.run(review(*given))) if blocks else review)]
    result = await make_agent(ScriptedModel("Rude."), hooks=hooks, limits=Limits(model_calls=1)).run("go")
    assert (result.status, result.response) == ("limit", "")


@pytest.mark.parametrize("way", WAYS[2:])
async def test_an_awaited_agent_has_the_turn_s_deps_hooks_and_budget_and_stays_out_of_the_stream(way):
    notes, inner = [], ScriptedModel(lambda _: Call("whose"))
    expert = plain_expert(inner, toolkit=[whose])
    agent = make_agent(relay(), reaching(expert, way), hooks=[Noting("parent", notes)], deps="mine")
    outputs = await collect(agent.using(limits=Limits(model_calls=3))("go"))
    assert (outputs[-1].status, len(inner.requests)) == ("limit", 2)
    assert inner.requests[1].messages[-1]["content"] == "mine"
    assert {"parent model expert", "parent tool expert"} <= set(notes)
    assert {event.func_name for event in outputs.events} == {"assistant"}


async def test_a_tool_reads_an_agent_that_it_runs_as_any_caller_would():
    async def expert(question: str):
        stream = plain_expert(ScriptedModel("heard"))(question)
        return [event async for event in events_only(stream, root_only=True)][-1].final_response

    assert (await collect(make_agent(relay(), expert)("go"))).results == ["heard"]


async def test_an_agent_that_a_hook_awaits_does_not_run_that_hook_but_keeps_users_apart():
    memory, inner = SelfReference(":memory:"), ScriptedModel(lambda _: "fine")
    judge = plain_expert(inner, self_reference=memory)

    class Judged(Hooks):
        async def before_model(self, ctx, request):
            await judge.run(request.messages[-1]["content"])

    agent = make_agent(ScriptedModel(lambda _: "ok"), hooks=[Judged()], self_reference=memory)
    for user in ("ann", "bob"):
        await agent.run(user, _self_reference_key=user)
    assert [*map(asked, inner.requests)] == [["ann"], ["bob"]]


async def test_an_agent_that_outlives_the_turn_has_its_memory_there_but_not_its_deps_or_budget():
    memory, ended, tasks = SelfReference(":memory:"), asyncio.Event(), []
    noter = plain_expert(once(Call("whose")), toolkit=[whose], self_reference=memory)

    async def note_later(question):
        await ended.wait()
        return await noter.run(question)

    async def expert(question: str):
        tasks.append(asyncio.create_task(note_later(question)))

    agent = make_agent(relay(), expert, self_reference=memory, limits=Limits(model_calls=2))
    await agent.using(deps="Ann's").run("go", _self_reference_key="ann")
    ended.set()
    assert (await tasks[0]).response == "None"
    assert (memory.delete("ann"), memory.list_history_keys()) == (True, [])


@pytest.mark.parametrize(("own", "status"), [(None, "completed"), (LATER, "paused")])
async def test_an_awaited_agent_pauses_only_if_its_own_approver_says_so(own, status):
    memory, risky = SelfReference(":memory:"), tool(name="risky", requires_approval=True)(lambda: "ran")
    helper = plain_expert(once(Call("risky")), toolkit=[risky], self_reference=memory, approve=own)

    async def expert(question: str):
        result = await helper.run(question)
        return f"{result.status} {result.response}"

    outputs = await collect(make_agent(relay(), expert, self_reference=memory, approve=LATER)("go"))
    assert outputs.results[0].startswith(status)
    assert ("cannot pause" in outputs.results[0]) == (own is None)


async def test_each_input_of_map_starts_from_the_stored_conversation_and_none_changes_it(store):
    memory, inner = SelfReference(store), ScriptedModel(lambda _: "noted")
    agent = make_agent(outer := relay(), plain_expert(inner, self_reference=memory), self_reference=memory)
    agent = agent.using(self_reference_key="ann")
    await agent.run("first")
    memory.remember_experience("ann", "Likes tea.")
    before = {key: memory.snapshot_history(key) for key in memory.list_history_keys()}
    results = [result async for result in agent.map(["a", "b", "c"], concurrency=2)]
    expected = [["first", each] for each in "abc"]
    assert [asked(result) for result in results] == sorted(map(asked, inner.requests[1:])) == expected
    assert "Likes tea." in outer.requests[-1].messages[0]["content"]
    assert {key: memory.snapshot_history(key) for key in memory.list_history_keys()} == before


async def test_a_turn_of_map_refuses_a_call_that_it_could_not_come_back_to():
    risky = tool(name="risky", requires_approval=True)(lambda: "ran")
    agent = make_agent(once(Call("risky")), risky, self_reference=SelfReference(":memory:"), approve=LATER)
    (result,) = [result async for result in agent.map(["go"])]
    assert (result.status, "cannot pause" in result.response) == ("completed", True)


async def test_users_do_not_meet_below_a_child_without_memory_or_below_a_fork():
    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return "ok"
        who = asked(request)[0]
        return Call("assistant", message=who) if last["content"] == "sub" else Call("execute_code", code=FORK)

    memory, inner, repl = SelfReference(":memory:"), ScriptedModel(lambda _: "noted"), PyRepl()
    middle = make_agent(relay(), plain_expert(inner, self_reference=memory))
    agent = make_agent(ScriptedModel(reply), middle, *repl.toolset, self_reference=memory)
    for user in ("alice", "bob", "alice"):
        await agent.run(user, _self_reference_key=user)
    repl.close()
    assert [*map(asked, inner.requests)] == [["alice"], ["bob"], ["alice", "alice"]]


async def test_what_a_nested_agent_learns_stays_with_one_user_and_it_cannot_forget_for_all():
    code = "c = runtime.selfref.context; c.remember('Likes milk.'); [c.forget('shared_exp_1'), c.inspect()]"
    memory, repl = SelfReference(":memory:"), PyRepl()
    memory.remember_experience("expert", "Tea is a drink.")
    expert = plain_expert(once(Call("execute_code", code=code)), toolkit=repl.toolset, self_reference=memory)
    outputs = await collect(
        make_agent(relay(), expert, self_reference=memory)("go", _self_reference_key="ann")
    )
    repl.close()
    assert "[False," in outputs.results[0]
    assert "'shared_exp_1', 'text': 'Tea is a drink.'}, {'id': 'exp_1', 'text': 'Likes" in outputs.results[0]
    assert [each["text"] for each in memory.list_context_experiences("expert")] == ["Tea is a drink."]


@pytest.mark.contract
async def test_a_child_s_own_store_keeps_tenants_apart_and_a_delete_in_the_parent_s_reaches_it(
    store, tmp_path
):
    own, inner = SelfReference(store), ScriptedModel(lambda _: "noted")
    agent = make_agent(relay(), plain_expert(inner, self_reference=own)).using(self_reference_key="user 1")
    acme, globex = SelfReference(":memory:"), SelfReference(tmp_path / "globex.db")
    await agent.using(self_reference=acme).run("Acme's")
    await agent.using(self_reference=globex).run("Globex's")
    assert [*map(asked, inner.requests)] == [["Acme's"], ["Globex's"]]
    acme.delete("user 1")
    assert [own.snapshot_history(key)[0]["content"] for key in own.list_history_keys()] == ["Globex's"]


def test_a_delete_opens_the_child_s_store_if_this_process_has_not(tmp_path):
    program = """
        from agentfn import SelfReference, llm_chat
        from agentfn.testing import Call, ScriptedModel
        @llm_chat(ScriptedModel("noted"), self_reference=SelfReference("child.db"))
        def expert(): ...
        model = ScriptedModel(Call("expert"), "ok")
        llm_chat(model, [expert], self_reference=SelfReference("parent.db"))(lambda: None).run_sync(
            _self_reference_key="ann"
        )
    """
    assert run_python(program, cwd=tmp_path).stderr == ""
    assert len(SelfReference(tmp_path / "child.db").list_history_keys()) == 1
    SelfReference(tmp_path / "parent.db").delete("ann")
    assert SelfReference(tmp_path / "child.db").list_history_keys() == []


async def test_a_stored_link_and_a_stored_hand_off_open(tmp_path):
    """The fixture must never be regenerated."""
    with closing(sqlite3.connect(path := tmp_path / "memory.db")) as connection:
        connection.executescript((FORMATS / "memory-1-links.sql").read_text())
    memory, inner = SelfReference(path), ScriptedModel("noted")

    @llm_chat(relay(), toolkit=[plain_expert(inner, self_reference=memory)])
    async def billing(message): ...

    agent = make_agent(ScriptedModel(), handoffs=[billing], self_reference=memory).using(
        self_reference_key="ann"
    )
    assert (await collect(agent.resume()))[-1].agent_name == "billing"
    await billing.using(self_reference=memory, self_reference_key="ann").run("second")
    assert asked(inner.requests[0]) == ["first", "second"]
    assert (memory.delete("ann"), memory.list_history_keys()) == (True, [])


@pytest.mark.parametrize("by", ["signal", "seconds"])
async def test_a_nested_agent_is_aborted_like_its_parent(by):
    runs, signal, memory = [], AbortSignal(), SelfReference(":memory:")

    @tool(idempotent=True)
    async def slow():
        runs.append(1)
        if by == "signal":
            signal.abort("enough")
        else:
            await skip_ahead(600)
        await asyncio.Future()

    expert = plain_expert(once(Call("slow")), toolkit=[slow], self_reference=memory)
    expert = expert.using(self_reference_key="expert")
    agent = make_agent(relay(), expert, limits=Limits(seconds=600 if by == "seconds" else None))
    outputs = await collect(agent("go", _abort_signal=signal))
    cause = {"abort_reason": "enough"} if by == "signal" else {"limit": "seconds"}
    inner, outer = (event.extra for event in outputs.of(ReactEndEvent))
    assert inner.items() >= cause.items() <= outer.items()
    await collect(expert.resume())
    assert runs == [1]


@pytest.mark.parametrize("pause", [0, 0.005])
@pytest.mark.parametrize("observed", [False, True])
async def test_whenever_the_abort_comes_every_start_has_its_end(pause, observed):
    async def slow():
        await asyncio.sleep(0.01)

    def nested(inner):
        agent = plain_expert(once(Call("slow"), Call("assistant", message="?")), toolkit=[slow, inner])
        return with_event_observer(lambda _: asyncio.sleep(pause))(agent) if observed else agent

    agent = make_agent(relay(), nested(make_agent(once(Call("slow")), slow)), stream=False)
    whole = await collect(agent("go"))
    moments = [
        number for number, kind in enumerate(whole.types) if "chunk" not in kind and "delta" not in kind
    ]

    async def aborted_at(moment):
        signal, outputs = AbortSignal(), Outputs()
        async for output in agent("go", _abort_signal=signal):
            outputs.append(output)
            if len(outputs) > moment:
                signal.abort()
            await asyncio.sleep(pause)
        return outputs

    for outputs in await asyncio.gather(*map(aborted_at, moments)):
        for start, end in (("react_start", "react_end"), ("tool_call_start", "tool_call_end")):
            starts, ends = (
                Counter(
                    (e.origin.agent_call_id, e.origin.tool_call_id)
                    for e in outputs.events
                    if e.event_type == kind
                )
                for kind in (start, end)
            )
            assert starts == ends
        assert outputs.end.origin.is_root
    assert other_tasks() == set()


async def test_a_child_s_end_comes_before_its_call_s_even_if_its_tool_will_not_stop():
    release, signal = asyncio.Event(), AbortSignal()

    async def stubborn():
        signal.abort()
        try:
            await asyncio.Future()
        finally:
            await release.wait()

    agent = make_agent(relay(), plain_expert(once(Call("stubborn")), toolkit=[stubborn]))
    outputs = await collect(agent("go", _abort_signal=signal))
    release.set()
    ends = [
        (e.event_type, e.origin.is_root)
        for e in outputs.events
        if e.event_type in ("react_end", "tool_call_end")
    ]
    assert ends == [
        ("tool_call_end", False),
        ("react_end", False),
        ("tool_call_end", True),
        ("react_end", True),
    ]
    assert len(outputs.of(ToolCallStartEvent)) == 2


@pytest.mark.timeout(400)
async def test_many_turns_at_once_each_with_a_nested_agent_and_a_fork_never_see_another_s_data():
    count = sized(30, 1000)
    memory, repl = SelfReference(":memory:", lease_seconds=60), PyRepl(max_interpreters=1)
    starting = asyncio.Semaphore(4)  # each key's cell is a process
    everyone = asyncio.Barrier(2 * count)  # every nested agent and every fork is under way at one moment

    async def look(ctx: Context):
        await everyone.wait()
        return f"{ctx.deps['user']} {ctx.messages[0]['content']}"

    async def split(ctx: Context):
        async with starting:
            await repl.execute(f"runtime.selfref.fork.spawn('sub {ctx.deps['user']}')", event_emitter=ctx)
        return await ctx.deps["fork"]

    class Routing(Hooks):
        async def before_model(self, ctx, request):
            if ctx.agent_name == "expert":
                request.model = ctx.deps["model"]

        async def review(self, ctx, answer):
            if "::fork" in ctx.memory_key:
                ctx.deps["fork"].set_result(answer)

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return last["content"]
        if last["content"].startswith("sub"):
            return Call("look")
        return [Call("split"), Call("expert", question=f"sub {last['content']}")]

    expert = expert_on(ScriptedModel(), toolkit=[look], self_reference=memory)
    agent = make_agent(
        ScriptedModel(), look, split, expert, self_reference=memory, hooks=[Routing()], stream=False
    )

    async def turn(user):
        model = ScriptedModel(reply)
        deps = {"user": user, "model": model, "fork": asyncio.Future()}
        own = agent.using(deps=deps, model=model, self_reference_key=user, template_params={"tenant": user})
        outputs = await collect(own(user))
        assert outputs.results == [f"{user} {user}", f"{user} sub {user}"]
        keys = {event.origin.memory_key for event in outputs.events}
        stored = [memory.snapshot_history(key) for key in keys]
        assert (len(model.requests), sum(map(bool, stored))) == (6, 2)
        return json.dumps(
            [[each.messages for each in model.requests], [e.to_dict() for e in outputs.events], stored]
        )

    users = [f"user-{number:04}" for number in range(count)]
    for user, seen in zip(users, await asyncio.gather(*map(turn, users)), strict=True):
        assert seen.count("user-") == seen.count(user) > 0
    repl.close()
