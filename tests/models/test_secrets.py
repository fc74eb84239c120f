"""Credentials reach the provider, and no event, trace, recording, error or REPL."""

import gc
import json
import os
import traceback
from contextlib import closing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from agentfn import BadRequestError, LLMCallStartEvent, ProviderTool, PyRepl, instrument, load_models
from agentfn.testing import Recording, ScriptedModel
from support.helpers import Outputs, collect, make_agent
from support.paths import FORMATS
from support.providers.server import error

SECRET = "hush-0123456789"


class Login(BaseModel):
    password: str


BODIES = {
    "plain": {"api_key": SECRET},
    "several": {"api_keys": [SECRET]},
    "nested": {"fallbacks": [{"model": "other", "accessToken": SECRET}]},
    "azure": {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": SECRET}}}]},
    "other key": {"embedding_key": SECRET, "subscriptionKey": SECRET, "key": SECRET},
    "container": {"credentials": {"anything": SECRET}},
    "headers": {"upstream": {"headers": {"X-Any": f"Bearer {SECRET}"}}},
    "header pairs": {"upstream": {"headers": [["X-Any", SECRET]]}},
    "login": {"source": f"mongodb://ann:{SECRET}@db/shop"},
    "query": {"api_base": f"https://gateway.example/v1?code={SECRET}"},
    "tuple": {"servers": ({"token": SECRET},)},
    "object": {"login": Login(password=SECRET)},
    "escaped": {"password": f'a"b\\c&{SECRET}'},
}


@pytest.fixture
def spans():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    switch_off = instrument(provider, capture_content=True)
    yield exporter
    switch_off()


def quoting(request):
    return error(400, f"Cannot use {json.dumps(request.json)}")


@pytest.mark.parametrize("place", ["extra_body", "fields", "api_params"])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
async def test_a_credential_in_a_request_goes_only_to_the_provider(server, spans, tmp_path, body, place):
    if "login" in body and place != "api_params":  # an agent's fields must be JSON data
        with pytest.raises(TypeError, match="holds a Login") as refused:
            make_agent(server.model(), extra_body=body)
        assert "hush" not in str(refused.value)
        body = {"login": body["login"].model_dump()}
    fields = {"vendor": body} if place == "fields" else {"extra_body": body}
    model = server.script(quoting).model(api_params=fields if place == "api_params" else None)
    recording = Recording(model, tmp_path / "recording.json")
    agent = make_agent(recording, **{} if place == "api_params" else fields)
    outputs = Outputs()
    with pytest.raises(BadRequestError, match="Cannot use") as raised:
        await collect(agent("go"), outputs)
    assert SECRET in str(server.sent)
    shown = {
        "events": [outputs, [event.to_dict() for event in outputs.events]],
        "spans": [span.to_json() for span in spans.get_finished_spans()],
        "recording": recording.path.read_text(),
        "error": traceback.format_exception(raised.value),
        "reprs": [agent, model, model.api_key_pool, raised.value],
    }
    assert [name for name, value in shown.items() if "hush" in repr(value)] == []


async def test_other_fields_are_shown_as_they_are():
    properties = {"password": {"type": "string", "description": "A new one"}, "headers": {"type": "object"}}
    fields = {
        "max_tokens": 5,
        "stop": ("a", "b"),
        "logit_bias": {50256: -100},
        "prompt_cache_key": "shop",
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"properties": properties}}},
        "extra_body": {"filter": {"key": "region", "value": "eu"}, "author": "ann@example.com"},
    }
    outputs = await collect(make_agent(ScriptedModel("{}"), **fields)("go"))
    assert outputs.of(LLMCallStartEvent)[0].llm_kwargs == fields


async def test_a_recording_that_masked_less_still_replays():
    """The fixture was written by the first release, and must never be regenerated."""
    recording = Recording(None, FORMATS / "recording-1-credentials.json", "replay")
    bodies = BODIES | {"object": {"login": {"password": SECRET}}}
    assert (await make_agent(recording, extra_body=bodies).run("go")).response == "recorded"


async def test_a_provider_tool_that_was_recorded_less_masked_still_replays(tmp_path):
    path, tool = tmp_path / "recording.json", ProviderTool({"type": "mcp", "embedding_key": SECRET})
    await make_agent(Recording(ScriptedModel("recorded"), path), tool).run("go")
    path.write_text(path.read_text().replace("***", SECRET).replace('_recording": 2', '_recording": 1'))
    assert (await make_agent(Recording(None, path), tool).run("go")).response == "recorded"


@pytest.fixture
def key():
    """A new one each time, since a process remembers the keys that it was given."""
    return os.urandom(12).hex()


async def inherited(monkeypatch, passed=None, **variables):
    """Which of these variables a REPL gets."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    gc.collect()
    with closing(PyRepl(env=passed or {})) as repl:
        result = await repl.execute(f"import os; print(*sorted(os.environ.keys() & {set(variables)}))")
    return result["stdout"].split()


async def test_a_key_s_variable_stays_out_of_the_repl_before_it_is_read(server, monkeypatch, key):
    server.model(keys=["${MY_LLM}", "${MY_SHORT}"])
    variables = {"MY_LLM": key, "MY_SHORT": "1", "COPY": key, "PLAIN": "1"}
    assert await inherited(monkeypatch, **variables) == ["PLAIN"]
    assert await inherited(monkeypatch, {"MY_LLM": key}, **variables) == ["MY_LLM", "PLAIN"]


async def test_a_key_whose_variable_has_gone_stays_out(server, monkeypatch, key):
    monkeypatch.setenv("READ_ONCE", key)
    await make_agent(server.script("ok").model(keys=["${READ_ONCE}"])).run("go")
    monkeypatch.delenv("READ_ONCE")
    assert await inherited(monkeypatch, COPY=key) == []


async def test_a_literal_key_stays_out_under_any_name(server, monkeypatch, key):
    server.model(keys=[key, "lm-studio", "none"])
    variables = {"SAME": key, "WITHIN": f"--login {key},x", "BIN": "/opt/lm-studio/bin", "COLOR": "none"}
    assert await inherited(monkeypatch, **variables) == ["BIN", "COLOR"]


async def test_every_key_of_a_provider_file_stays_out(server, monkeypatch, key, tmp_path):
    entry = {"model_name": "m", "base_url": server.url}
    providers = {"a": [entry | {"api_keys": [key]}], "b": [entry | {"api_keys": ["${UNUSED_LLM}"]}]}
    (tmp_path / "provider.json").write_text(json.dumps(providers))
    load_models(tmp_path / "provider.json")
    assert await inherited(monkeypatch, COPY=key, UNUSED_LLM="another") == []


async def test_a_copy_of_a_named_model_s_key_stays_out(monkeypatch, key):
    make_agent("groq/any")
    assert await inherited(monkeypatch, GROQ_API_KEY=key, COPY=key) == []


@pytest.mark.parametrize("place", ["api_params", "decorator"])
async def test_a_credential_in_request_fields_stays_out(server, monkeypatch, key, place):
    site = "https://shop.example/about"
    fields = {"extra_headers": {"Helicone-Auth": f"Bearer {key}", "HTTP-Referer": site}}
    if place == "api_params":
        server.model(api_params=fields)
    else:
        make_agent(server.model(), **fields)
    assert await inherited(monkeypatch, GATEWAY=key, SITE=site) == ["SITE"]
