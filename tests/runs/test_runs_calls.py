"""What a run keeps of the call that has started it, and which calls it refuses."""

import asyncio
import base64
import itertools
from functools import partial, reduce

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    AgentError,
    BackgroundAgent,
    ConfigError,
    Context,
    Document,
    Hooks,
    Limits,
    SelfReference,
    llm_chat,
    with_event_observer,
)
from agentfn.integrations.temporal import RemoteAgent
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, collect, make_agent
from support.rigs.sites import by_round, on, until
from support.scenes import ERASE, FORK, LOCATE, SECRET, Hide, all_given, contents, hook

pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")

HISTORY = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]


async def test_a_run_id_names_one_call(site):
    remote = await site.serve(model := ScriptedModel("for ann"))
    call = {"message": "go", "_run_id": site.id, "_self_reference_key": "ann", "_run_data": {"user": "ann"}}
    first = await remote.run(**call)
    for other, words in [
        ({"_self_reference_key": "bob"}, "memory key"),
        ({"_self_reference_key": None}, "memory key"),
        ({"message": "stop"}, "message"),
        ({"_run_data": {"user": "bob"}}, "_run_data"),
        ({"history": HISTORY}, "history"),
        ({"_template_params": {"who": "Bob"}}, "template values"),
        ({"_answers": {"id": True}}, "_answers"),
    ]:
        with pytest.raises(ConfigError, match=f"was started with (another|other) {words}; "):
            await remote.run(**call | other)
    assert ((await remote.run(**call)).messages, len(model.requests)) == (first.messages, 1)


async def test_a_call_is_the_same_although_a_hook_stamps_each_message_anew(site):
    numbers = itertools.count()
    stamp = hook(
        on_message=lambda ctx, message: message | {"content": f"{message['content']} {next(numbers)}"}
    )
    remote = await site.serve(ScriptedModel("ok"), hooks=[stamp])
    assert [(await remote.run("go", _run_id=site.id)).response for _ in range(2)] == ["ok", "ok"]
    with pytest.raises(ConfigError, match="another message"):
        await remote.run("stop", _run_id=site.id)


@pytest.mark.parametrize(
    "options", [{"self_reference": SelfReference(":memory:")}, {"self_reference_key": "a"}]
)
async def test_users_of_a_setup_do_not_share_the_agent_s_own_key(site, options):
    remote = await site.serve(by_round("ok"), worker={"setup": lambda user: {"deps": user}}, **options)
    with pytest.raises(ConfigError, match="_self_reference_key"):
        await remote.run("I am Ann.", _run_data="ann")
    for user in ("ann", "bob"):
        assert len((await remote.run("hi", _run_data=user, _self_reference_key=user)).messages) == 2


async def test_a_setup_may_give_the_key_and_using_may_share_one():
    agent = make_agent(ScriptedModel(lambda _: "ok"), self_reference=SelfReference(":memory:"))
    apart = BackgroundAgent(agent, setup=lambda user: {"self_reference_key": user})
    shared = BackgroundAgent(agent.using(self_reference_key="team"), setup=lambda user: {"deps": user})
    results = [await runs.run("hi", _run_data=user) for runs in (apart, shared) for user in ("ann", "bob")]
    assert [len(result.messages) for result in results] == [2, 2, 2, 4]


class Mask(Hooks):
    def __init__(self, word, seen=None):
        self.word, self.seen = word, [] if seen is None else seen

    def on_message(self, ctx, message):
        self.seen.append(message["content"])
        return message | {"content": message["content"].replace(self.word, "*")}


