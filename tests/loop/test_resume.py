"""Continuing an unfinished turn."""

import asyncio
import json
from collections import Counter
from contextlib import aclosing

import pytest

from agentfn import (
    AbortSignal,
    PyRepl,
    SelfReference,
    ServerError,
    ToolCallEndEvent,
    events_only,
    llm_chat,
    tool,
)
from agentfn.testing import Call, Recording, RecordingMismatch, Reply, ScriptedModel
from support.helpers import PNG, add, collect, image, make_agent


class Job:
    """A turn with a quick tool and two that hang until `healthy` is set."""

    def __init__(self, store):
        self.runs, self.ids, self.healthy = Counter(), [], False
        self.model = ScriptedModel([Call("quick"), Call("charge"), Call("fetch")], "All done.")

        async def work(name):
            self.runs[name] += 1
            if name != "quick" and not self.healthy:
                await asyncio.Future()
            return f"{name} result"

        async def quick():
            return await work("quick")

        async def charge():
            return await work("charge")

        @tool(idempotent=True)
        async def fetch(event_emitter):
            self.ids.append(event_emitter.tool_call_id)
            return await work("fetch")

        @llm_chat(self.model, [quick, charge, fetch], self_reference=store and SelfReference(store))
        async def agent(message, history=None):
            """Work for {who}."""

        self.agent = agent

    async def leave_at(self, event_type):
        async with aclosing(self.agent("go", _template_params={"who": "Ada"})) as turn:
            async for output in turn:
                if output.event.event_type == event_type:
                    while event_type == "tool_call_end" and len(self.runs) < 3:
                        await asyncio.sleep(0.005)
                    break
        self.healthy = True
        return output.messages


@pytest.mark.contract
async def test_a_half_finished_batch(store):
    job = Job(store)
    await job.leave_at("tool_call_end")
    outputs = await collect(job.agent.resume())
    quick, charge, fetch = outputs.results
    assert (quick, "outcome is unknown" in charge, fetch) == ("quick result", True, "fetch result")
    assert (job.runs, job.ids) == ({"quick": 1, "charge": 1, "fetch": 2}, ["call_3"] * 2)
    assert (outputs.text, len(job.model.requests), outputs.types[0]) == ("All done.", 2, "react_start")
    assert job.model.requests[0].messages[0] == job.model.requests[1].messages[0]
    assert outputs.events[0].user_task_prompt == "go"

    again = await collect(job.agent.resume())
    assert (again.types, again.text, again.history) == (
        ["react_start", "react_end"],
        "All done.",
        outputs.history,
    )


@pytest.mark.parametrize("left_at", ["llm_call_start", "tool_calls_batch_start"])
async def test_steps_that_never_started_are_simply_run(store, left_at):
    job = Job(store)
    await job.leave_at(left_at)
    assert (await collect(job.agent.resume())).results == ["quick result", "charge result", "fetch result"]
    assert (set(job.runs.values()), len(job.model.requests)) == ({1}, 2)


@pytest.mark.parametrize("memory", [None, ":memory:"])
async def test_from_a_history_a_call_without_a_result_counts_as_under_way(memory):
    job = Job(memory)
    history = (await job.leave_at("tool_call_end"))[:3]
    outputs = await collect(job.agent.resume(history, _template_params={"who": "Bo"}))
    assert (job.runs, outputs.text, len(history)) == ({"quick": 1, "charge": 1, "fetch": 2}, "All done.", 3)
    assert "Work for Bo." in job.model.requests[1].messages[0]["content"]
    assert (await collect(job.agent.resume(outputs.history))).text == "All done."


async def test_a_failed_turn_resumes_and_an_aborted_one_does_not(store):
    model = ScriptedModel(Call("add", a=1, b=2), ServerError("down"), "3", Call("add", a=1, b=2))
    agent = make_agent(model, add, self_reference=SelfReference(store))
    assert ((await collect(agent.resume())).history, SelfReference(store).list_history_keys()) == ([], [])
    with pytest.raises(ServerError):
        await agent.run("go")
    resumed = await collect(agent.resume())
    assert (resumed.text, resumed.of(ToolCallEndEvent)) == ("3", [])
    signal = AbortSignal()
    async for event in events_only(agent("more", _abort_signal=signal)):
        if event.event_type == "tool_calls_batch_start":
            signal.abort()
    for _ in range(2):
        assert (await collect(agent.resume())).types == ["react_start", "react_end"]


