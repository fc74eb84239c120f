"""Turns that wait for an approval or for an external tool, with no process waiting."""

import asyncio
import json
import pickle
import subprocess
import sys
from contextlib import aclosing

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    ConfigError,
    FileToolset,
    Limits,
    PausedError,
    PendingCall,
    PyRepl,
    SelfReference,
    ServerError,
    Tool,
    ToolApprovalRequestEvent,
    ToolError,
    llm_chat,
    llm_function,
    tool,
)
from agentfn.testing import Call, ScriptedModel
from support.clock import skip_ahead
from support.helpers import PNG, Outputs, add, collect, image, make_agent, other_tasks
from support.rigs.sites import by_round
from support.scenes import COST, ERASE, LOCATE, SECRET, Hide, all_given, contents, hook, pausing, priced


@pytest.fixture
def memory():
    return SelfReference(":memory:")


@pytest.mark.contract
async def test_the_rest_of_the_batch_finishes_and_another_process_goes_on(store, erase):
    async def slow():
        await asyncio.sleep(0.05)
        return "slow"

    first = await collect(pausing(SelfReference(store), [[ERASE, Call("slow")]], erase, slow)("go"))
    (call,) = first[-1].pending
    assert call == PendingCall(
        call.id, "approval", "erase", "call_1", {"path": "home", "force": False}, "assistant"
    )
    assert (first[-1].status, first.text, first.results[1], erase.done) == ("paused", "", "slow", [])
    assert first.of(ToolApprovalRequestEvent)[0].id == first.end.extra["pending"][0]["id"] == call.id
    assert (first.types[-2:], other_tasks()) == (["tool_call_end", "react_end"], set())

    memory = SelfReference(store, wait_timeout=0)
    assert memory.pending("ann") == [call]
    second = await collect(pausing(memory, ["Gone."], erase, slow).resume(_answers={call.id: True}))
    assert (second[-1].status, second.results, erase.done) == ("completed", ["erased", "slow"], ["home"])
    assert (second[-1].pending, memory.pending("ann"), second.of(ToolApprovalRequestEvent)) == ([], [], [])


async def test_an_approver_decides_on_some_calls_and_puts_others_off(memory, erase):
    calls = [Call("erase", path=path) for path in ("tmp", "a", "b", "c")]
    agent = pausing(memory, [calls, "ok"], erase, approve=lambda c: c.arguments["path"] == "tmp" or LATER)
    a, b, c = (await agent.run("go")).pending
    outputs = await collect(agent.resume(_answers={b.id: "Keep b."}))
    assert (outputs[-1].pending, outputs.types.count("tool_call_start")) == ([a, c], 1)
    assert (await collect(agent.resume()))[-1].pending == [a, c]
    outputs = await collect(agent.resume(_answers={a.id: False, b.id: True, c.id: True}))
    assert (erase.done, "refused" in outputs.results[1], "Keep b." in outputs.results[2]) == (
        ["tmp", "c"],
        True,
        True,
    )


async def test_a_wrong_answer_changes_nothing(memory, erase):
    agent = pausing(memory, [ERASE, "ok"], erase)
    (call,) = (await agent.run("go")).pending
    for answers, kind, words in [
        ({call.id: True, "call_1": True}, ValueError, "has the id 'call_1'"),
        ({call.id: 1}, TypeError, "True, False or a reason"),
        ({call.id: None}, TypeError, "not NoneType"),
        ({1: True}, TypeError, "by the id"),
        ([call.id], TypeError, "_answers must be a dict"),
    ]:
        with pytest.raises(kind, match=words):
            await collect(agent.resume(_answers=answers))
    with pytest.raises(ValueError, match="'bob' has the id"):
        await collect(agent.resume(_answers={call.id: True}, _self_reference_key="bob"))
    assert (memory.pending("ann"), erase.done) == ([call], [])


