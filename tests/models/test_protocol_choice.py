"""Which protocol a model's name leads to, and the names in the manual."""

import inspect
import re
import typing

import anthropic
import pytest
from openai.types import chat, responses, shared

from agentfn import Audio, BadRequestError, ConfigError, ProviderTool, UserChatMessage
from agentfn.models.protocols.responses.writer import FIELDS
from support.helpers import WAV, add, make_agent
from support.paths import ROOT
from support.providers.hosts import HOSTS
from support.providers.server import KEY, call, error


def apis(server):
    return [request.api for request in server.requests]


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("openai/gpt-6-sol", "responses"),
        ("openai/gpt-6.2-astra", "responses"),
        ("openai/gpt-5-codex", "responses"),
        ("openai/gpt-4.1", "chat"),
        ("openai:chat/gpt-6-sol", "chat"),
        ("openai:responses/gpt-4.1", "responses"),
    ],
)
async def test_a_name_chooses_the_protocol(server, hosts, name, api):
    hosts.name("openai")
    server.script("ok")
    await make_agent(name).run("go")
    assert (apis(server), server.sent["model"]) == ([api], name.partition("/")[2])


async def test_any_provider_can_be_asked_in_anthropic_s_protocol(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.port}")
    server.script("ok")
    await make_agent("ollama:anthropic/qwen3.8").run("go")
    assert server.requests[0].path == "/v1/messages"


def test_an_unknown_protocol_lists_the_known():
    with pytest.raises(ConfigError, match="chat, responses, anthropic"):
        make_agent("openai:grpc/gpt-6-sol")


async def test_a_server_that_asks_for_responses_gets_it_from_then_on(server, hosts):
    server.script(call("add", a=1, b=2), "3", "ok")
    agent = make_agent(hosts.model("openai", "chat"), add, max_tokens=500)
    await agent.run("next", (await agent.run("go")).messages)
    assert (apis(server), server.sent["max_output_tokens"]) == (["chat", *["responses"] * 3], 500)
    assert len(server.expected_rejections()) == 1


async def test_an_azure_deployment_s_name_need_not_tell_its_model(server, hosts):
    demand = error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses instead.")
    server.script(lambda request: demand if request.api == "chat" else "ok")
    assert (await make_agent(hosts.name("azure", "production"), add).run("go")).response == "ok"
    assert (apis(server), server.requests[1].headers["api-key"]) == (["chat", "responses"], KEY)


async def test_a_chosen_protocol_is_kept_to(server, hosts):
    hosts.name("openai")
    with pytest.raises(BadRequestError, match="use /v1/responses"):
        await make_agent("openai:chat/gpt-6-sol", add).run("go")
    assert len(server.expected_rejections()) == 1


@pytest.fixture
def elsewhere(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 405, 500, 501, 502])
async def test_an_address_that_has_only_chat(server, elsewhere, status):
    server.script(lambda request: "ok" if request.api == "chat" else error(status, "no such route"))
    agent = make_agent("openai/gpt-6-sol", add)
    assert [(await agent.run("go")).response for _ in range(2)] == ["ok", "ok"]
    assert apis(server) == ["responses", "chat", "chat"]


async def test_an_address_that_has_only_responses_gives_its_own_error(server, elsewhere):
    server.script(lambda request: error(404) if request.api == "chat" else error(400, "top_p is too large"))
    with pytest.raises(BadRequestError, match="top_p is too large"):
        await make_agent("openai/gpt-6-sol", top_p=7).run("go")


@pytest.mark.parametrize("fields", [{"seed": 1}, {"stop": "END"}, {"extra_body": {"top_k": 3}}])
async def test_chat_only_fields_keep_a_request_on_chat(server, hosts, fields):
    server.script("ok")
    await make_agent(hosts.name("openai"), **fields).run("go")
    assert apis(server) == ["chat"]
    assert fields.get("extra_body", fields).items() <= server.sent.items()


