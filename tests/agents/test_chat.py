"""@llm_chat: return modes, history, prompts and arguments."""

import asyncio
import copy
import inspect
import json

import pytest

from agentfn import (
    ConfigError,
    EventYield,
    ImgPath,
    ImgUrl,
    LLMResponse,
    LLMStreamChunk,
    ResponseYield,
    UserChatMessage,
    llm_chat,
    llm_function,
    responses_only,
    tool,
)
from support.helpers import PNG, add, collect, make_agent
from support.providers.server import Say, call


@pytest.mark.parametrize("stream", [True, False])
async def test_default_mode_gives_events_then_one_response(server, stream):
    server.script(call("add", a=1, b=2), "It is 3.")
    outputs = await collect(make_agent(server.model(), add, stream=stream)("1+2?"))
    assert [type(output) for output in outputs] == [EventYield] * (len(outputs) - 1) + [ResponseYield]
    assert outputs.text == "It is 3."
    function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
    assert json.loads(json.dumps(outputs.history)) == [
        {"role": "user", "content": "1+2?"},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "call_1", "content": "3"},
        {"role": "assistant", "content": "It is 3."},
    ]
    assert "".join(text for text, _ in outputs) == "It is 3."


async def test_raw_mode_gives_the_last_message(server):
    server.script(Say("Hi.", reasoning="hm"))
    outputs = await collect(make_agent(server.model(), return_mode="raw")("x"))
    assert outputs.text == {"role": "assistant", "content": "Hi.", "reasoning_content": "hm"}


@pytest.mark.parametrize(("stream", "kind"), [(True, LLMStreamChunk), (False, LLMResponse)])
async def test_native_mode_gives_each_chunk_or_reply(server, stream, kind):
    server.script(Say("Wait. ", [("add", {"a": 1, "b": 2})]), "It is 3.")
    outputs = await collect(make_agent(server.model(), add, stream=stream, enable_event=True)("x"))
    responses = [output.response for output in outputs if isinstance(output, ResponseYield)]
    assert {type(response) for response in responses} == {kind}
    assert "".join(map(str, responses)) == "Wait. It is 3."
    assert (str(responses[-1]) == "") if stream else (len(responses) == 2)
    assert len(outputs.history) == 4


@pytest.mark.parametrize(("stream", "pieces"), [(True, ["It i", "s 3.", ""]), (False, ["It is 3."])])
async def test_tuple_mode(server, stream, pieces):
    server.script(call("add", a=1, b=2), "It is 3.")
    outputs = await collect(make_agent(server.model(), add, stream=stream, enable_event=False)("x"))
    assert {type(output) for output in outputs} == {tuple}
    assert [text for text, _ in outputs] == pieces
    assert outputs[-1][1][-1] == {"role": "assistant", "content": "It is 3."}


@pytest.mark.parametrize(("mode", "kind"), [("raw", dict), ("native", LLMStreamChunk)])
async def test_tuples_hold_the_mode_s_responses(server, mode, kind):
    server.script("Hello there")
    outputs = await collect(make_agent(server.model(), enable_event=False, return_mode=mode)("x"))
    assert {type(response) for response, _ in outputs} == {kind}


@pytest.mark.parametrize(
    "options", [{}, {"enable_event": True}, {"enable_event": False}, {"return_mode": "raw"}]
)
async def test_run_gives_the_final_text_in_every_mode(server, options):
    server.script("one", "two")
    agent = make_agent(server.model(), **options)
    first = await agent.run("a")
    second = agent.run_sync("b", first.messages)  # inside a running loop, as in a notebook
    assert (first.response, second.response, len(second.messages)) == ("one", "two", 4)


def test_run_sync_without_a_loop(server):
    server.script("one")
    assert make_agent(server.model()).run_sync("a").response == "one"


async def test_responses_only(server):
    server.script("Hi")
    assert [text async for text, _ in responses_only(make_agent(server.model())("x"))] == ["Hi"]


async def test_the_caller_s_history_is_neither_changed_nor_shared(server):
    server.script("ok")
    history = [
        {"role": "user", "content": [{"type": "text", "text": "a"}]},
        {"role": "assistant", "content": "b"},
    ]
    before = copy.deepcopy(history)
    outputs = await collect(make_agent(server.model())("c", history))
    assert history == before
    history[0]["content"][0]["text"] = history[1]["content"] = "changed later"
    assert outputs.history[:2] == before