async def test_a_cut_off_call_and_the_call_limit_survive(store):
    model = ScriptedModel(Call("add", a=1, b=1), [Call("add", '{"a": 1, "b'), Call("add", a=2, b=2)], "stop")
    agent = make_agent(model, add, self_reference=SelfReference(store), max_tool_calls=2)
    async with aclosing(events_only(agent("go"))) as events:
        async for event in events:
            if (event.event_type, event.iteration) == ("tool_calls_batch_start", 2):
                break
    outputs = await collect(agent.resume())
    assert ("cut off" in outputs.results[1], "limit of 2" in outputs.results[2]) == (True, True)
    assert outputs.end.extra["limit"] == "max_tool_calls"


async def test_the_model_is_told_that_the_repl_is_gone():
    model = ScriptedModel(lambda _: "ok")
    agent = make_agent(model, *PyRepl().toolset)
    await collect(agent.resume([{"role": "user", "content": "go"}]))
    await agent.run("go")
    assert ["The REPL's variables are gone" in r.messages[0]["content"] for r in model.requests] == [
        True,
        False,
    ]


async def test_a_recording_with_that_notice_in_its_system_prompt_still_replays(tmp_path):
    path, tools = tmp_path / "recording.json", PyRepl().toolset
    earlier = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    question = {"role": "user", "content": "go"}
    await collect(make_agent(Recording(ScriptedModel("ok"), path), *tools).resume([question]))
    recorded = json.loads(path.read_text())
    recorded["exchanges"][0]["request"]["messages"][1:1] = earlier  # as the first release wrote it
    path.write_text(json.dumps(recorded | {"agentfn_recording": 1}))
    agent = make_agent(Recording(None, path), *tools)
    assert (await collect(agent.resume([*earlier, question]))).text == "ok"
    with pytest.raises(RecordingMismatch):
        await collect(agent.resume([*earlier, question | {"content": "stop"}]))


def test_resume_needs_something_to_resume():
    with pytest.raises(TypeError, match="needs a history"):
        make_agent(ScriptedModel()).resume()


async def test_a_queued_compaction_and_the_template_values_survive():
    code = "runtime.selfref.context.compact('The goal', '', [], [], '', [], [])"
    model, repl = ScriptedModel(Call("execute_code", code=code), ServerError("down"), "done"), PyRepl()

    @llm_chat(model, repl.toolset, self_reference=SelfReference(":memory:"))
    async def agent(message, history=None):
        """Work for {who}."""

    async with aclosing(events_only(agent("go", _template_params={"who": "Ada"}))) as events:
        async for event in events:
            if event.event_type == "tool_call_end":
                break
    repl.close()
    with pytest.raises(ServerError):
        await collect(agent.resume())
    system, summary = model.requests[1].messages
    assert ("Work for Ada." in system["content"], "The goal" in summary["content"]) == (True, True)


@pytest.mark.parametrize("with_image", [False, True])
async def test_a_history_tells_a_call_that_never_started_from_one_under_way(with_image):
    runs, release = [], asyncio.Event()

    async def work(name: str):
        runs.append(name)
        if name == "slow":
            await release.wait()
        return ("A chart.", [image(PNG)]) if with_image else "done"

    async def approve(call):
        await release.wait()
        return True

    guarded = tool(name="work", requires_approval=lambda given: given["name"] == "waiting")(work)
    calls = [
        *(Call("work", name=name) for name in ("quick", "slow", "waiting")),
        Call("work", '{"name": "cu'),
    ]
    agent = make_agent(ScriptedModel(calls, "ok"), guarded, approve=approve)
    async with aclosing(agent("go")) as outputs:
        async for output in outputs:
            if output.event.event_type == "tool_call_end" and output.event.success:
                history = output.messages
                break
    release.set()
    outputs = await collect(agent.resume(history))
    assert runs == ["quick", "slow", "waiting"]
    assert [text.startswith("Error") for text in outputs.results] == [False, True, False, True]
    assert len(outputs.history[-2]["content"]) == 4 or not with_image


async def test_a_call_that_was_cut_off_is_not_run_from_a_history():
    runs = []
    model = ScriptedModel(Reply(calls=[Call("erase", '{"path": "/tmp/')], finish_reason="length"), "ok")
    agent = make_agent(model, tool(name="erase")(lambda path="everything": runs.append(path)))
    async with aclosing(agent("go")) as outputs:
        history = await anext(o.messages async for o in outputs if o.event.event_type == "llm_call_end")
    assert ("cut off" in (await collect(agent.resume(history))).results[0], runs) == (True, [])
