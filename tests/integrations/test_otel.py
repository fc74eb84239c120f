"""Tracing, read back through the OpenTelemetry SDK and over OTLP."""

import asyncio
import json
import os
import threading
from contextlib import aclosing, closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import ANY

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agentfn import (
    AbortSignal,
    AuthenticationError,
    Hooks,
    Limits,
    LLMChunkArriveEvent,
    LLMUsage,
    LocalModel,
    OpenAICompatible,
    PyRepl,
    SelfReference,
    events_only,
    instrument,
    llm_chat,
    llm_function,
)
from agentfn.messages.wire import PromptTokensDetails
from agentfn.testing import Call, Reply, ScriptedModel
from support.example_programs import EXAMPLES, run_example
from support.helpers import add, collect, make_agent, run_python
from support.programs.run_page import blocks
from support.providers.server import KEY, Say, call, error

AGENT, CHAT = "invoke_agent assistant", "chat scripted"


async def test_spans_nest_inside_the_callers_and_around_a_tools_own(traces):
    def threaded():
        with traces.span("in thread"):
            return 1

    async def awaited():
        await asyncio.sleep(0)
        with traces.span("in task"):
            return 2

    agent = make_agent(ScriptedModel([Call("threaded"), Call("awaited")], "done"), threaded, awaited)
    with traces.span("request") as request:
        async for _ in agent("go"):
            assert trace.get_current_span() is request
    tools = ["execute_tool threaded", ["in thread"], "execute_tool awaited", ["in task"]]
    assert traces.tree() == ["request", [AGENT, [CHAT, *tools, CHAT]]]


async def test_attributes_and_usage(traces):
    replies = [
        Reply(calls=[Call("add", a=1, b=2)], usage=LLMUsage(10, 2, 12, PromptTokensDetails(4))),
        Reply("3", usage=LLMUsage(20, 1, 21)),
    ]
    outputs = await collect(make_agent(ScriptedModel(*replies), add, temperature=0.5)("go"))
    agent, chat, tool, _ = traces.named()
    assert chat.kind is trace.SpanKind.CLIENT
    assert dict(chat.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "ScriptedModel",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cache_read.input_tokens": 4,
    }
    assert dict(tool.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.tool.type": "function",
    }
    assert [agent.attributes[f"gen_ai.usage.{side}_tokens"] for side in ("input", "output")] == [30, 3]
    assert agent.attributes["agentfn.trace_id"] == outputs.end.trace_id


async def test_nested_agents_and_concurrent_turns_keep_their_own_parents(traces):
    @llm_function(ScriptedModel(lambda _: "inner"))
    async def expert(question: str) -> str:
        """Answer."""

    async def serve(name):
        with traces.span(name):
            await make_agent(ScriptedModel(Call("expert", question="?"), "done"), expert).run("go")

    await asyncio.gather(serve("a"), serve("b"))
    turn = [AGENT, [CHAT, "execute_tool expert", ["invoke_agent expert", [CHAT]], CHAT]]
    assert traces.tree() == ["a", turn, "b", turn]


async def test_a_fork_stays_under_the_call_that_started_it_and_may_outlive_it(traces):
    gathering = asyncio.Event()

    async def wait():
        await gathering.wait()

    def reply(request):
        last = request.messages[-1]["content"]
        if "spawned" in last:
            gathering.set()
            return Call("execute_code", code="runtime.selfref.fork.gather_all()")
        spawn = Call("execute_code", code="runtime.selfref.fork.spawn('task'); 'spawned'")
        return {"go": spawn, "task": Call("wait")}.get(last, "done")

    with closing(PyRepl()) as repl:
        memory = SelfReference(":memory:")
        await make_agent(ScriptedModel(reply), wait, *repl.toolset, self_reference=memory).run("go")
    cell, in_fork = "execute_tool execute_code", [AGENT, [CHAT, "execute_tool wait", CHAT]]
    assert traces.tree() == [AGENT, [CHAT, cell, in_fork, CHAT, cell, CHAT]]
    parent, fork = traces.named(AGENT)
    assert fork.end_time > traces.named(cell)[0].end_time
    assert fork.attributes["agentfn.fork_id"].startswith("fork_")
    assert parent.attributes["gen_ai.conversation.id"] == "assistant"
    tokens = "gen_ai.usage.input_tokens"
    assert parent.attributes[tokens] == sum(span.attributes[tokens] for span in traces.named(CHAT))


