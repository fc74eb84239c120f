"""Messages that join a turn while it runs."""

import asyncio
import threading
from contextlib import aclosing, nullcontext

import pytest

from agentfn import (
    AbortSignal,
    AuthenticationError,
    ConfigError,
    Inbox,
    Limits,
    OutputError,
    PyRepl,
    SelfReference,
    UserMessageEvent,
    llm_function,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, Outputs, add, collect, image, make_agent
from support.providers.server import call
from support.scenes import ERASE, SECRET, Hide, all_given, contents, hook, pausing

ADD = Call("add", a=1, b=2)


@pytest.fixture
def memory():
    return SelfReference(":memory:")


async def steered(agent, event_type, *messages, then=None):
    """A turn that is sent the messages at its first event of this type."""
    inbox, outputs, signal = Inbox(), Outputs(), AbortSignal()
    async for output in agent("go", _inbox=inbox, _abort_signal=signal):
        outputs.append(output)
        if messages and outputs.types[-1] == event_type:
            assert all(map(inbox.send, messages))
            messages = ()
            if then == "abort":
                signal.abort()
    assert not inbox.send("too late")
    return outputs


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_message_follows_the_tools_results_and_interrupts_nothing(server, api):
    agent = make_agent(server.script(call("add", a=1, b=2), "ok").model(api), add)
    outputs = await steered(agent, "tool_call_start", "one", "two")
    assert contents(outputs.history)[2:] == ["3", "one", "two", "ok"]
    assert [event.message for event in outputs.of(UserMessageEvent)] == outputs.history[3:5]
    at = outputs.types.index("user_message")
    assert outputs.types[at - 1 : at + 3] == [
        "react_iteration_start",
        *["user_message"] * 2,
        "llm_call_start",
    ]


@pytest.mark.parametrize("event_type", ["llm_call_start", "llm_call_end", "react_iteration_end"])
async def test_the_turn_goes_on_if_the_model_has_answered_meanwhile(event_type):
    outputs = await steered(make_agent(ScriptedModel("first", "second")), event_type, "more")
    assert (contents(outputs.history), outputs.text) == (["go", "first", "more", "second"], "second")


async def test_in_the_native_mode_each_reply_is_given():
    agent = make_agent(ScriptedModel("first", "second"), stream=False, enable_event=True)
    outputs = await steered(agent, "llm_call_end", "more")
    assert [str(o.response) for o in outputs if o.type == "response"] == ["first", "second"]


async def test_a_typed_function_gives_the_value_of_its_last_reply():
    @llm_function(ScriptedModel("1", "2"), enable_event=True)
    async def count(what: str) -> int: ...

    assert (await steered(count, "llm_call_end", "Count again.")).text == 2


async def test_an_accepted_message_is_stored_after_an_abort_a_limit_and_a_failure(memory):
    def agent(*replies, **options):
        return make_agent(ScriptedModel(*replies), add, self_reference=memory, **options)

    outputs = await steered(agent("A long reply."), "llm_chunk_arrive", "one", then="abort")
    assert (contents(outputs.history), outputs.text) == (["go", "A lo", "one"], "A lo")
    assert (await collect(agent().resume()))[-1].status == "aborted"
    outputs = await steered(agent(ADD, limits=Limits(model_calls=1)), "tool_call_start", "two")
    assert (outputs[-1].status, outputs.types[-2:]) == ("limit", ["user_message", "react_end"])
    with pytest.raises(AuthenticationError) as raised:
        await steered(agent(AuthenticationError("no")), "llm_call_start", "three")
    assert raised.value.messages == (history := memory.snapshot_history("assistant"))
    assert [text for text in contents(history) if text in ("one", "two", "three")] == ["one", "two", "three"]


async def test_a_message_waits_out_a_pause_behind_the_results(memory, erase):
    agent = pausing(memory, model := ScriptedModel(ERASE, "ok"), erase)
    outputs = await steered(agent, "tool_approval_request", "and then")
    assert (outputs[-1].status, outputs.history[-1]["content"]) == ("paused", "and then")
    await collect(agent.resume(_answers=all_given(outputs[-1], True)))
    assert contents(model.requests[1].messages[-2:]) == ["erased", "and then"]


async def test_a_turn_that_is_left_keeps_the_message_and_its_open_calls(memory):
    agent, inbox = make_agent(ScriptedModel(ADD, "ok"), add, self_reference=memory), Inbox()
    async with aclosing(agent("go", _inbox=inbox)) as turn:
        while (await anext(turn)).event.event_type != "tool_calls_batch_start":
            pass
        assert inbox.send("more")
    assert contents((await collect(agent.resume())).history)[2:] == ["3", "more", "ok"]


async def test_hooks_see_each_message_once_also_under_an_abort():
    seen, signal = [], AbortSignal()

    async def slowly(ctx, message):
        seen.append(message["content"])
        if len(seen) == 2:
            signal.abort()
        await asyncio.sleep(0.01)

    agent, inbox = make_agent(ScriptedModel(), hooks=[Hide(), hook(on_message=slowly)]), Inbox()
    assert inbox.send(f"It is {SECRET}.") and inbox.send("More.")
    outputs = await collect(agent("go", _inbox=inbox, _abort_signal=signal))
    assert seen == contents(outputs.history) == ["go", "It is [card].", "More."]
    assert (outputs[-1].status, SECRET in str([e.to_dict() for e in outputs.events])) == ("aborted", False)


async def test_a_message_that_a_hook_rejects_ends_the_turn_and_the_others_are_kept(memory):
    def strict(ctx, message):
        if message["content"] == "bad":
            raise PermissionError

    agent = make_agent(ScriptedModel(ADD), add, hooks=[hook(on_message=strict)], self_reference=memory)
    with pytest.raises(PermissionError):
        await steered(agent, "tool_call_start", "bad", "bad", "good")
    assert contents(memory.snapshot_history("assistant"))[2:] == ["3", "good"]


async def test_a_message_outlives_a_compaction_that_the_model_asked_for_before_it(memory):
    fields = "goal='g', instruction='i', discoveries=[], completed=[], current_status='s'"
    fields += ", likely_next_work=[], relevant_files_directories=[]"
    compact = Call("execute_code", code=f"runtime.selfref.context.compact({fields})")
    model, repl = ScriptedModel(compact, "ok"), PyRepl()
    await steered(make_agent(model, *repl.toolset, self_reference=memory), "tool_call_end", "more")
    repl.close()
    summary, *_, last = contents(model.requests[1].messages[1:])
    assert ("compacted" in summary, last) == (True, "more")


async def test_children_do_not_take_their_parent_s_messages():
    inner = make_agent(model := ScriptedModel(ADD, "inner done"), add)
    outer = make_agent(ScriptedModel(Call("assistant", message="inner"), "ok"), inner)
    outputs = await steered(outer, "tool_call_start", "more")
    assert ("more" in contents(model.requests[1].messages), outputs.history[-2]["content"]) == (False, "more")


async def test_threads_that_race_with_the_end_lose_no_message():
    for round_number in range(30):
        inbox, accepted = Inbox(), []

        def send(name, inbox=inbox, accepted=accepted, pause=round_number / 20_000):
            for number in range(20):
                accepted.extend([f"{name} {number}"] * inbox.send(f"{name} {number}"))
                threading.Event().wait(pause)

        threads = [threading.Thread(target=send, args=[name]) for name in "ab"]
        for thread in threads:
            thread.start()
        result = await make_agent(ScriptedModel(lambda _: "ok")).run("go", _inbox=inbox)
        for thread in threads:
            thread.join()
        assert sorted(m["content"] for m in result.messages[1:] if m["role"] == "user") == sorted(accepted)
        assert result.messages[-1]["role"] == "assistant"


async def test_what_an_inbox_takes_and_refuses():
    agent, inbox = make_agent(ScriptedModel(lambda _: Reply("ok", delay=0.01))), Inbox()
    assert inbox.send(image(PNG)) and inbox.send({"role": "user", "content": "a dict"})
    for message, kind in [
        ("", ValueError),
        (None, ValueError),
        ({"role": "system", "content": "x"}, TypeError),
    ]:
        with pytest.raises(kind):
            inbox.send(message)
    with pytest.raises(TypeError, match="_inbox must be an Inbox"):
        agent("go", _inbox=[])
    one, two = await asyncio.gather(*(agent.run("go", _inbox=inbox) for _ in "ab"), return_exceptions=True)
    assert (one.messages[1]["content"][0]["type"], one.messages[2]["content"]) == ("image_url", "a dict")
    assert isinstance(two, ConfigError) and "give each turn its own" in str(two)


@pytest.mark.parametrize("is_rejected", [False, True])
async def test_in_the_native_mode_last_messages_neither_lose_a_reply_nor_let_a_rejected_one_out(is_rejected):
    options = {
        "hooks": [hook(review=lambda ctx, answer: "No." if is_rejected else None)],
        "output_retries": 0,
    }
    agent = make_agent(ScriptedModel("reply"), stream=False, enable_event=True, **options)
    inbox, given = Inbox(), []
    with pytest.raises(OutputError) if is_rejected else nullcontext():
        async for output in agent.using(limits=Limits(model_calls=1))("go", _inbox=inbox):
            if output.type == "response":
                given.append(str(output.response))
            elif output.event.event_type == "llm_call_start":
                assert inbox.send("one") and inbox.send("two")
    assert given == ([] if is_rejected else ["reply", ""])