async def test_an_answer_is_not_for_a_later_call_with_the_same_provider_id(memory, erase):
    first = await pausing(memory, [ERASE], erase).run("go")
    second = (await collect(pausing(memory, [ERASE], erase).resume(_answers=all_given(first, True))))[-1]
    third = (await collect(pausing(memory, [], erase).resume(_answers=all_given(first, True))))[-1]
    assert first.pending[0].tool_call_id == second.pending[0].tool_call_id
    assert (third.pending, erase.done) == (second.pending, ["home"])


async def test_a_repeat_is_still_known_after_the_history_has_been_replaced(memory, erase):
    agent = pausing(memory, [ERASE, "ok"], erase)
    answers = all_given(await agent.run("go"), True)
    await collect(agent.resume(_answers=answers))
    memory.replace_history("ann", [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}])
    assert ((await collect(agent.resume(_answers=answers))).text, erase.done) == ("b", ["home"])


async def test_the_first_answer_counts_even_if_its_reader_leaves(memory, erase):
    agent = pausing(memory, [ERASE, "ok"], erase)
    result = await agent.run("go")
    async with aclosing(agent.resume(_answers=all_given(result, False))) as turn:
        await anext(turn)
    outputs = await collect(agent.resume(_answers=all_given(result, True)))
    assert ("refused" in outputs.results[0], erase.done) == (True, [])


ANSWERER = """
import asyncio, sys
from agentfn import LATER, SelfReference, llm_chat, tool
from agentfn.testing import ScriptedModel

@tool(requires_approval=True)
def erase(path: str):
    print("ran")

@llm_chat(ScriptedModel("ok"), [erase], self_reference=SelfReference(sys.argv[1]), self_reference_key="ann")
async def assistant(message): ...

async def main():
    async for output in assistant.resume(_answers={sys.argv[2]: True}):
        pass
    print(output.response)

print("ready", flush=True)
input()
asyncio.run(main())
"""


@pytest.mark.contract
async def test_processes_that_answer_at_once_run_the_call_once(store, erase):
    (call,) = (await pausing(SelfReference(store), [ERASE], erase).run("go")).pending
    command, pipes = [sys.executable, "-c", ANSWERER, store, call.id], {"stdin": -1, "stdout": -1}
    processes = [subprocess.Popen(command, text=True, **pipes) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in processes) == ["ok\n", "ok\n", "ran\nok\n"]


async def test_when_and_validation_are_checked_again(memory):
    @tool(requires_approval=True, when=lambda ctx: ctx.deps)
    def erase(path: str):
        raise AssertionError("it ran")

    @tool(name="erase", requires_approval=True)
    def stricter(path: int):
        raise AssertionError("it ran")

    for later, deps, told in [(erase, False, "no tool named"), (stricter, True, "integer")]:
        result = await pausing(memory, [ERASE], erase).using(deps=True).run("go")
        agent = pausing(memory, ["ok"], later).using(deps=deps)
        assert told in (await collect(agent.resume(_answers=all_given(result, True)))).results[-1]


async def test_a_refusal_holds_though_the_tool_no_longer_needs_approval(memory, erase):
    result = await pausing(memory, [ERASE], erase).run("go")
    free = Tool("erase", "", erase)
    outputs = await collect(pausing(memory, ["ok"], free).resume(_answers=all_given(result, False)))
    assert ("refused" in outputs.results[0], erase.done) == (True, [])


@pytest.mark.parametrize(
    ("answer", "told"),
    [("Oslo", "Oslo"), ({"lat": 59}, '{"lat":59}'), (None, "null"), (ToolError("No GPS."), "Error: No GPS.")],
)
async def test_an_external_call_s_answer_is_its_result(memory, answer, told):
    agent = pausing(memory, [Call("locate", exact=True), "ok"], LOCATE, approve=None)
    (call,) = (await agent.run("go")).pending
    assert (call.kind, call.arguments) == ("external", {"exact": True})
    assert (await collect(agent.resume(_answers={call.id: answer}))).results == [told]