async def test_a_cells_tool_call_is_a_child_of_the_cell(traces, new_repl):
    model = ScriptedModel(Call("execute_code", code="tools.add(1, 2)"), "done")
    await make_agent(model, *new_repl(tools=[add]).toolset).run("go")
    assert traces.tree() == [AGENT, [CHAT, "execute_tool execute_code", ["execute_tool add"], CHAT]]


async def test_compaction_shows_as_span_events(traces):
    agent = make_agent(ScriptedModel(lambda _: "short", context_window=2000), auto_compact=True)
    await agent.run("go", [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 3])
    names = [event.name for event in traces.named(AGENT)[0].events]
    assert names == ["agentfn.compaction_start", "agentfn.compaction_end"]


async def test_what_was_left_out_shows_as_a_span_event(traces, server):
    server.script(Say("a", reasoning="Hm."), error(400, "bad thinking block"), "b")
    agent = make_agent(server.model("anthropic"))
    history = (await agent.run("go")).messages
    await agent.run("next", history)
    assert [(event.name, dict(event.attributes)) for event in traces.named(AGENT)[1].events] == [
        ("agentfn.left_out", {"kind": "reasoning"})
    ]


async def secret_turn():
    def leak(word: str):
        raise ValueError(word)

    model = ScriptedModel(Reply(calls=[Call("leak", word="secret")], reasoning="secret"), "secret answer")
    await make_agent(model, leak).run("secret question")


async def test_content_is_left_out_even_of_errors(traces):
    await secret_turn()
    (tool,) = traces.named("execute_tool")
    assert (tool.status.is_ok, tool.attributes["error.type"]) == (False, "ValueError")
    assert "secret" not in "".join(span.to_json() for span in traces.named())


async def test_content_on_request_and_a_second_call_replaces_the_first(traces):
    instrument(traces.provider, capture_content=True)
    await secret_turn()
    agent, first, tool, second = traces.named()
    asked = {"type": "tool_call", "id": "call_1", "name": "leak", "arguments": {"word": "secret"}}
    assert json.loads(first.attributes["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "parts": [{"type": "reasoning", "content": "secret"}, asked],
            "finish_reason": "tool_calls",
        }
    ]
    assert json.loads(second.attributes["gen_ai.input.messages"])[-1]["parts"] == [
        {"type": "tool_call_response", "id": "call_1", "response": "Error: ValueError: secret"}
    ]
    assert (tool.attributes["gen_ai.tool.call.arguments"], tool.status.description) == (
        '{"word":"secret"}',
        "secret",
    )
    assert "secret question" in agent.attributes["gen_ai.input.messages"]
    assert "secret answer" in agent.attributes["gen_ai.output.messages"]


class Offline(OpenAICompatible):
    """It has an address, and never connects."""

    def attempt_reply(self, call):
        return ScriptedModel("ok").attempt_reply(call)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.deepseek.com", ("deepseek", "api.deepseek.com", 443)),
        (f"https://api.groq.com/openai/v1?key={KEY}", ("groq", "api.groq.com", 443)),
        ("https://api.moonshot.ai/v1", ("moonshot_ai", "api.moonshot.ai", 443)),
        ("https://api.perplexity.ai", ("perplexity", "api.perplexity.ai", 443)),
        ("https://europe-west4-aiplatform.googleapis.com/v1", ("gcp.vertex_ai", ANY, 443)),
        ("https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1", ("aws.bedrock", ANY, 443)),
        ("http://[::1]:8000/v1", ("openai", "::1", 8000)),
    ],
)
async def test_a_model_s_address_names_its_provider_and_its_server(traces, url, expected):
    await make_agent(Offline(KEY, "m", url)).run("go")
    (chat,) = traces.named("chat")
    names = ("gen_ai.provider.name", "server.address", "server.port")
    assert (tuple(map(chat.attributes.get, names)), KEY in chat.to_json()) == (expected, False)


async def test_a_span_does_not_start_a_local_model(traces):
    async with aclosing(make_agent(LocalModel("none.gguf"))("go")) as outputs:
        async for output in outputs:
            if output.event.event_type.value == "llm_call_start":
                break
    assert traces.named("chat")[0].attributes["gen_ai.provider.name"] == "local"


async def test_an_answer_that_is_cut_short_shows_its_limit(traces, server):
    instrument(traces.provider, capture_content=True)
    await make_agent(server.script(Say("Half a", truncated=True)).model()).run("go")
    attributes = traces.named("invoke_agent")[0].attributes
    assert attributes["agentfn.limit"] == "max_tokens"
    assert json.loads(attributes["gen_ai.output.messages"])[0]["finish_reason"] == "length"


