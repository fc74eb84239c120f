"""agentfn.testing."""

import asyncio
import json
import subprocess
import sys

import pytest

from agentfn import (
    AbortSignal,
    BadRequestError,
    ConfigError,
    LLMUsage,
    QuotaError,
    RateLimitError,
    events_only,
    llm_function,
)
from agentfn.testing import (
    Call,
    Recording,
    RecordingMismatch,
    Reply,
    ScriptedModel,
    block_real_models,
    use_model,
)
from support.helpers import add, collect, make_agent
from support.paths import FORMATS
from support.providers.server import KEY, Say, delta, error, sse


@pytest.mark.parametrize("stream", [True, False])
async def test_a_script_of_replies_calls_errors_and_delays(stream):
    broken = Reply("half", delay=0.01, error=RateLimitError("slow"))
    model = ScriptedModel(broken, Call("add", a=1, b=2), Reply("3", usage=LLMUsage(1, 2, 3)), max_retries=2)
    outputs = await collect(make_agent(model, add, stream=stream, temperature=0)("go"))
    assert (outputs.results, outputs.text, outputs.events[-3].usage.total_tokens) == (["3"], "3", 3)
    last = model.requests[-1]
    assert (len(model.requests), last.stream, last.fields, last.tools[0]["function"]["name"]) == (
        3,
        stream,
        {"temperature": 0},
        "add",
    )
    with pytest.raises(AssertionError, match="no reply for request 4"):
        await make_agent(model).run("more")


ASKED = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "1"}


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [ASKED],
        [RESULT],
        [ASKED, RESULT, RESULT],
        [ASKED, {"role": "user", "content": "hi"}, RESULT],
        [{"role": "assistant", "content": None}],
        [{"role": "robot", "content": "hi"}],
        [json.loads(json.dumps(ASKED).replace('"{}"', '"{"')), RESULT],
    ],
)
async def test_it_rejects_what_a_provider_would(messages):
    model = ScriptedModel("ok")
    with pytest.raises(BadRequestError, match="messages"):
        await model.chat(messages=messages)
    assert str(await model.chat(messages=[ASKED, RESULT])) == "ok"


@pytest.mark.parametrize("stream", [True, False])
async def test_record_once_and_replay_offline(server, tmp_path, stream):
    path = tmp_path / "new" / "tape.json"
    no_id = sse(
        delta(
            reasoning_content="hm", tool_calls=[{"function": {"name": "add", "arguments": '{"a":1,"b":2}'}}]
        )
    )
    server.script(
        error(500), no_id, Say("broken off", stop_after=2), "三 it is", error(402, f"pay up, {KEY}")
    )

    async def session(model):
        secrets = {
            "extra_headers": {"x-key": "header-secret"},
            "extra_body": {"api-key": "body-secret", "servers": [{"accessToken": "deep-secret"}]},
        }
        agent = make_agent(Recording(model, path), add, stream=stream, **secrets)
        outputs = await collect(agent("go"))
        with pytest.raises(QuotaError, match="pay up"):
            await agent.run("more", outputs.history)
        return outputs.types, outputs.text, outputs.end.total_token_usage

    recorded = await session(server.model())
    text = path.read_text()
    assert json.loads(text)["agentfn_recording"] == 2
    assert ("三" in text, KEY in text, "-secret" in text) == (True, False, False)
    path.write_text("\ufeff" + text, newline="\r\n")
    with block_real_models():
        assert await session(None) == await session("openai/needs-no-key") == recorded


async def test_a_recording_can_be_recorded(tmp_path):
    inner = Recording(ScriptedModel("ok"), tmp_path / "inner.json")
    await make_agent(Recording(inner, tmp_path / "outer.json")).run("go")
    assert (await make_agent(Recording(None, tmp_path / "outer.json")).run("go")).response == "ok"


async def test_a_different_request_fails_with_a_diff(server, tmp_path):
    server.script("a", "b", "c")
    recording = make_agent(Recording(server.model(), tmp_path / "tape.json"))
    await recording.run("Capital of France?")
    await recording.run("Other", [{"role": "user", "content": "before"}])
    with pytest.raises(RecordingMismatch, match=r"-.*Capital of France.*\n\+.*Capital of Peru"):
        await make_agent(Recording(None, tmp_path / "tape.json")).run("Capital of Peru?")
    await make_agent(Recording(server.model(), tmp_path / "tape.json", mode="record")).run("Capital of Peru?")
    assert "France" not in (tmp_path / "tape.json").read_text()