async def test_a_subclass_s_own_attribute_does_not_make_it_external():
    class Api(Tool):
        external = True

        async def run(self):
            return "ran"

    outputs = await collect(make_agent(ScriptedModel(Call("api"), "ok"), Api("api", "Call it."))("go"))
    assert (outputs.results, outputs.text) == (["ran"], "ok")


async def test_an_external_tool_may_need_approval_first_and_give_an_image(memory):
    camera = Tool("camera", "Take a photo.", external=True, requires_approval=True)
    agent = pausing(memory, [Call("camera"), "ok"], camera)
    (first,) = (await agent.run("go")).pending
    (second,) = (await collect(agent.resume(_answers={first.id: True})))[-1].pending
    outputs = await collect(agent.resume(_answers={first.id: True, second.id: image(PNG)}))
    assert (first.kind, second.kind) == ("approval", "external")
    assert outputs.history[-2]["content"][1]["type"] == "image_url"


async def test_hooks_stand_around_an_external_call_and_cannot_retry_its_wait(tmp_path):
    async def retry(ctx, call, run):
        for _ in range(3):
            try:
                async with asyncio.TaskGroup() as group:
                    task = group.create_task(run())
                return task.result()
            except Exception:
                continue
        return "gave up"

    hooks = [Hide(), hook(around_tool=retry)]
    agent = pausing(SelfReference(tmp_path / "m.db"), [Call("locate"), "ok"], LOCATE, hooks=hooks)
    outputs = await collect(agent.resume(_answers=all_given(await agent.run("go"), SECRET)))
    assert outputs.results == ["[card]"]
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_an_external_tool_has_no_function():
    with pytest.raises(ConfigError, match="external, so it takes parameters"):
        Tool("add", "", add, external=True)
    with pytest.raises(ConfigError, match="cannot be run here"):
        asyncio.run(LOCATE.run())


async def test_pausing_needs_somewhere_to_keep_the_turn(erase):
    @llm_function(ScriptedModel(ERASE), [erase], approve=lambda call: LATER)
    async def function() -> str: ...

    inner = make_agent(ScriptedModel(ERASE), erase, approve=LATER)
    for turn in (
        make_agent(ScriptedModel(), erase, approve=LATER)("go"),
        make_agent(ScriptedModel(Call("locate")), LOCATE)("go"),
        make_agent(ScriptedModel(Call("assistant", message="go")), inner)("go"),
        make_agent(ScriptedModel())("go", _answers={"a": True}),
        function.stream(),
    ):
        with pytest.raises(ConfigError, match="Pausing needs"):
            await collect(turn, outputs := Outputs())
        own = [event.event_type for event in outputs.events if event.origin.is_root]
        assert own.count("tool_call_start") == own.count("tool_call_end")
    assert erase.done == []


async def test_a_new_message_or_history_must_answer_all_that_is_pending(memory, erase):
    agent = pausing(memory, [[ERASE, Call("locate")]], erase, LOCATE)
    result = await agent.run("go")
    one = {result.pending[0].id: True}
    for turn in (agent("next"), agent("next", _answers=one), agent("next", []), agent.resume([])):
        with pytest.raises(PausedError, match=r"waits for erase \(id \w+\), locate") as raised:
            await collect(turn)
        assert pickle.loads(pickle.dumps(raised.value)).pending == result.pending
    with pytest.raises(PausedError):
        memory.replace_history("ann", [])
    assert (memory.snapshot_history("ann"), memory.pending("ann")) == (result.messages, result.pending)
    assert (memory.delete("ann"), memory.pending("ann"), erase.done) == (True, [], [])


@pytest.mark.parametrize("history", ["none", "the result's", "another"])
async def test_with_its_answers_a_new_message_follows_their_results(memory, erase, history):
    agent = pausing(memory, model := ScriptedModel(ERASE, "ok"), erase)
    result = await agent.run("go")
    other = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    given = {"none": None, "the result's": result.messages, "another": other}[history]
    last = await agent.run("next", given, _answers=all_given(result, True))
    before = ["hi", "hello"] if history == "another" else ["go", None, "erased"]
    assert (contents(model.requests[-1].messages[1:]), erase.done) == ([*before, "next"], ["home"])
    assert memory.snapshot_history("ann") == last.messages
    assert contents(memory.list_transcripts("ann")[0])[:3] == ["go", None, "erased"]


