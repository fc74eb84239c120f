"""Tools that the provider runs, and what they cite."""

import copy

import pytest

from agentfn import BadRequestError, LLMCallEndEvent, LLMCallStartEvent, ProviderTool, ProviderToolEvent
from agentfn.testing import Recording, ScriptedModel
from support.helpers import add, collect, make_agent
from support.providers.sdk_types import check_against_the_sdk
from support.providers.searches import SEARCHES, SOURCE, SPAN
from support.providers.server import Say, body, delta, error, sse

CITATION = SOURCE | {"text": "Tea is hot."}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("provider", "api"), [("openai", "responses"), ("anthropic", "anthropic")])
async def test_a_search_beside_our_own_tool(server, hosts, provider, api, stream):
    definition, blocks = SEARCHES[api]
    server.script(Say(blocks=blocks), "ok")
    agent = make_agent(hosts.name(provider), add, ProviderTool(definition), stream=stream)
    outputs = await collect(agent("go"))
    ours, theirs = server.sent["tools"]
    assert (ours["name"], definition.items() <= theirs.items(), outputs.text) == (
        "add",
        True,
        "Tea is hot. Yes.",
    )
    assert [
        (event.tool_name, event.tool_call_id, event.status) for event in outputs.of(ProviderToolEvent)
    ] == [("web_search", blocks[0]["id"], status) for status in ("started", "finished")]
    assert outputs.of(LLMCallEndEvent)[0].citations == outputs[-1].citations == [CITATION]
    assert (await agent.run("next", outputs.history)).citations == []
    del server.requests[1]  # the test's blocks lack fields that the SDK requires
    check_against_the_sdk(server)


@pytest.mark.parametrize("stream", [True, False])
async def test_citations_in_a_chat_reply(server, stream):
    message = {"content": "Tea is hot. Yes.", "annotations": [{"type": "url_citation", "url_citation": SPAN}]}
    server.script(sse(delta(**message)) if stream else body({"choices": [{"message": message}]}))
    assert (await make_agent(server.model(), stream=stream).run("go")).citations == [CITATION]


async def test_a_search_is_recorded_and_replayed(server, tmp_path):
    definition, blocks = SEARCHES["anthropic"]
    server.script(Say(blocks=blocks), "ok")
    for model in (Recording(server.model("anthropic"), tmp_path / "r.json", "record"), None):
        agent = make_agent(model or Recording(None, tmp_path / "r.json", "replay"), ProviderTool(definition))
        outputs = await collect(agent("go"))
        assert (outputs[-1].citations, len(outputs.of(ProviderToolEvent))) == ([CITATION], 2)
        assert (await agent.run("next", outputs.history)).response == "ok"
    assert len(server.requests) == 2


async def test_a_token_in_a_definition_reaches_only_the_provider():
    tool = ProviderTool({"type": "mcp", "authorization": "token-1", "headers": {"X-Key": "token-2"}})
    model = ScriptedModel("ok")
    outputs = await collect(make_agent(model, tool)("go"))
    assert model.requests[0].provider_tools == [tool.definition]
    assert (
        "token"
        not in f"{tool!r} {outputs.of(LLMCallStartEvent)[0].tools} {outputs.events[0].available_tools}"
    )


@pytest.mark.parametrize(
    ("field", "in_extra_body"), [("tools", True), ("mcp_servers", True), ("mcp_servers", False)]
)
async def test_a_token_among_the_request_fields_is_in_no_event(field, in_extra_body):
    given = {field: [{"type": "mcp", "authorization_token": "hidden-1", "headers": {"X-Key": "hidden-2"}}]}
    fields = {"extra_body": given} if in_extra_body else given
    model = ScriptedModel("ok")
    outputs = await collect(make_agent(model, **fields)("go"))
    assert "hidden-2" in str(model.requests[0].fields)
    assert "hidden" not in str([event.to_dict() for event in outputs.events])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("place", ["extra_body", "api_params"])
async def test_tools_among_the_request_fields_go_beside_the_toolkit(server, api, place):
    given = {"tools": [{"type": "web_search"}, {"type": "function", "function": {"name": "theirs"}}]}
    untouched = copy.deepcopy(given)
    server.script("ok", "ok")
    model = server.model(api, api_params=given if place == "api_params" else None)
    agent = make_agent(model, add, **({place: given} if place == "extra_body" else {}))
    await agent.run("go")
    await agent.run("again")
    names = [tool.get("function", tool).get("name") or tool["type"] for tool in server.sent["tools"]]
    assert (names, given) == (["add", "theirs", "web_search"], untouched)


def test_a_bare_definition_points_to_provider_tool():
    with pytest.raises(TypeError, match="ProviderTool"):
        make_agent(ScriptedModel(), {"type": "web_search"}).run_sync("go")


@pytest.mark.parametrize("in_extra_body", [False, True])
async def test_a_server_s_credentials_are_in_no_recording_and_no_error(server, tmp_path, in_extra_body):
    definition = {
        "type": "mcp",
        "server_url": "https://example.com/mcp?key=hidden-one",
        "authorization": "hidden-two",
        "headers": {"X-Auth": "hidden-three"},
    }
    tools, fields = (
        ([], {"extra_body": {"tools": [definition]}}) if in_extra_body else ([ProviderTool(definition)], {})
    )
    server.script(error(400, f"Bad tool: {definition}"))
    for mode in ("record", "replay"):
        with pytest.raises(BadRequestError, match="Bad tool") as raised:
            await make_agent(
                Recording(server.model("responses"), tmp_path / "r.json", mode), *tools, **fields
            ).run("go")
        assert "hidden" not in str(raised.value) + (tmp_path / "r.json").read_text()
    assert server.sent["tools"] == [definition]