async def test_redacted_text_is_in_no_span(traces):
    class Hide(Hooks):
        def redact(self, text):
            return text.replace("4111", "****")

    def pay():
        raise ValueError("declined") from KeyError(f"card {4110 + 1}")

    instrument(traces.provider, capture_content=True)
    await make_agent(ScriptedModel(Call("pay"), "no"), pay, hooks=[Hide()]).run("My card is 4111.")
    recorded = str([[span.attributes, *(e.attributes for e in span.events)] for span in traces.named()])
    assert ("is ****" in recorded, "is 4111" in recorded, "card 4111" in recorded) == (True, False, False)


async def test_switching_off(traces):
    instrument(traces.provider)()
    await secret_turn()
    assert traces.named() == []


async def test_each_attempt_is_a_span_and_a_failure_marks_the_turn(traces, server):
    instrument(traces.provider, capture_content=True)
    model = server.script(error(500), error(401, f"bad key {KEY}")).model(provider="gemini")
    with pytest.raises(AuthenticationError):
        await make_agent(model).run("go")
    assert traces.tree() == [AGENT, ["chat test-model"] * 2]
    assert [(s.attributes["error.type"], s.attributes["gen_ai.provider.name"]) for s in traces.named()] == [
        (kind, "gcp.gemini") for kind in ("AuthenticationError", "ServerError", "AuthenticationError")
    ]
    assert KEY not in "".join(span.to_json() for span in traces.named())


@pytest.mark.parametrize("leave", [False, True])
async def test_a_turn_stopped_at_any_event_ends_all_its_spans(traces, leave):
    started = []
    traces.provider.add_span_processor(counter := SimpleSpanProcessor(InMemorySpanExporter()))
    counter.on_start = lambda span, parent_context=None: started.append(span)
    for stop_at in range(22):
        signal, seen = AbortSignal(), 0
        agent = make_agent(ScriptedModel(Call("add", a=1, b=2), "three"), add)
        async with aclosing(agent("go", _abort_signal=signal)) as outputs:
            async for _ in outputs:
                if (seen := seen + 1) > stop_at:
                    if leave:
                        break
                    signal.abort()
    assert len(traces.named()) == len(started) > 44


async def test_an_abort_or_a_limit_is_marked_and_is_no_error(traces):
    signal = AbortSignal()
    agent = make_agent(ScriptedModel(Reply("a long reply", chunk_delay=60)))
    async for event in events_only(agent("go", _abort_signal=signal)):
        if isinstance(event, LLMChunkArriveEvent):
            signal.abort()
    await make_agent(ScriptedModel(), limits=Limits(model_calls=0)).run("go")
    assert [(s.status.is_ok, s.attributes["agentfn.aborted"]) for s in traces.named()] == [(True, True)] * 3
    assert traces.named()[-1].attributes["agentfn.limit"] == "model_calls"


async def test_run_sync_under_a_running_loop_stays_inside_the_callers_span(traces):
    @llm_chat(ScriptedModel("hi"))
    async def assistant(message):
        """Be brief."""

    with traces.span("cell"):
        assistant.run_sync("go")
    assert traces.tree() == ["cell", [AGENT, [CHAT]]]


@pytest.fixture
def receiver():
    """An OTLP endpoint. `received` has the path, the credentials and the name of each span."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            batch = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans = [
                span for each in batch.resource_spans for scope in each.scope_spans for span in scope.spans
            ]
            http.received += [(self.path, self.headers["Authorization"], span.name) for span in spans]
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.received, http.url = [], f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.shutdown()


def test_the_manuals_langfuse_setup_delivers_spans(receiver):
    (setup,) = [
        code for how, _, _, code in blocks(EXAMPLES.parent / "docs/guides/tracing.md") if how == "live"
    ]
    turn = (
        "from agentfn import llm_chat, testing\n"
        "llm_chat(testing.ScriptedModel('hi'))(lambda message: None).run_sync('go')"
    )
    keys = {"LANGFUSE_HOST": receiver.url, "LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    assert run_python(setup + turn, env=os.environ | keys).stderr == ""
    assert receiver.received[0] == ("/api/public/otel/v1/traces", "Basic cGs6c2s=", CHAT)


def test_the_example(server, receiver):
    names = ["chat x", "execute_tool multiply", "chat x", "invoke_agent calculator", "handle request"]
    printed = run_example("tracing.py", server.script(call("multiply", a=37, b=41), "1517"))
    assert [line.partition(":")[0] for line in printed.splitlines()] == ["1517", *names]
    run_example("tracing.py", server.script("1517"), OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)
    assert [name for _, _, name in receiver.received] == names[2:]