async def test_a_paused_turn_stays_with_the_agent_that_had_it_and_a_new_one_does_not(memory, erase):
    @llm_chat(ScriptedModel(ERASE, "Billing here.", ERASE), [erase])
    async def billing(message):
        """Bill."""

    transfer = Call("transfer_to_billing")
    agent = pausing(memory, [transfer, transfer, "Front desk."], handoffs=[billing])
    result = await agent.run("go")
    assert (result.agent_name, result.pending[0].agent_name) == ("billing", "billing")
    assert (await collect(agent.resume(_answers=all_given(result, True)))).text == "Billing here."
    last = await agent.run("next", _answers=all_given(await agent.run("again"), True))
    assert (last.response, last.agent_name, erase.done) == ("Front desk.", "assistant", ["home"] * 2)


async def test_an_abort_of_the_resumed_turn_ends_the_wait(memory, erase):
    agent, signal = pausing(memory, [[ERASE, ERASE], "ok"], erase), AbortSignal()
    await agent.run("go")
    async for output in agent.resume(_abort_signal=signal):
        signal.abort()
        last = output
    assert (last.status, last.pending, memory.pending("ann")) == ("aborted", [], [])
    assert ((await agent.run("next")).response, erase.done) == ("ok", [])


async def test_a_failure_after_the_answer_can_be_resumed(memory, erase):
    agent = pausing(memory, [ERASE, ServerError("down"), "ok"], erase)
    with pytest.raises(ServerError):
        await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    assert ((await collect(agent.resume())).text, erase.done) == ("ok", ["home"])


async def test_what_was_spent_before_a_pause_still_counts(memory, erase):
    inner = make_agent(priced(ERASE, "inner done"), erase)
    outer = pausing(memory, priced(Call("assistant", message="go"), "ok"), inner)
    result = await outer.run("go")
    last = (await collect(outer.resume(_answers=all_given(result, True))))[-1]
    assert (result.cost, last.cost, last.usage.total_tokens) == (2 * COST, 4 * COST, 4400)

    agent = pausing(memory, priced(ERASE, "ok"), erase, limits=Limits(model_calls=1))
    outputs = await collect(agent.resume(_answers=all_given(await agent.run("again"), True)))
    assert (outputs[-1].status, outputs.end.extra["limit"]) == ("limit", "model_calls")
    assert (await agent.run("a new turn has a new budget")).status == "completed"


async def test_time_counts_only_while_the_turn_is_not_paused(memory, erase):
    agent = pausing(memory, [ERASE, "ok"], erase, limits=Limits(seconds=60))
    result = await agent.run("go")
    await skip_ahead(61)
    assert (await collect(agent.resume(_answers=all_given(result, True))))[-1].status == "completed"

    slow = hook(before_model=lambda ctx, request: skip_ahead(60))
    agent = pausing(memory, [ERASE, "late"], erase, hooks=[slow])
    answers = all_given(await agent.run("go"), True)
    outputs = await collect(agent.using(limits=Limits(seconds=100)).resume(_answers=answers))
    assert outputs.end.extra["limit"] == "seconds"


async def test_a_nested_agent_goes_on_where_it_was_and_is_approved_once(memory, erase):
    asked = []
    inner = make_agent(model := ScriptedModel([ERASE, Call("add", a=1, b=2)], "inner done"), erase, add)
    guarded = tool(requires_approval=True, timeout=60)(inner)

    def approve(call):
        asked.append(call.tool_name)
        return call.tool_name == "assistant" or LATER

    outer = pausing(memory, [Call("assistant", message="go"), "ok"], guarded, approve=approve)
    outputs = await collect(outer.resume(_answers=all_given(await outer.run("go"), True)))
    assert (outputs.results, asked) == (["inner done"], ["assistant", "erase"])
    assert contents(model.requests[1].messages[1:]) == ["go", None, "erased", "3"]