async def test_concurrent_and_repeated_calls_replay_rightly(server, tmp_path):
    async def session(order):
        @llm_function(Recording(server.model(), tmp_path / "tape.json"), stream=True)
        async def double(n: int) -> int:
            """Double."""

        return dict(zip(order, await asyncio.gather(*map(double, order)), strict=True)), [
            await double(99) for _ in "ab"
        ]

    server.script(
        *[lambda r: Say(str(2 * int(r.json["messages"][1]["content"][3:])), pause=0.001)] * 20, "1", "2"
    )
    expected = {n: 2 * n for n in range(20)}, [1, 2]
    assert await session(range(20)) == await session(range(19, -1, -1)) == expected


async def test_an_aborted_turn_replays(server, tmp_path):
    async def session():
        signal = AbortSignal()
        async for event in events_only(
            make_agent(Recording(server.model(), tmp_path / "t.json"))("go", _abort_signal=signal)
        ):
            if event.event_type == "llm_chunk_arrive":
                signal.abort()
        return event.final_response

    server.script(Say("abcdefghijkl", pause=0.05))
    assert await session() == await session() == "abcd"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "no recording"),
        ("{", "not valid JSON"),
        ("[]", "not a recording"),
        ('{"agentfn_recording": 3}', "version 3"),
        ('{"agentfn_recording": 1}', "damaged"),
        ('{"agentfn_recording": 2}', "damaged"),
    ],
)
def test_a_file_that_cannot_be_replayed(tmp_path, text, words):
    if text:
        (tmp_path / "tape.json").write_text(text)
    with pytest.raises(ConfigError, match=rf"tape\.json.*{words}|{words}.*tape\.json"):
        Recording(None, tmp_path / "tape.json", mode="replay")


@pytest.mark.parametrize("version", [1, 2])
async def test_a_recording_of_each_version_replays(version):
    """The fixtures must never be regenerated."""
    model = Recording(None, FORMATS / f"recording-{version}.json")
    outputs = await collect(make_agent(model, add)("1+2?"))
    assert (outputs.results, outputs.text) == (["3"], "It is 3.")

    @llm_function(model)
    async def count(text: str) -> int:
        """Count the words."""

    assert await count("a b") == 2


@pytest.mark.parametrize("instructions", ["", "Add."])
async def test_only_a_version_1_recording_replays_if_its_principles_are_no_longer_sent(
    tmp_path, instructions
):
    path = tmp_path / "recording.json"
    await (
        make_agent(Recording(ScriptedModel("recorded"), path), add).using(instructions=instructions).run("go")
    )
    recorded = json.loads(path.read_text())
    released = json.loads((FORMATS / "recording-1.json").read_text())
    prompt = released["exchanges"][0]["request"]["messages"][0]["content"]
    system = {"role": "system", "content": prompt.replace("Be brief.", instructions).lstrip()}
    recorded["exchanges"][0]["request"]["messages"][:-1] = [system]
    path.write_text(json.dumps(recorded))
    with pytest.raises(RecordingMismatch, match="must_principles"):
        await make_agent(Recording(None, path), add, instructions=instructions).run("go")
    path.write_text(json.dumps(recorded | {"agentfn_recording": 1}))
    agent = make_agent(Recording(None, path), add)
    assert (await agent.using(instructions=instructions).run("go")).response == "recorded"
    with pytest.raises(RecordingMismatch):
        await agent.using(instructions="Subtract.").run("go")


async def test_use_model_stands_in_for_any_agent_s_own(server, no_real_models):
    agent = make_agent(server.model(), add)
    with use_model(ScriptedModel("stand-in")):
        assert (await agent.run("go")).response == "stand-in"
    with pytest.raises(ConfigError, match="blocked"):
        await agent.run("go")
    assert server.requests == []


def test_the_pytest_switch(server, tmp_path):
    server.script(lambda _: "real")
    (tmp_path / "test_user.py").write_text(
        f"import agentfn, pytest\nmodel = agentfn.OpenAICompatible('k', 'm', {server.url!r})\n"
        "ask = agentfn.llm_function(model)(lambda x: x)\n"
        "def test_blocked(): ask(1)\n@pytest.mark.real_models\ndef test_allowed(): ask(1)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--block-real-models"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in report and "real model calls are blocked" in report
    assert len(server.requests) == 1