@pytest.mark.parametrize("by", ["using", "setup"])
async def test_hooks_of_one_class_with_different_settings_both_run_and_a_shared_one_runs_once(site, by):
    go = asyncio.Event()

    async def wait():
        await go.wait()

    site.define(model := by_round(Call("wait"), "ok"), wait)
    client = site.client(site.agent.using(hooks=[clients := Mask("all"), Mask("ann")]))
    hooks = [workers := Mask("all"), Mask("bob")]
    site.agent = site.agent.using(hooks=hooks) if by == "using" else site.agent
    worker = await site.serve(worker={"setup": lambda _: {"hooks": hooks}} if by == "setup" else {})
    await until("tool_call_start", (client if site.address else worker)("ann and bob", _run_id=site.id))
    assert await client.send(site.id, "all of ann and bob")
    go.set()
    await collect(client.attach(site.id))
    first, *_, last = contents(model.requests[-1].messages[1:])
    assert (first, last) == ("* and *" if site.address else "ann and *", "* of * and *")
    assert by == "setup" or len(clients.seen + workers.seen) == 2


class Opaque:
    """Its word is in no `__dict__`, and it refuses to be copied, as does a native object."""

    __slots__ = ("word",)

    def __init__(self, word):
        self.word = word

    def __reduce__(self):
        raise TypeError


class MaskFrom(Hooks):
    def __init__(self, box):
        self.box = box

    def on_message(self, ctx, message):
        box = self.box
        while not isinstance(box, str):
            box = box[0] if isinstance(box, list) else box() if callable(box) else box.word
        return message | {"content": message["content"].replace(box, "*") + "!"}


@pytest.mark.parametrize(
    "boxed",
    [
        Opaque,
        lambda word: reduce(lambda box, _: [box], range(30), word),
        lambda word: partial(lambda word: word, word),
        lambda word: lambda *, word=word: word,
        lambda word: type("Box", (), {"word": word})(),
    ],
)
async def test_hooks_that_may_differ_both_run_and_one_object_runs_once(site, boxed):
    hold, shared = asyncio.Event(), MaskFrom(boxed("all"))

    async def wait():
        await hold.wait()

    site.define(model := by_round(Call("wait"), "ok"), wait)
    client = site.client(site.agent.using(hooks=[shared, MaskFrom(boxed("ann"))]))
    site.agent = site.agent.using(hooks=[shared, MaskFrom(boxed("bob"))])
    await until("tool_call_start", (await site.serve())("go", _run_id=site.id))
    assert await client.send(site.id, "all of ann and bob")
    hold.set()
    await collect(client.attach(site.id))
    assert model.requests[-1].messages[-1]["content"] == "* of * and *!!!"


async def test_a_hook_that_setup_makes_anew_sees_a_message_once():
    seen = []
    runs = BackgroundAgent(
        make_agent(ScriptedModel("ok")), ":memory:", lambda _: {"hooks": [Mask("a", seen)]}
    )
    await runs.run("go")
    assert seen == ["go"]


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (lambda agent: agent.using(toolkit=[], limits=Limits(tokens=1)), "limits, toolkit"),
        (lambda agent: agent.using(deps=None).using(max_tool_calls=1), "deps, max_tool_calls"),
        (lambda agent: agent.using(approve=lambda call: False, instructions="No."), "approve, instructions"),
        (lambda agent: agent.using(hooks=[Hide()]), "hooks"),
        (with_event_observer(print), "an event observer"),
    ],
)
def test_what_cannot_travel_to_a_worker_is_refused_at_once(change, names):
    agent = make_agent(ScriptedModel(), add, limits=Limits(tokens=9), hooks=[Hide()])
    with pytest.raises(ConfigError, match=f"^{names} cannot travel"):
        RemoteAgent(change(agent), temporal="127.0.0.1:1", memory="postgresql://127.0.0.1:1/none")


@pytest.mark.parametrize("site_kind", on("temporal postgres"))
async def test_what_a_run_can_carry_is_taken(site):
    await site.serve(by_round("ok"), add)
    travelling = {"self_reference_key": "ann", "approve": LATER, "return_mode": "raw", "hooks": [Mask("a")]}
    assert (await site.client(site.agent.using(**travelling)).run("go")).response == "ok"


class Redact(Hooks):
    def redact(self, text):
        return text.replace(SECRET, "[card]")


