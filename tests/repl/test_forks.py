"""`runtime.selfref` in a cell: memory and forks."""

import ast
import asyncio

import pytest

from agentfn import (
    AbortSignal,
    CustomEvent,
    Limits,
    LLMCallEndEvent,
    PyRepl,
    QuotaError,
    ReactEndEvent,
    SelfReference,
    is_event_yield,
    llm_chat,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import Outputs, collect, other_tasks

# Most of these tests leave the agent's template unfilled.
pytestmark = pytest.mark.filterwarnings("ignore:the docstring of .* has {who}")


def obey(request):
    """Runs a message that starts with `run ` as a cell, then answers with the cell's output."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    order = last["content"].removeprefix("message: ").removesuffix("\ntone: dry")
    replies = {
        "fail": QuotaError("no credit"),
        "hang": Reply("Starting", chunk_delay=600),
        "erase": Call("erase"),
    }
    return (
        Call("execute_code", code=order[4:])
        if order.startswith("run ")
        else replies.get(order, f"said {order}")
    )


@pytest.fixture
def lab(sandbox):
    class Lab:
        repl, reference, model = PyRepl(sandbox=sandbox), SelfReference(":memory:"), ScriptedModel(obey)
        erased = asyncio.Event()

        def agent(self, **options):
            @llm_chat(
                self.model, [*self.repl.toolset, erase], stream=True, self_reference=self.reference, **options
            )
            async def coder(message, history=None, tone="dry"):
                """Code for {who}."""

            return coder

        async def run(self, code, **keywords):
            return await collect(self.agent()(f"run fork = runtime.selfref.fork\n{code}", **keywords))

    @tool(requires_approval=True)
    async def erase():
        Lab.erased.set()

    yield Lab()
    Lab.repl.close()


def printed(outputs):
    """The value that the outermost turn's cell printed."""
    texts = [
        e.data["text"]
        for e in outputs.of(CustomEvent)
        if e.event_name == "kernel_stdout" and e.origin.is_root
    ]
    return ast.literal_eval("".join(texts))


async def test_a_cell_reaches_its_own_key_only(lab):
    context = "context = runtime.selfref.context\n"
    code = (
        context
        + "x = 1; print([*map(context.remember, 'AB'), context.forget('exp_1'), context.forget('exp_9')])"
    )
    assert printed(await lab.run(code, _self_reference_key="ada")) == [
        {"id": "exp_1", "text": "A"},
        {"id": "exp_2", "text": "B"},
        True,
        False,
    ]
    assert "[exp_2] B" in lab.model.requests[-1].messages[0]["content"]
    state, has_x = printed(
        await lab.run(context + "print((context.inspect(), 'x' in globals()))", _self_reference_key="bo")
    )
    assert (state["active_key"], state["experiences"], len(state["messages"]), has_x) == ("bo", [], 2, False)
    assert lab.repl.get_runtime_backend("selfref") is lab.reference
    assert "self_reference_key" in (await lab.repl.execute("runtime.selfref.context.inspect()"))["error"]
    assert "fork" in (await lab.repl.execute("runtime.selfref.guide()"))["return_value"]


@pytest.mark.contract
async def test_forks_run_beside_their_parent(lab):
    lab.reference.remember_experience("coder", "Inherited.")
    child = "run print('secret' in globals(), runtime.selfref.context.remember('Mine.')['id'])"
    outputs = await lab.run(
        f"secret = 1\nhandles = [fork.spawn('one', tone='warm'), fork.spawn('fail'), fork.spawn({child!r})]\n"
        "print((handles, fork.gather_all(), fork.gather_all(handles[0], include_history=True)))",
        _template_params={"who": "Ada"},
    )
    handles, results, with_history = printed(outputs)
    first_id = handles[0]["fork_id"]
    assert handles[0] == {
        "fork_id": first_id,
        "parent_fork_id": None,
        "depth": 1,
        "source_memory_key": "coder",
        "memory_key": f"coder::{first_id}",
        "status": "running",
    }
    one, failed, coded = results.values()
    assert (one["status"], one["response"], one["result"]) == (
        "completed",
        "said one\ntone: warm",
        "said one\ntone: warm",
    )
    assert (failed["status"], failed["error_message"]) == ("error", "QuotaError: no credit")
    assert "True exp_2" in coded["response"]
    assert [m["role"] for m in with_history[first_id]["history"]] == [
        "user",
        "assistant",
        "tool",
        "user",
        "assistant",
    ]
    assert all(
        "Code for Ada" in r.messages[0]["content"] and "Inherited." in r.messages[0]["content"]
        for r in lab.model.requests
    )

    assert (lab.reference.list_history_keys(), len(lab.reference.list_context_experiences("coder"))) == (
        ["coder"],
        1,
    )
    assert len(lab.reference.snapshot_history("coder")) == len(outputs.history) == 4
    assert outputs.end.total_token_usage.total_tokens == sum(
        e.usage.total_tokens for e in outputs.of(LLMCallEndEvent)
    )

    events = [event for event in outputs.events if event.origin.fork_id == first_id]
    assert [event.origin.fork_seq for event in events] == list(range(1, len(events) + 1))
    assert {(e.origin.fork_depth, e.origin.memory_key, e.origin.source_memory_key) for e in events} == {
        (1, f"coder::{first_id}", "coder")
    }
    customs = [event for event in events if isinstance(event, CustomEvent)]
    names = ["start", "spawned", "stream_open", "stream_delta", "stream_close", "end"]
    assert list(dict.fromkeys(event.event_name for event in customs)) == [
        f"selfref_fork_{name}" for name in names
    ]
    assert "".join(event.data.get("text", "") for event in customs) == one["response"]
    assert not any(event.origin.is_root for event in events)
    assert [event.event_name for event in outputs.of(CustomEvent)].count("selfref_fork_error") == 1


async def test_forks_nest_to_a_limit(lab):
    code = "print('bottom')"
    for _ in range(4):
        code = f"fork = runtime.selfref.fork; fork.spawn({'run ' + code!r})\n"
        code += "print(*[r['response'] for r in fork.gather_all().values()])"
    outputs = await lab.run(code)
    assert "nest at most 3 deep" in outputs.text
    assert [event.origin.fork_depth for event in outputs.of(ReactEndEvent)] == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("[fork.spawn('a') for _ in range(33)]", "at most 32 forks"),
        ("fork.spawn('a', _self_reference_key='other')", "underscore"),
        ("fork.spawn('a', history=[])", "takes no history"),
        ("fork.spawn('a', colour=1)", "takes no colour"),
        ("runtime.selfref.context.compact('x' * 10**6, '', [], [], '', [], [])", "at most about"),
        ("fork.gather_all('fork_x')", "no fork fork_x"),
        ("runtime.selfref.context.compact(1, '', [], [], '', [], [])", "goal must be text"),
    ],
)
async def test_refusals(lab, code, words):
    assert words in (await lab.run(code)).text