def tool_call(call_id, name="add", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


BROKEN = {
    "result without call": [{"role": "tool", "tool_call_id": "gone", "content": "3"}],
    "call without result": [
        {"role": "assistant", "content": None, "tool_calls": [tool_call("a"), tool_call("b")]}
    ],
    "empty messages": [
        {"role": "assistant", "content": None},
        {"role": "assistant", "content": "", "tool_calls": []},
    ],
    "result after a user message, twice": [
        {"role": "assistant", "tool_calls": [tool_call("a")]},
        {"role": "user", "content": "well?"},
        {"role": "tool", "tool_call_id": "a", "content": "3"},
        {"role": "tool", "tool_call_id": "a", "content": "3"},
    ],
    "bad ids, name and arguments": [
        {"role": "assistant", "tool_calls": [tool_call("", "天气", '{"a":'), tool_call("", "a.b", {"a": 1})]},
        {"role": "tool", "tool_call_id": "", "content": "1"},
        {"role": "tool", "tool_call_id": "", "content": "2"},
    ],
    "half a surrogate pair": [{"role": "user", "content": "x\ud83d"}],
}


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("history", BROKEN.values(), ids=BROKEN)
async def test_a_broken_history_is_repaired_for_the_request_only(server, api, history):
    server.script("ok")
    result = await make_agent(server.model(api), add).run("next", history)
    assert result.response == "ok"
    assert result.messages[:-2] == history


async def test_repair_keeps_a_result_that_came_late(server):
    server.script("ok")
    await make_agent(server.model()).run("next", BROKEN["result after a user message, twice"])
    assert [m.get("content") for m in server.sent["messages"][1:]] == [None, "3", "well?", "next"]


@pytest.mark.parametrize(
    "history",
    [
        "text",
        {"role": "user"},
        ["text"],
        [{"content": "x"}],
        [{"role": "user", "content": 3}],
        [{"role": "assistant", "tool_calls": ["x"]}],
    ],
)
def test_a_history_of_the_wrong_type(server, history):
    with pytest.raises(TypeError, match="history"):
        make_agent(server.model())("x", history)


async def test_an_agent_with_plain_tools_sends_only_its_docstring(server):
    server.script("a", "b")
    await make_agent(server.model(), add).run("1")
    assert server.sent["messages"][0] == {"role": "system", "content": "Be brief."}

    @llm_function(server.model(), toolkit=[add])
    async def answer(question: str) -> str:
        """Answer."""

    await answer("2")
    assert server.sent["messages"][0]["content"].endswith("</must_principles>")


async def test_system_prompt_order_and_stability(server):
    @tool(
        best_practices=["Check twice."], prompt_injection_builder=lambda about: f"Use {about['tool_name']}."
    )
    def look():
        """Look."""

    server.script("a", "b", "c")
    agent = make_agent(server.model(), look)
    first = await agent.run("1")
    await agent.run("2", first.messages)
    prompts = [request.json["messages"][0] for request in server.requests]
    assert prompts[0] == prompts[1]
    order = ["<tool_best_practices>", "Check twice.", "Use look.", "Be brief.", "<must_principles>"]
    assert sorted(order, key=prompts[0]["content"].index) == order

    history = [
        {"role": "system", "content": "old"},
        *first.messages,
        {"role": "system", "content": "Be kind."},
    ]
    result = await agent.run("3", history)
    assert server.sent["messages"][0]["content"] == prompts[0]["content"].replace("Be brief.", "Be kind.")
    assert [message["role"] for message in server.sent["messages"]].count("system") == 1
    assert result.messages[:4] == history


async def test_templates(server):
    @llm_chat(server.model())
    async def agent(message):
        """
        For {project} in {路径}, not {{project}}.
          Like {"a": {"b": 1}} or {}.
        """

    server.script("a", "b")
    await agent.run("x", _template_params={"project": "{路径}", "路径": 3, "unused": 0})
    assert (
        server.sent["messages"][0]["content"]
        == 'For {路径} in 3, not {project}.\n  Like {"a": {"b": 1}} or {}.'
    )
    with pytest.warns(UserWarning, match="_template_params"):
        await agent.run("x")
    assert "{{project}}" in server.sent["messages"][0]["content"]
    with pytest.raises(ConfigError, match="路径"):
        agent("x", _template_params={"project": "p"})
    assert len(server.requests) == 2


async def test_several_parameters_become_lines(server):
    @llm_chat(server.model())
    async def agent(question: str, tags: list, chat_history=None, tone="dry"):
        pass

    server.script("ok")
    await agent.run("Why?", ["é"], chat_history=[{"role": "user", "content": "before"}])
    assert [m["content"] for m in server.sent["messages"]] == [
        "before",
        'question: Why?\ntags: ["é"]\ntone: dry',
    ]


async def test_images(server, tmp_path):
    (tmp_path / "dot.dat").write_bytes(PNG)
    server.script("ok")
    message = UserChatMessage.multimodal(
        "See", ImgUrl("https://example.com/a.jpg", "high"), ImgPath(tmp_path / "dot.dat")
    )
    await make_agent(server.model()).run(message)
    text, linked, inline = server.sent["messages"][-1]["content"]
    assert text == UserChatMessage.text("See").content[0] == {"type": "text", "text": "See"}
    assert linked == {
        "type": "image_url",
        "image_url": {"url": "https://example.com/a.jpg", "detail": "high"},
    }
    assert inline["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def test_bad_images_fail_early(tmp_path):
    (tmp_path / "notes.png").write_text("not an image")
    (tmp_path / "huge.png").write_bytes(PNG + bytes(20 * 2**20))
    with pytest.raises(FileNotFoundError, match=r"missing\.png"):
        ImgPath(tmp_path / "missing.png")
    with pytest.raises(ValueError, match="not a PNG"):
        ImgPath(tmp_path / "notes.png")
    with pytest.raises(ValueError, match="20 MiB"):
        ImgPath(tmp_path / "huge.png")
    with pytest.raises(ValueError, match="http"):
        ImgUrl("file:///a.png")
    with pytest.raises(ValueError, match="detail"):
        ImgUrl("https://example.com/a.png", detail="max")


async def test_it_stays_the_function_and_works_as_a_method(server):
    class Desk:
        @llm_chat(server.model(), strict_signature=True)
        async def ask(self, message: str, history: list | None = None):
            """Answer."""

    assert (Desk.ask.__name__, Desk.ask.__doc__) == ("ask", "Answer.")
    assert list(inspect.signature(Desk.ask).parameters) == ["self", "message", "history"]
    assert list(inspect.signature(Desk().ask).parameters) == ["message", "history"]
    server.script("a", "b")
    turn = Desk().ask("hi")
    assert inspect.isasyncgen(turn)
    assert (await collect(turn)).history[0]["content"] == "hi"
    assert (await Desk().ask.run("ho")).messages[0]["content"] == "ho"


async def test_only_what_the_caller_set_is_sent(server):
    server.script("a")
    model = server.model(api_params={"temperature": 1, "top_p": 0.5})
    options = {"temperature": 0, "extra_body": {"top_k": 3}, "extra_headers": {"X-Team": "a"}, "timeout": 30}
    await make_agent(model, stream=False, **options).run("x")
    assert server.sent.keys() == {"model", "messages", "temperature", "top_p", "top_k"}
    assert (server.sent["temperature"], server.requests[0].headers["x-team"]) == (0, "a")


def test_mistakes_in_options_are_named(server):
    model = server.model()
    with pytest.warns(UserWarning, match="Did you mean max_tool_calls"):
        llm_chat(model, max_tool_call=3)
    with pytest.warns(UserWarning, match="Did you mean output_type"):
        llm_chat(model, output_typ="x")
    with pytest.raises(TypeError, match="toolkit"):
        llm_chat(model, tools=[add])
    with pytest.raises(TypeError, match="return_mode"):
        llm_chat(model, return_mode="txt")
    with pytest.raises(TypeError, match="needs a model"):
        llm_chat(add)
    with pytest.raises(TypeError, match="_abort_signal"):
        make_agent(model)("x", _abort=None)
    with pytest.raises(TypeError, match="message"):
        make_agent(model)()


async def test_concurrent_turns_share_nothing(server):
    server.script(lambda request: Say(request.json["messages"][-1]["content"] * 5, pause=0.001))
    agent = make_agent(server.model())
    results = await asyncio.gather(*(agent.run(f"<{number}>") for number in range(150)))
    assert [result.response for result in results] == [f"<{number}>" * 5 for number in range(150)]


@pytest.mark.parametrize(
    "field",
    [{"api_key": "sk-1"}, {"timeout": "30"}, {"response_format": int}, {"extra_headers": {"a": "b\r\nc: d"}}],
)
def test_a_field_that_cannot_be_sent_fails_at_once(server, field):
    with pytest.raises(TypeError, match=next(iter(field))):
        llm_chat(server.model(), **field)