@pytest.mark.parametrize("by", ["decorator", "setup"])
async def test_nothing_that_a_client_stores_holds_what_is_redacted(tmp_path, erase, by):
    began, go = asyncio.Event(), asyncio.Event()

    async def wait():
        began.set()
        await go.wait()

    model = ScriptedModel([ERASE, *[Call("locate")] * 3], Call("wait"), ERASE, "ok", ERASE, ERASE, ERASE)

    @llm_chat(model, toolkit=[erase, LOCATE, wait], approve=LATER, hooks=[Redact()] * (by == "decorator"))
    async def clerk(message, notes=None, history=None):
        """Help {who}."""

    setup = None if by == "decorator" else lambda _: {"hooks": [Redact()]}
    text, file = f"Card {SECRET}.", Document(SECRET.encode())
    values = {"template_params": {"who": text, "for_helpers": text}, "self_reference_key": "ann"}
    async with BackgroundAgent(clerk.using(**values), tmp_path / "runs.db", setup) as runs:
        history = [{"role": "user", "content": text}, {"role": "assistant", "content": text}]
        result = await runs.run({"a": text}, [file, text], history, _run_id="1")
        answers = [text, text, [{"card": text}, file], ValueError(text)]
        await runs.answer("1", {call.id: each for call, each in zip(result.pending, answers, strict=True)})
        await began.wait()
        assert await runs.send("1", text)
        go.set()
        paused = (await collect(runs.attach("1")))[-1]
        assert (await runs.run(text, _answers=all_given(paused, text))).response == "ok"
        await runs.run("go", _run_id="2", _approve=lambda call: LATER if len(model.requests) > 5 else text)
        await runs.abort("2", text)
        (signal := AbortSignal()).abort(text)
        await runs.run("go", _abort_signal=signal)
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*"))
    assert [form for form in (SECRET.encode(), base64.b64encode(SECRET.encode())) if form in stored] == []
    assert "Card [card]." in (await collect(runs.attach("2"))).end.extra["abort_reason"]


async def test_a_failed_setup_stores_nothing_that_is_redacted(tmp_path):
    calls = itertools.count()

    def setup(run_data):
        if next(calls):
            raise LookupError(f"{SECRET} was declined")

    runs = BackgroundAgent(make_agent(ScriptedModel(), hooks=[Redact()]), tmp_path / "runs.db", setup)
    with pytest.raises(AgentError, match=r"\[card\] was declined"):
        await runs.run("go")
    assert SECRET.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*"))


async def test_a_fork_gets_the_arguments_that_a_hook_has_left_in_the_message(new_repl):
    def reply(request):
        is_first = len(request.messages) == 2
        return Call("execute_code", code=FORK) if is_first else "ok"

    @llm_chat(model := ScriptedModel(reply), toolkit=new_repl().toolset, hooks=[Mask("1234")])
    async def clerk(message, city, pin=None):
        """Help."""

    await BackgroundAgent(clerk, ":memory:").run("go", "Oslo", "1234")
    assert model.requests[1].messages[-1]["content"].endswith("message: sub\ncity: Oslo")


async def test_a_run_that_a_turn_starts_has_a_key_under_that_turn_s_and_its_redaction(tmp_path):
    memory, inner = SelfReference(tmp_path / "runs.db"), ScriptedModel(lambda _: "noted")
    runs = BackgroundAgent(make_agent(inner, self_reference=memory, hooks=[hook(redact=str.strip)]))

    async def delegate(ctx: Context):
        return (await runs.run(f"{ctx.memory_key} {SECRET}")).response

    model = ScriptedModel(
        lambda request: "ok" if request.messages[-1]["role"] == "tool" else Call("delegate")
    )
    outer = make_agent(model, delegate, self_reference=memory, hooks=[Redact()], name="outer")
    for user in ("ann", "bob", "ann"):
        await outer.run("go", _self_reference_key=user)
    assert [contents(request.messages[1:]) for request in inner.requests] == [
        ["ann [card]"],
        ["bob [card]"],
        ["ann [card]", "noted", "ann [card]"],
    ]
    runs = BackgroundAgent(make_agent(inner, self_reference=memory))
    assert "cannot take this turn's redact hooks along" in (await collect(outer("go"))).results[-1]
