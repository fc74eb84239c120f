"""What the protocols' streams make of odd replies, and of silence."""

import base64
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from agentfn import ProviderTool, Tool
from agentfn.testing import Call, ScriptedModel, use_model
from support.helpers import PDF, PNG, WAV, make_agent
from support.providers.searches import SEARCHES
from support.providers.server import Say
from support.rigs.stage import ag_ui_body, ai_sdk_body, app_of, events_in
from support.stores import rows

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def client_for(agent):
    return TestClient(app_of(agent, store=":memory:", authenticate=lambda request: "ann"))


def test_the_streamed_pieces_of_a_call_s_arguments_add_up_to_them():
    threads = iter(range(10**6))
    with client_for(make_agent("local", Tool("pick", "Pick.", external=True))) as client:

        @given(st.dictionaries(st.text(max_size=4), VALUES, max_size=4), st.integers(1, 9), st.booleans())
        @settings(max_examples=150)
        def check(arguments, size, is_encoded_twice):
            text = json.dumps(arguments, ensure_ascii=size % 2, indent=size % 3 or None)
            model = ScriptedModel(
                Call("pick", json.dumps(text) if is_encoded_twice else text), chunk_size=size
            )
            with use_model(model):
                answer = client.post("/assistant/ag-ui", json=ag_ui_body("hi", thread=str(next(threads))))
            for event in events_in(answer.text):
                if event["type"] == "TOOL_CALL_START":
                    written = ""
                elif event["type"] == "TOOL_CALL_ARGS":
                    written += event["delta"]
            assert json.loads(written) == arguments

        check()


async def test_every_kind_of_ag_ui_event_is_as_the_protocol_s_own_types_have_it(ann, stage):
    stage.picture, kinds = PNG, set()
    stage.released.set()
    stage.scenes["nested fail"] = [Call("clerk", message="fail"), "The clerk has failed."]
    files = {"image/png": PNG, "application/pdf": PDF, "audio/wav": WAV}
    files = [
        {"url": f"data:{kind};base64,{base64.b64encode(data).decode()}", "name": "a"}
        for kind, data in files.items()
    ]
    await ann.say("hi", files=files)
    for scene in [*stage.scenes]:  # in one thread, so that the snapshot after "flaky" holds most of them
        kinds |= {*(await ann.ag_ui(scene)).types}
    assert len(kinds) == 20


def test_a_provider_s_own_tool_and_its_citations(server):
    definition, blocks = SEARCHES["anthropic"]
    server.script(lambda request: Say(blocks=blocks))
    with client_for(make_agent(server.model("anthropic"), ProviderTool(definition))) as client:
        ag_ui = events_in(client.post("/assistant/ag-ui", json=ag_ui_body("hi")).text)
        ai_sdk = events_in(client.post("/assistant/ai-sdk", json=ai_sdk_body("hi", thread="u")).text)
    (citation,) = next(e["value"]["citations"] for e in ag_ui if e.get("name") == "agentfn.citations")
    assert [chunk["url"] for chunk in ai_sdk if chunk["type"] == "source-url"] == [citation["url"]]
    assert [e["type"][10:] for e in ag_ui if "toolCallId" in e] == ["START", "ARGS", "END", "RESULT"]
    calls = [chunk for chunk in ai_sdk if chunk["type"] == "tool-input-available"]
    assert [(call["toolName"], call["providerExecuted"]) for call in calls] == [("web_search", True)]


async def test_a_silent_stream_is_kept_alive_and_one_that_loses_its_store_says_so(ann, tmp_path, monkeypatch):
    monkeypatch.setattr("agentfn.web.http.PING_SECONDS", 0.01)
    async with ann.open("POST", "ag-ui", ag_ui_body("work")) as response:
        while b"progress" not in await response.content.readline():
            pass
        while await response.content.readline() != b": ping\n":
            pass
        rows(tmp_path / "web.db", "DELETE FROM agentfn_runs")
        (run_id,) = rows(tmp_path / "web.db", "SELECT run_id FROM agentfn_web_turns")[0]
        assert (await ann.get(f"runs/{run_id}")).status == 410
        last = [line for line in (await response.text()).split("\n") if line.startswith("data: ")][-1]
    assert "can no longer read the turn" in last