async def test_a_nested_agent_s_own_key_stays_free_and_keeps_every_turn(memory, erase):
    def reply(request):
        last = request.messages[-1]
        return ERASE if last["content"] == "erase" else f"after {last['content']}"

    inner = make_agent(ScriptedModel(reply), erase, self_reference=memory).using(self_reference_key="shared")
    outer = pausing(memory, [Call("assistant", message="erase"), "ok"], inner)
    result = await outer.run("go")
    assert (memory.pending("shared"), (await inner.run("hello")).response) == ([], "after hello")
    assert (await collect(outer.resume(_answers=all_given(result, True)))).results == ["after erased"]
    told = contents(memory.snapshot_history("shared"))
    assert told[3:] == ["hello", "after hello", "erase", None, "erased", "after erased"]


async def test_a_fork_and_a_forwarded_agent_cannot_pause(memory, erase):
    async def consult(event_emitter):
        return await event_emitter.forward(make_agent(inner, erase, LOCATE)("go"))

    inner = ScriptedModel([ERASE, Call("locate")], "inner done")
    result = await pausing(memory, [Call("consult"), "ok"], consult).run("go")
    assert ["cannot pause" in text for text in contents(inner.requests[1].messages[-2:])] == [True, True]

    spawn = Call("execute_code", code="f = runtime.selfref.fork; f.spawn('erase'); f.gather_all()")
    model, repl = ScriptedModel(spawn, ERASE, "fork done", "ok"), PyRepl()
    last = await pausing(memory, model, erase, *repl.toolset).run("go")
    repl.close()
    assert "cannot pause" in model.requests[2].messages[-1]["content"]
    assert (result.status, last.status, erase.done) == ("completed", "completed", [])


async def test_a_pause_keeps_the_repl_s_variables_and_the_request_as_it_was(memory, erase):
    cells = [Call("execute_code", code=code) for code in ("x = 41", "x + 1")]
    model, repl = ScriptedModel(cells[0], ERASE, cells[1], "ok"), PyRepl()
    agent = pausing(memory, model, erase, *repl.toolset)
    outputs = await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    repl.close()
    assert ("42" in outputs.results[2], "<resumed>" in json.dumps(outputs.history)) == (True, False)
    assert model.requests[2].messages[:-2] == model.requests[1].messages


async def test_a_message_that_comes_with_the_answers_is_not_told_of_a_lost_repl(memory, erase):
    model, repl = ScriptedModel(ERASE, "ok"), PyRepl()
    agent = pausing(memory, model, erase, *repl.toolset)
    await agent.run("never mind", _answers=all_given(await agent.run("go"), False))
    repl.close()
    assert model.requests[1].messages[-1]["content"] == "never mind"


async def test_a_file_tool_behind_a_waiting_edit_waits_too(memory, tmp_path):
    tools = FileToolset(tmp_path).toolset
    tools[-1].requires_approval = True
    calls = [Call("echo_into", path="a.txt", content="written"), Call("read_file", path="a.txt")]
    agent = pausing(memory, [calls, "ok"], *tools)
    result = await agent.run("go")
    assert (await collect(agent.resume()))[-1].pending == result.pending
    assert "written" in (await collect(agent.resume(_answers=all_given(result, True)))).results[1]


async def test_a_typed_agent_has_no_value_until_it_has_gone_on(memory, erase):
    agent = pausing(memory, [ERASE, "[7]"], erase, output_type=list[int])
    result = await agent.run("go")
    assert (result.response, (await collect(agent.resume(_answers=all_given(result, True)))).text) == (
        None,
        [7],
    )


