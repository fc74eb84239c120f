"""A reply goes back as it came to the model that wrote it, and as text and calls to any other."""

import json
import re

import pytest
from openai.types.chat import ChatCompletionMessage

from agentfn import (
    AnthropicCompatible,
    APIKeyPool,
    LLMCallEndEvent,
    LLMChunkArriveEvent,
    OpenAICompatible,
    OpenAIResponsesCompatible,
    PyRepl,
    QuotaError,
    SelfReference,
    TruncatedError,
    llm_chat,
    llm_function,
)
from support.helpers import add, collect, make_agent
from support.paths import FORMATS
from support.providers import protocols
from support.providers.host_rules import unmarked
from support.providers.hosts import HOSTS
from support.providers.protocols import SIGNATURE, message_item
from support.providers.searches import FOUND, SEARCH, WEB_SEARCH, text
from support.providers.server import KEY, Say, body, error

both_ways = pytest.mark.parametrize("stream", [True, False])


def thinking(text):
    return {"type": "thinking", "thinking": text, "signature": SIGNATURE}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "add", "input": {"a": 1, "b": 2}}


def reasoning(item_id):
    summary = [{"type": "summary_text", "text": "Hm."}]
    return {"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": SIGNATURE}


def function_call(call_id, **more):
    head = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
    return head | {"name": "add", "arguments": '{"a":1,"b":2}', **more}


REPLIES = {
    "interleaved thinking": ("anthropic", [thinking("a"), text("One."), use("a"), thinking("b"), use("b")]),
    "redacted thinking": ("anthropic", [text("One."), {"type": "redacted_thinking", "data": "x"}, use("a")]),
    "a server's tool": ("anthropic", [text("available:"), SEARCH, FOUND, text("Great!"), use("a")]),
    "compaction": ("anthropic", [{"type": "compaction", "content": "So far..."}, text("One."), use("a")]),
    "an unknown block": ("anthropic", [{"type": "hologram", "depth": [1, None]}, use("a")]),
    "a search between reasoning": (
        "responses",
        [reasoning("rs_1"), WEB_SEARCH, reasoning("rs_2"), message_item("One."), function_call("a")],
    ),
    "phase and namespace": (
        "responses",
        [message_item("I'll look.", phase="commentary"), function_call("a", namespace="maths")],
    ),
    "an unknown item": ("responses", [{"type": "hologram", "id": "h_1", "depth": 1}, function_call("a")]),
}


def sent_reply(request, length):
    if request.api == "anthropic":
        return request.json["messages"][1]["content"]
    return request.json["input"][2 : 2 + length]


@both_ways
@pytest.mark.parametrize("case", REPLIES)
async def test_the_same_blocks_in_the_same_order_through_json_and_memory(server, case, stream, store):
    api, blocks = REPLIES[case]
    server.script(Say(blocks=blocks), lambda _: "ok")

    def restarted():
        return make_agent(server.model(api), add, stream=stream, self_reference=SelfReference(store))

    first = await restarted().run("go")
    await restarted().run("from memory")
    await make_agent(server.model(api), add).run("from JSON", json.loads(json.dumps(first.messages)))
    assert [sent_reply(request, len(blocks)) for request in server.requests[1:]] == [blocks] * 3


@pytest.mark.parametrize("case", REPLIES)
@pytest.mark.parametrize("other", ["anthropic", "openai", "mistral"])
async def test_another_model_gets_only_the_text_and_the_calls(server, hosts, case, other):
    api, blocks = REPLIES[case]
    server.script(Say(blocks=blocks), lambda _: "ok")
    history = (await make_agent(server.model(api), add).run("go")).messages
    await make_agent(hosts.model(other), add).run("next", history)
    sent = json.dumps(server.sent)
    own = (SIGNATURE, "redacted", "web_search", "compaction", "hologram", "phase", "maths", "provider_reply")
    assert [word for word in own if word in sent] == []
    assert json.dumps(history[1]["content"] or "")[1:-1] in sent


@both_ways
async def test_texts_on_both_sides_of_a_block_are_kept_apart(server, stream):
    server.script(Say(blocks=[text("available:"), SEARCH, FOUND, text("Great!")]))
    outputs = await collect(make_agent(server.model("anthropic"), stream=stream)("go"))
    assert outputs.text == "available:\n\nGreat!"
    assert "".join(event.delta for event in outputs.of(LLMChunkArriveEvent)) == outputs.text * stream


@both_ways
async def test_commentary_is_not_the_answer(server, stream):
    items = [
        message_item("I'll look.", phase="commentary"),
        message_item("42", phase="final_answer", id="m2"),
    ]
    server.script(Say(blocks=items), "ok")
    agent = make_agent(server.model("responses"), stream=stream)
    result = await agent.run("go")
    await agent.run("next", result.messages)
    assert (result.response, sent_reply(server.requests[1], 2)) == ("42", items)


