"""Compaction, asked for and automatic."""

import json
import random

import pytest

from agentfn import (
    ContextOverflowError,
    CustomEvent,
    Limits,
    LLMCallEndEvent,
    LLMUsage,
    PyRepl,
    SelfReference,
    Tool,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import collect, make_agent
from support.providers.server import call
from support.scenes import chatter, is_summary_request, tokens


def strict_model(window, reply, declared=True):
    """Rejects what does not fit, as a provider does."""

    def answer(request):
        if tokens(request) > window:
            return ContextOverflowError("too long")
        return "A summary. " * 300 if is_summary_request(request.messages) else reply(request)

    return ScriptedModel(answer, context_window=window if declared else None, chunk_size=999)


def compactions(outputs):
    return [
        (e.event_name, e.data["reason"])
        for e in outputs.of(CustomEvent)
        if e.event_name.startswith("compaction")
    ]


@pytest.mark.long
async def test_1000_turns_never_overflow_and_keep_their_experiences():
    dice, reference = random.Random(1), SelfReference(":memory:")
    reference.remember_experience("assistant", "The user likes tea.")

    def reply(request):
        assert "The user likes tea." in request.messages[0]["content"]
        assert {"role": "user", "content": question} in request.messages
        return Call("read") if dice.random() < 0.4 else "y" * dice.randint(1, 600)

    model = strict_model(2000, reply)
    read = Tool("read", "", lambda: "z" * dice.choice([10, 500, 500, 30_000]))
    agent = make_agent(model, read, self_reference=reference)
    for number in range(1000):
        question = f"question {number}"
        assert (await agent.run(question)).response.startswith("y")
    assert max(map(tokens, model.requests)) <= 2000
    transcripts = reference.list_transcripts("assistant")
    assert len(transcripts) > 100
    assert {f"question {n}" for n in range(1000)} <= {
        m["content"] for messages in transcripts for m in messages
    }


async def test_automatic_compaction_keeps_the_request_and_the_latest_steps():
    steps = iter(range(100))
    model = strict_model(2000, lambda request: Call("read", n=n) if (n := next(steps)) < 12 else "done")
    agent = make_agent(model, Tool("read", "", lambda n: f"page {n} " + "x" * 600), auto_compact=True)
    outputs = await collect(agent("the request", [{"role": "system", "content": "Rules."}, *chatter(2)]))
    assert compactions(outputs)[:2] == [("compaction_start", "threshold"), ("compaction_end", "threshold")]
    system, summary, acknowledged, request, *rest = outputs.history
    assert (system["content"], "A summary." in summary["content"], acknowledged["role"]) == (
        "Rules.",
        True,
        "assistant",
    )
    assert (request["content"], rest[-2]["content"][:7]) == ("the request", "page 11")
    assert outputs.end.total_llm_calls == len(model.requests) > 13
    assert outputs.end.total_token_usage.total_tokens > sum(
        e.usage.total_tokens for e in outputs.of(LLMCallEndEvent)
    )


@pytest.mark.parametrize("turns", [12, 30, 200])
async def test_an_overflow_compacts_once_more_even_with_no_known_window(turns):
    model = strict_model(2000, lambda _: "fits", declared=False)
    outputs = await collect(
        make_agent(model, self_reference=SelfReference(":memory:"))("now", chatter(turns))
    )
    assert (outputs.text, compactions(outputs)[-1]) == ("fits", ("compaction_end", "overflow"))
    summarised = "".join(
        r.messages[1]["content"]
        for r in model.requests
        if is_summary_request(r.messages) and tokens(r) <= 2000
    )
    assert "user 0 " in summarised


@pytest.mark.parametrize(
    "options", [{}, {"self_reference": SelfReference(":memory:"), "auto_compact": False}]
)
async def test_it_is_off_without_memory_or_when_switched_off(options):
    model = strict_model(2000, lambda _: "fits")
    with pytest.raises(ContextOverflowError):
        await make_agent(model, **options).run("now", chatter(30))
    assert len(model.requests) == 1


@pytest.mark.parametrize(("history", "attempts"), [([], 1), (chatter(4), 2)])
async def test_a_request_that_cannot_fit_is_not_retried_for_ever(history, attempts):
    model = strict_model(2000, lambda _: "fits", declared=False)
    with pytest.raises(ContextOverflowError):
        await make_agent(model, auto_compact=True).run("x" * 20_000, history)
    assert sum(not is_summary_request(request.messages) for request in model.requests) == attempts


async def test_a_summary_is_paid_from_the_budget():
    model = strict_model(2000, lambda _: "fits")
    outputs = await collect(
        make_agent(model, auto_compact=True, limits=Limits(tokens=10))("now", chatter(30))
    )
    assert (outputs.end.extra["limit"], len(model.requests)) == ("tokens", 1)


@pytest.mark.parametrize("limits", [Limits(tokens=10), Limits(model_calls=1)])
async def test_a_tight_budget_still_gets_through_a_long_compaction(limits):
    reference = SelfReference(":memory:")
    reference.replace_history("assistant", chatter(30))
    agent = make_agent(strict_model(2000, lambda _: "fits"), self_reference=reference, limits=limits)
    assert [(await agent.run("now")).response for _ in range(9)][-1] == "fits"


async def test_the_provider_s_count_corrects_the_estimate_from_turn_to_turn():
    def reply(request):
        counted = tokens(request) * 3 // 2
        return (
            ContextOverflowError("long")
            if counted > 4000
            else Reply("y" * 300, usage=LLMUsage(counted, 1, counted + 1))
        )

    agent = make_agent(
        ScriptedModel(reply, context_window=4000, chunk_size=999), self_reference=SelfReference(":memory:")
    )
    reasons = {reason for _ in range(60) for _, reason in compactions(await collect(agent("x" * 300)))}
    assert reasons == {"threshold"}


async def test_a_large_last_step_keeps_as_much_as_fits():
    calls = [Call("read", size=50_000, note="n" * 50_000), *(Call("read", size=2) for _ in range(9))]
    model = strict_model(8000, lambda request: calls if len(request.messages) == 2 else "done")
    read = Tool("read", "", lambda size, note="": "x" * size)
    outputs = await collect(make_agent(model, read, auto_compact=True)("go"))
    assert (outputs.text, outputs.results[1:], len(outputs.results[0]) > 5000) == ("done", ["xx"] * 9, True)


async def test_a_summary_that_is_too_long_is_summarised():
    first = await make_agent(strict_model(2000, lambda _: "ok"), auto_compact=True).run("go", chatter(30))
    history = [{"role": "user", "content": first.messages[0]["content"] + "z" * 20_000}]
    assert (
        await make_agent(strict_model(2000, lambda _: "ok"), auto_compact=True).run("go", history)
    ).response == "ok"


COMPACT = """
fields = "Ship it", "Be quick", ["a bug"], [], "testing", ["fix"], ["a.py"]
print(runtime.selfref.context.compact(*fields, remember=["Run tests."])["status"])
assert runtime.selfref.context.inspect()["has_pending_compaction"]
"""


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_the_model_asks_for_it(server, api):
    repl, reference = PyRepl(), SelfReference(":memory:")
    look = call("execute_code", code="print(runtime.selfref.context.inspect()['summary'][:15])")
    server.script(call("execute_code", code=COMPACT), look, "done")
    agent = make_agent(server.model(api), *repl.toolset, self_reference=reference, auto_compact=False)
    outputs = await collect(agent("go", chatter(2)))
    repl.close()
    assert compactions(outputs) == [("compaction_start", "requested"), ("compaction_end", "requested")]
    sent = json.dumps(server.requests[1].json)
    assert ("- a bug" in sent, "[exp_1] Run tests." in sent, "xxxx" in sent) == (True, True, False)
    assert "## Goal\nShip it" in outputs.results[0]
    earlier, current = reference.list_transcripts("assistant")
    assert ("queued" in earlier[-1]["content"], current) == (True, outputs.history)