async def test_a_repeat_that_brings_the_old_history_does_not_turn_the_clock_back(memory, erase):
    agent = pausing(memory, [ERASE, "ok"], erase)
    result = await agent.run("go")
    for _ in range(2):
        outputs = await collect(agent.resume(result.messages, _answers=all_given(result, True)))
        assert (outputs.results, outputs.text, erase.done) == (["erased"], "ok", ["home"])


async def test_the_agent_that_has_the_turn_may_answer_and_a_stranger_stores_nothing(memory, erase):
    @llm_chat(ScriptedModel(ERASE, "Billing here."), [erase], self_reference=memory, self_reference_key="ann")
    async def billing(message):
        """Bill."""

    result = await pausing(memory, [Call("transfer_to_billing")], handoffs=[billing]).run("go")
    with pytest.raises(ConfigError, match="handed to billing"):
        await pausing(memory, []).run("next", _answers=all_given(result, False))
    assert (memory.pending("ann"), memory.snapshot_history("ann")) == (result.pending, result.messages)
    last = await billing.run("next", _answers=all_given(result, True))
    assert contents(last.messages)[-3:] == ["erased", "next", "Billing here."]


async def test_an_external_call_s_answer_never_runs_a_tool_that_has_got_a_function_since(memory, erase):
    agent = pausing(memory, [ERASE], Tool("erase", "", external=True))
    result = await agent.run("go")
    assert (await collect(agent.resume(_answers=all_given(result, LATER))))[-1].pending == result.pending
    later = pausing(memory, ["ok"], Tool("erase", "", erase, requires_approval=True, idempotent=True))
    outputs = await collect(later.resume(_answers=all_given(result, "done elsewhere")))
    assert (outputs.results, erase.done) == (["done elsewhere"], [])


async def test_a_hook_that_runs_a_nested_agent_twice_at_once_cannot_double_an_approval(memory, erase):
    async def twice(ctx, call, run):
        if call.tool_name == "erase":
            return await run()
        first, _ = await asyncio.gather(run(), run(), return_exceptions=True)
        if isinstance(first, BaseException):
            raise first
        return first

    inner = make_agent(by_round(ERASE, "inner done"), erase)
    agent = pausing(memory, [Call("assistant", message="go"), "ok"], inner, hooks=[hook(around_tool=twice)])
    outputs = await collect(agent.resume(_answers=all_given(await agent.run("go"), True)))
    assert (outputs.results, erase.done) == (["inner done"], ["home"])


@pytest.mark.parametrize("changed_meanwhile", [False, True])
async def test_another_process_makes_approved_edits_by_what_the_model_has_read(
    memory, tmp_path, changed_meanwhile
):
    def agent(*replies):
        tools = FileToolset(tmp_path).toolset
        tools[3].requires_approval = True
        return pausing(memory, replies, *tools)

    def sed(line, old, new):
        lines = {"start_line": line, "end_line": line}
        return Call("sed", path="a.txt", **lines, pattern_to_be_replaced=old, new_string=new)

    (file := tmp_path / "a.txt").write_text("a\nb\n")
    result = await agent(Call("read_file", path="a.txt"), [sed(1, "a", "a\nb"), sed(2, "b", "c")]).run("go")
    first, second = result.pending
    await collect(agent().resume(_answers={first.id: True}))
    if changed_meanwhile:
        file.write_text("a\nb\nb\nby hand\n")
    outputs = await collect(agent("ok").resume(_answers={second.id: True}))
    assert file.read_text() == ("a\nb\nb\nby hand\n" if changed_meanwhile else "a\nb\nc\n")
    assert ("has changed since" in outputs.results[-1]) == changed_meanwhile


async def test_a_rejected_reply_is_not_the_response_of_a_turn_that_then_pauses(memory, erase):
    options = {"stream": False, "enable_event": True, "hooks": [hook(review=lambda ctx, answer: "No.")]}
    outputs = await collect(pausing(memory, [SECRET, ERASE], erase, **options)("go"))
    assert [str(output.response) for output in outputs if output.type == "response"] == ["", ""]