async def test_a_reply_that_the_user_has_edited_goes_out_as_edited(server):
    server.script(Say(blocks=[text("A secret."), SEARCH, FOUND, text("More.")]), "ok")
    agent = make_agent(server.model("anthropic"))
    history = (await agent.run("go")).messages
    history[1]["content"] = "Redacted."
    await agent.run("next", history)
    assert server.sent["messages"][1]["content"] == [text("Redacted.")]


@both_ways
@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("mistral", {"content": [{"type": "thinking", "thinking": [text("Let me see.")]}, text("Yes.")]}),
        ("ollama", {"content": "Yes.", "reasoning": "Let me see."}),
        ("cerebras", {"content": "Yes.", "reasoning": "Let me see."}),
        ("deepseek", {"content": "Yes.", "reasoning_content": "Let me see."}),
        ("groq", {"content": "Yes."}),
    ],
)
async def test_reasoning_goes_back_in_the_provider_s_form(server, hosts, provider, fields, stream):
    server.script(Say("Yes.", reasoning="Let me see."), "ok")
    agent = make_agent(hosts.name(provider), stream=stream)
    result = await agent.run("go")
    await agent.run("next", json.loads(json.dumps(result.messages)))
    assert (result.response, server.sent["messages"][2]) == ("Yes.", {"role": "assistant", **fields})


@pytest.mark.parametrize("provider", HOSTS)
async def test_a_history_of_sdk_objects(server, hosts, provider):
    server.script("ok")
    history = [{"role": "user", "content": "hi"}, ChatCompletionMessage(role="assistant", content="hello")]
    await make_agent(hosts.name(provider)).run("go", [history[0], history[1].model_dump(), *history])
    assert "null" not in json.dumps(server.sent)


class Wrapped(OpenAICompatible):
    async def chat(self, **request):
        return await super().chat(**request)

    def chat_stream(self, **request):
        return super().chat_stream(**request)


@both_ways
@pytest.mark.parametrize("piece", [1, 3, 99])
@pytest.mark.parametrize("kind", [OpenAICompatible, Wrapped])
async def test_think_tags_hold_reasoning(server, stream, piece, kind):
    written = "<think>Blue and\n<b>yellow</b>.</think>\n\nGreen."
    server.script(Say(written, piece=piece), "ok")
    agent = make_agent(kind(KEY, "m", server.url), stream=stream)
    outputs = await collect(agent("go"))
    assert outputs.text == "Green."
    assert outputs.of(LLMCallEndEvent)[0].response.choices[0].message.reasoning == "Blue and\n<b>yellow</b>."
    assert "".join(event.delta for event in outputs.of(LLMChunkArriveEvent)) == "Green." * stream
    await agent.run("next", outputs.history)
    assert server.sent["messages"][2] == {"role": "assistant", "content": written}


@both_ways
@pytest.mark.parametrize("written", ["<think> opens a thought.", "Write <think>so</think>.", "<thin", "<"])
async def test_text_that_only_looks_like_think_tags_is_the_answer(server, stream, written):
    server.script(Say(written, piece=2))
    assert (await make_agent(server.model(), stream=stream).run("go")).response == written


@both_ways
async def test_thinking_that_the_limit_cuts_is_no_answer(server, stream):
    server.script(Say("<think>First, I", truncated=True))
    with pytest.raises(TruncatedError):
        await make_agent(server.model(), stream=stream).run("go")


@both_ways
async def test_a_paused_reply_is_continued(server, hosts, stream):
    paused = Say(blocks=[thinking("a"), text("Searching."), SEARCH], stop_reason="pause_turn")
    server.script(paused, Say(blocks=[FOUND, thinking("b"), text("Found it.")]), "ok")
    agent = make_agent(hosts.name("anthropic"), stream=stream)
    result = await agent.run("go")
    assert result.response == "Searching.\n\nFound it."  # as if it had come in one reply
    assert server.sent["messages"][-1]["content"][-1] == SEARCH
    await agent.run("next", result.messages)
    assert len(server.sent["messages"][1]["content"]) == 6


async def test_a_reply_that_is_paused_without_end_is_given_up(server):
    server.script(lambda _: Say(blocks=[SEARCH], stop_reason="pause_turn"))
    with pytest.raises(TruncatedError, match="paused the reply 50 times"):
        await make_agent(server.model("anthropic")).run("go")