@pytest.mark.parametrize("ending", ["answer", "abort", "close"])
async def test_no_fork_outlives_its_parent_s_turn(lab, ending):
    code = (
        "run [runtime.selfref.fork.spawn('hang') for _ in 'ab']"
        + "; runtime.selfref.fork.gather_all()" * (ending != "answer")
    )
    signal, outputs = AbortSignal(), Outputs()
    turn = lab.agent()(code, _abort_signal=signal)
    async for output in turn:
        outputs.append(output)
        streaming = {e.origin.fork_id for e in outputs.events if e.event_type == "llm_chunk_arrive"} - {None}
        if is_event_yield(output) and len(streaming) == 2 and ending != "answer":
            signal.abort() if ending == "abort" else await turn.aclose()
    assert not other_tasks()
    if ending != "close":
        assert outputs.end.origin.is_root
        assert [event.event_name for event in outputs.of(CustomEvent)].count("selfref_fork_error") == 2


@pytest.mark.parametrize("verdict", [True, False])
async def test_approval_covers_forks(lab, verdict):
    asked = []
    await lab.run(
        "fork.spawn('erase'); fork.gather_all()", _approve=lambda pending: asked.append(pending) or verdict
    )
    assert ([pending.origin.fork_depth for pending in asked], lab.erased.is_set()) == ([1], verdict)


async def test_forks_share_the_budget(lab):
    code = "run fork = runtime.selfref.fork; [fork.spawn('a') for _ in range(5)]\n"
    code += "print([r['status'] for r in fork.gather_all().values()])"
    outputs = await collect(lab.agent(limits=Limits(model_calls=3))(code))
    assert (len(lab.model.requests), outputs.end.extra["limit"]) == (3, "model_calls")
    assert sorted(printed(outputs)) == ["completed"] * 2 + ["error"] * 3
