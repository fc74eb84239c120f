"""An answer that the token limit has cut never looks whole."""

import pytest

from agentfn import BackgroundAgent, SelfReference, TruncatedError, llm_function
from agentfn.testing import Call, Reply, ScriptedModel
from support.command import agentfn, at
from support.helpers import add, collect, make_agent
from support.providers.server import Say
from support.rigs.tui import chat

CUT = Reply("The safe dose is 1", finish_reason="length")


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_cut_answer_has_its_text_and_the_status_limit(server, api, stream):
    server.script(Say(CUT.text, truncated=True), "0 mg.")
    agent = make_agent(server.model(api), stream=stream)
    outputs = await collect(agent("How much?"))
    assert (outputs.text, outputs[-1].status) == (CUT.text, "limit")
    assert (outputs.end.extra["limit"], "aborted" in outputs.end.extra) == ("max_tokens", False)

    assert (await agent.run("Go on.", outputs.history)).status == "completed"
    assert CUT.text in str(server.sent) and "provider_reply" not in str(server.sent)


async def test_a_cut_call_that_the_model_recovers_from_is_no_limit():
    cut_call = Reply("Adding.", [Call("add", '{"a": 1')], finish_reason="length")
    assert (await make_agent(ScriptedModel(cut_call, "Sorry."), add).run("go")).status == "completed"


async def test_a_typed_function_gives_no_cut_text():
    @llm_function(ScriptedModel(CUT))
    async def dose(drug: str) -> str:
        """Say the dose."""

    with pytest.raises(TruncatedError):
        await dose("aspirin")


async def test_a_span_says_that_the_answer_was_cut(traces):
    await make_agent(ScriptedModel(CUT)).run("How much?")
    assert traces.named("invoke_agent")[0].attributes["agentfn.limit"] == "max_tokens"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--quiet"]])
def test_the_command_says_that_the_answer_was_cut(server, options):
    done = agentfn(*at(server.script(Say(CUT.text, truncated=True))), *options, "How much?")
    assert done.stdout.startswith(CUT.text)
    assert "cut off, because it reached the limit on max_tokens" in (done.stderr if options else done.stdout)


async def test_the_terminal_ui_says_that_the_answer_was_cut():
    async with chat(make_agent(ScriptedModel(CUT)), first_message="How much?") as person:
        await person.sees(CUT.text, "The answer was cut off, because it reached the limit on max_tokens.")


async def test_a_resumed_turn_keeps_the_status():
    agent = make_agent(ScriptedModel(CUT), self_reference=SelfReference(":memory:"))
    history = (await agent.run("How much?")).messages
    for resumed in (agent.resume(), make_agent(ScriptedModel()).resume(history)):
        outputs = await collect(resumed)
        assert (outputs.text, outputs[-1].status) == (CUT.text, "limit")


async def test_a_stored_run_keeps_the_status(tmp_path):
    async with BackgroundAgent(make_agent(ScriptedModel(CUT)), tmp_path / "runs.db") as runs:
        await collect(runs("How much?", _run_id="one"))
        outputs = await collect(runs.attach("one"))
        assert (outputs.text, outputs[-1].status, await runs.status("one")) == (CUT.text, "limit", "limit")


async def test_a_nested_agent_s_cut_answer_is_an_error_to_its_parent():
    model = ScriptedModel(Call("assistant", message="How much?"), "It did not say.")
    outputs = await collect(make_agent(model, make_agent(ScriptedModel(CUT)))("go"))
    assert outputs.results[0].startswith("Error: ") and "cut off" in outputs.results[0]
    assert (CUT.text in outputs.results[0], outputs[-1].status) == (True, "completed")


async def test_a_fork_s_cut_answer_is_an_error_to_its_parent(new_repl):
    code = "fork = runtime.selfref.fork; fork.spawn('How much?'); print(fork.gather_all())"
    model = ScriptedModel(Call("execute_code", code=code), CUT, "It did not say.")
    agent = make_agent(model, *new_repl().toolset, self_reference=SelfReference(":memory:"))
    (result,) = (await collect(agent("go"))).results
    assert "'status': 'error'" in result and f"So far: {CUT.text}" in result