def thoughts(request):
    blocks = (block for turn in request.json["messages"] for block in turn["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


@pytest.mark.parametrize("change", ["template value", "experience", "tool", "edited message", "nothing"])
async def test_claude_keeps_its_thinking_while_what_precedes_it_is_unchanged(server, hosts, change):
    memory, name = SelfReference(":memory:"), hosts.name("anthropic")
    settings = {"who": "Ada", "tools": [add], "history": None}

    async def turn(thought):
        @llm_chat(name, settings["tools"], self_reference=memory)
        async def agent(message, history=None):
            """Help {who}."""

        server.script(Say(calls=[("add", {"a": 1, "b": 2})], reasoning=thought), "ok")
        return await collect(agent(thought, settings.pop("history", None), _template_params=settings))

    await turn("first")
    history = (await turn("second")).history
    if change == "experience":
        memory.remember_experience("agent", "Likes tea.")
    history[4]["content"] = "edited"
    settings |= {
        "template value": {"who": "Grace"},
        "tool": {"tools": [add, thinking]},
        "edited message": {"history": history},
    }.get(change, {})
    third, fourth = await turn("third"), await turn("fourth")
    kept = {"nothing": ["first", "second"], "edited message": ["first"]}.get(change, [])
    assert thoughts(server.requests[-1]) == [*kept, "third", "fourth"]
    assert [each["kind"] for each in third.left_out] == ["reasoning"] * (change != "nothing")
    assert fourth.left_out == []


async def test_claude_keeps_its_thinking_when_a_resumed_turn_has_lost_its_repl(server, hosts):
    agent = make_agent(
        hosts.name("anthropic"), add, *PyRepl().toolset, self_reference=SelfReference(":memory:")
    )
    server.script(Say(calls=[("add", {"a": 1, "b": 2})], reasoning="before"), error(402), "ok")
    with pytest.raises(QuotaError):
        await agent.run("go")
    outputs = await collect(agent.resume())
    assert (thoughts(server.requests[-1]), outputs.left_out) == (["before"], [])
    assert "variables are gone" in str(server.sent["messages"][-1])


async def test_claude_s_thinking_comes_back_when_the_beginning_does(server, hosts):
    @llm_chat(hosts.name("anthropic"))
    async def agent(message, history=None):
        """Help {who}."""

    history = []
    for who in ("Ada", "Grace", "Ada", "Grace", "Grace"):
        server.script(Say("ok", reasoning=who))
        history = (await agent.run("go", history, _template_params={"who": who})).messages
    assert thoughts(server.requests[-1]) == ["Grace", "Grace"]


@pytest.mark.parametrize(
    ("api", "kind"),
    [
        ("chat", OpenAICompatible),
        ("responses", OpenAIResponsesCompatible),
        ("anthropic", AnthropicCompatible),
    ],
)
async def test_a_version_1_history_goes_out_as_the_first_release_sent_it(server, api, kind):
    """The fixture was written by the first release, and must never be regenerated."""
    stored = (FORMATS / "history-1.json").read_text()
    # That release put this block into the system prompt, which is no part of a history.
    stored = re.sub(r"\\n\\n<must_principles>.*?</must_principles>", "", stored)
    case = json.loads(stored.replace("HOST", f"127.0.0.1:{server.port}"))[api]
    server.script("ok")
    await make_agent(kind(APIKeyPool([KEY], "test"), "m", server.url), add).run("next", case["history"])
    assert unmarked(server.sent.get("messages") or server.sent["input"]) == unmarked(case["sent"])


async def test_compaction_does_not_let_pauses_go_on_for_ever(server):
    paused = Say(blocks=[text("word " * 100), SEARCH], stop_reason="pause_turn")
    server.script(lambda request: "Short." if "Summarise" in str(request.json) else paused)
    with pytest.raises(TruncatedError, match="paused"):
        await make_agent(server.model("anthropic", context_window=4000), auto_compact=True).run("go")


async def test_a_text_function_has_what_came_before_a_pause(server):
    @llm_function(server.model("anthropic"))
    async def report(topic: str) -> str:
        """Report."""

    server.script(
        Say(blocks=[text("One."), SEARCH], stop_reason="pause_turn"), Say(blocks=[FOUND, text("Two.")])
    )
    assert await report("tea") == "One.\n\nTwo."


async def test_a_tag_that_is_never_closed_is_streamed_as_the_answer(server):
    server.script("<think> is a tag.")
    chunks = server.model().chat_stream(messages=[{"role": "user", "content": "go"}])
    assert "".join([str(chunk) async for chunk in chunks]) == "<think> is a tag."


async def test_a_provider_s_blocks_count_toward_the_window(server):
    found = FOUND | {"content": [{"type": "web_search_result", "encrypted_content": "x" * 40_000}]}
    server.script(Say(blocks=[SEARCH, found, text("Found.")]), lambda _: "Short.")
    agent = make_agent(server.model("anthropic", context_window=8000), auto_compact=True)
    await agent.run("next", (await agent.run("go")).messages)
    assert "x" * 100 not in str(server.sent)


async def test_half_a_surrogate_in_a_block_is_mended(server):
    blocks = [SEARCH | {"input": {"query": "\ud83d"}}, FOUND, text("ok")]
    server.script(body({"content": blocks, "stop_reason": "end_turn"}))
    outputs = await collect(make_agent(server.model("anthropic"), stream=False)("go"))
    written = json.dumps([event.to_dict() for event in outputs.events], ensure_ascii=False)
    assert '"query": "\ufffd"'.encode() in written.encode()


async def test_a_call_in_the_form_before_tools_stays_with_its_result(server, monkeypatch):
    monkeypatch.setitem(protocols.CHECKS, "chat", lambda request: None)  # it knows only the present roles
    messages = [
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "1"},
    ]
    server.script("ok")
    await server.model().chat(messages=messages)
    assert server.sent["messages"] == messages
