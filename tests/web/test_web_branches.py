"""Where a turn goes on from. The thread must show the messages that the model gets, and no others."""

import base64
from contextvars import ContextVar

import pytest

from agentfn import Hooks
from support.helpers import PNG, eventually
from support.rigs.stage import Stage, by_header, client_of, parts, serving, texts
from support.stores import rows

in_request = ContextVar("in_request", default=False)


class WorkersHook(Hooks):
    """Like one from a worker's `setup`, it sees a message after the server has stored it."""

    def __init__(self, stage):
        self.stage, self.holds_next = stage, False

    async def on_message(self, ctx, message):
        if self.holds_next:
            self.holds_next = False
            await self.stage.hold()
        if "rude" in str(message["content"]):
            raise ValueError("Mind your words.")
        return message


@pytest.fixture
def hook(stage):
    return WorkersHook(stage)


@pytest.fixture
async def ann(stage, hook, tmp_path):
    async def authenticate(request):
        in_request.set(True)
        return by_header(request)

    async def setup(data):
        return {} if in_request.get() else {"hooks": [hook]}

    with serving(stage, tmp_path / "web.db", authenticate=authenticate, setup=setup) as served:
        async with client_of(served) as client:
            yield client


@pytest.fixture
def abort_early(ann, stage, hook):
    """Sends a message, and aborts its turn before the message is in the history."""

    async def send(text, steering=None, **more):
        hook.holds_next = True
        stage.holding.clear()
        run_id = await ann.start(text, **more)
        await eventually(stage.holding.is_set)
        if steering:
            assert (await ann.post(f"runs/{run_id}/send", {"text": steering})).json == {"sent": True}
        assert (await ann.post("threads/t/abort")).status == 204

    return send


async def asked(ann):
    return [p["text"] for turn in await ann.turns() for p in turn["parts"] if p["kind"] == "user"]


def heard(stage):
    messages = stage.model.requests[-1].messages
    return [line for m in messages if m["role"] == "user" for line in m["content"].split("\n")]


@pytest.mark.parametrize("before", ["one", "refund"])
async def test_the_model_gets_the_messages_of_turns_that_were_aborted_before_they_began(
    ann, stage, abort_early, before
):
    await ann.say(before)
    await abort_early("two", steering="hurry")
    await abort_early("three")
    await ann.say("four", message_id="m")
    assert heard(stage) == await asked(ann) == [before, "two", "hurry", "three", "four"]
    await ann.say("edited", message_id="m")
    await ann.say("five")
    assert heard(stage) == await asked(ann) == [before, "two", "hurry", "three", "edited", "five"]
    assert stage.refunds == []


async def test_an_edit_that_was_aborted_before_it_began_keeps_its_place_and_its_files(
    ann, stage, abort_early
):
    await ann.say("one", message_id="m")
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    await abort_early("edited", message_id="m", files=[{"url": url}])
    await ann.say("two")
    (message,) = stage.model.requests[-1].messages[1:]
    assert [part.get("text") or part["image_url"]["url"] for part in message["content"]] == [
        "edited",
        url,
        "two",
    ]
    assert await asked(ann) == ["edited", "two"]


async def test_a_message_that_is_in_the_history_comes_once_though_its_turn_called_no_model(tmp_path):
    async def instructions(ctx):
        await stage.hold()
        return "Help."

    stage = Stage(instructions=instructions)
    with serving(stage, tmp_path / "web.db") as served:
        async with client_of(served) as ann:
            await ann.start("one")
            await eventually(stage.holding.is_set)
            await ann.post("threads/t/abort")
            stage.released.set()
            await ann.say("two")
            assert parts((await ann.turns())[0], "step") == []
    assert stage.seen == ["one", "two"]


async def test_a_turn_that_failed_before_it_began_gives_way_to_the_next(ann, stage):
    await ann.say("one")
    assert (await ann.say("rude"))["status"] == "failed"
    assert await asked(ann) == ["one", "rude"]
    await ann.say("fail")
    await ann.say("two")
    assert heard(stage) == await asked(ann) == ["one", "fail", "two"]


async def test_an_abort_takes_no_message_past_a_worker_s_hook(ann, stage, abort_early):
    await abort_early("rude")
    assert (await ann.say("one"))["status"] == "failed"
    await ann.say("two")
    assert [request.messages[1:] for request in stage.model.requests] == [
        [{"role": "user", "content": "two"}]
    ]
    assert texts(*await ann.turns()) == ["two", "You said: two"]


async def test_an_edit_stores_what_is_new_and_no_copy_of_the_history(ann, stage, tmp_path):
    def stored():
        tables = rows(tmp_path / "web.db", "SELECT name FROM sqlite_master WHERE type = 'table'")
        return sum(len(str(rows(tmp_path / "web.db", f"SELECT * FROM {name}"))) for (name,) in tables)

    history = [f"{number} {'word ' * 40}" for number in range(20)]
    for text in history:
        await ann.say(text)
    before = stored()
    await ann.say("first", message_id="m")
    between = stored()
    await ann.say("again", message_id="m")
    assert heard(stage) == [*history, "again"]
    assert stored() - between < between - before + 1000


async def test_any_branch_can_be_read_and_go_on(ann, stage):
    async def branch(run_id):
        answer = (await ann.get(f"threads/t?turn={run_id}")).json
        return texts(*answer["turns"])[::2], [turn.get("branches") for turn in answer["turns"]]

    root = (await ann.say("one"))["run_id"]
    first = (await ann.say("two", message_id="m"))["run_id"]
    leaf = (await ann.say("three"))["run_id"]
    second = (await ann.say("deux", message_id="m"))["run_id"]
    assert await branch(first) == (["one", "two", "three"], [None, [first, second], None])
    assert await branch(root) == (["one", "deux"], [None, [first, second]])
    last = await ann.say("four", after=leaf, request_id="r")
    assert await ann.start("four", after=leaf, request_id="r") == last["run_id"]
    assert stage.seen[::2] == texts(*await ann.turns())[::2] == ["one", "two", "three", "four"]
    assert (await ann.get(f"threads/t?turn={second}")).json["last_run"] == last["run_id"]
    elsewhere = (await ann.say("hi", "other"))["run_id"]
    assert (await ann.get(f"threads/t?turn={elsewhere}")).json["field"] == "turn"
    assert (await ann.post("runs", {"thread": "t", "text": "x", "after": elsewhere})).json["field"] == "after"