async def test_so_do_a_speaker_s_name_and_tools_in_chat_s_own_forms(server, elsewhere):
    server.script("ok", "ok")
    await make_agent("openai/gpt-6-sol").run("go", [{"role": "user", "name": "ada", "content": "Hi."}])
    await make_agent("openai/gpt-6-sol", extra_body={"tools": [{"type": "web_search"}]}).run("go")
    assert apis(server) == ["chat", "chat"]


async def test_an_address_that_needs_no_key_is_read_at_once(server, monkeypatch):
    agents = []
    for place in ("first", "second"):
        monkeypatch.setenv("LMSTUDIO_BASE_URL", f"{server.url}/{place}")
        agents.append(make_agent("lmstudio/any"))
    server.script("ok")
    await agents[0].run("go")
    assert server.requests[0].path == "/v1/first/chat/completions"


async def test_chat_only_fields_give_way_to_tools_with_a_warning(server, hosts, caplog):
    server.script("ok")
    assert (await make_agent(hosts.name("openai"), add, seed=1).run("go")).response == "ok"
    assert (apis(server), len(server.expected_rejections())) == (["chat", "responses"], 1)
    assert "were not sent: seed" in caplog.text


async def test_a_field_that_changes_the_answer_is_never_dropped(server, hosts):
    server.script(error(400, "Unknown parameter: 'stop'."))
    with pytest.raises(BadRequestError, match="stop"):
        await make_agent(hosts.name("openai"), add, stop="END").run("go")
    server.expected_rejections()
    assert (apis(server)[-1], server.sent["stop"]) == ("responses", "END")


async def test_what_only_one_protocol_has_goes_by_that(server, hosts):
    server.script("ok", "ok")
    await make_agent(hosts.name("openai")).run(UserChatMessage.multimodal("Listen.", Audio(WAV)))
    await make_agent(hosts.name("openai", "gpt-4.1"), ProviderTool({"type": "web_search"})).run("go")
    assert apis(server) == ["chat", "responses"]


@pytest.mark.parametrize("tried_before", [False, True])
async def test_the_address_and_the_key_are_read_together(server, monkeypatch, tried_before):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/early")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    agent = make_agent("openai/gpt-4.1")
    if tried_before:
        with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
            await agent.run("go")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/late")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script("ok", "ok")
    await agent.run("go")
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-address")
    await agent.run("go")
    assert {(request.path, request.key) for request in server.requests} == {
        ("/v1/late/chat/completions", KEY)
    }


def test_the_fields_that_stay_on_chat_are_those_that_the_sdk_has_only_there():
    on_responses = responses.response_create_params.ResponseCreateParamsBase.__annotations__.keys()
    on_chat = chat.completion_create_params.CompletionCreateParamsBase.__annotations__.keys()
    assert FIELDS - on_responses == set()
    assert (on_chat & on_responses) - FIELDS == {"model", "tools", "stream_options"}


def test_the_project_names_only_current_models():
    root = ROOT
    files = [
        root / "README.md",
        *(p for d in ("docs", "examples", "scripts", "src") for p in (root / d).rglob("*")),
    ]
    written = "\n".join(path.read_text() for path in files if path.suffix in (".md", ".py"))
    named = set(re.findall(r"\b(?:gpt-\d|claude-[a-z]+-\d)[\w.-]*\w", written))
    named = {name.replace(".", "-") if "claude" in name else name for name in named}  # OpenRouter's spelling
    named |= {HOSTS["openai"].model, HOSTS["anthropic"].model}

    retiring = inspect.getsource(shared.chat_model).partition('"""')[2]
    current = {name for name in typing.get_args(shared.ChatModel) if f'"{name}"' not in retiring}
    claudes = typing.get_args(typing.get_args(anthropic.types.Model)[0])
    current |= {*claudes} - anthropic.resources.messages.DEPRECATED_MODELS.keys()
    assert named - current == set()
    assert not {"gpt-4o", "claude-sonnet-4-5"} & current
