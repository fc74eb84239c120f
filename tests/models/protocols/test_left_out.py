"""What a provider rejects of a stored conversation is left out, and the conversation goes on."""

import base64
import json

import pytest

from agentfn import (
    Audio,
    BadRequestError,
    Fallback,
    ImgUrl,
    SelfReference,
    Tool,
    UnsupportedFileError,
    UserChatMessage,
    llm_function,
)
from agentfn.testing import Recording, ScriptedModel
from support.helpers import PNG, WAV, add, collect, image, make_agent, png
from support.providers.hosts import HOSTS
from support.providers.server import Say, call, error

TRUNCATED = PNG[:40]
NOTICE = "This image was left out"


def was_sent(data, server):
    return f'{base64.b64encode(data).decode()}"' in json.dumps(server.sent)


def kinds(outputs):
    return [(each["kind"], each.get("name", each.get("count"))) for each in outputs.left_out]


@pytest.mark.parametrize("provider", HOSTS)
async def test_a_tool_s_broken_image(server, hosts, provider, tmp_path):
    def screenshots():
        return ["Three of them.", image(PNG), image(TRUNCATED), image(png(2, 2))]

    def restarted():
        return make_agent(hosts.name(provider), screenshots, self_reference=SelfReference(tmp_path / "m.db"))

    server.script(Say(calls=[("screenshots", {})], reasoning="Look."), lambda _: Say("ok", reasoning="Hm."))
    first = await collect(restarted()("go"))
    assert (first.text, kinds(first)) == ("ok", [("image", 1)])
    assert server.expected_rejections()[0] in first.left_out[0]["reason"]

    second = await collect(restarted()("next"))
    assert (second.text, second.left_out, json.dumps(server.sent).count(NOTICE)) == ("ok", [], 1)
    assert [was_sent(each, server) for each in (PNG, TRUNCATED, png(2, 2))] == [True, False, True]
    assert image(TRUNCATED).url in json.dumps(second.history)


async def test_an_image_too_tall_for_claude_still_goes_to_another_model(server, hosts):
    tall = png(1440, 8570)
    server.script(lambda _: "ok")
    outputs = await collect(
        make_agent(hosts.model("anthropic"))(UserChatMessage.multimodal("Compare", image(tall), image(PNG)))
    )
    assert (kinds(outputs), was_sent(tall, server), was_sent(PNG, server)) == ([("image", 1)], False, True)
    assert len(server.expected_rejections()) == 1
    await make_agent(hosts.model("openai")).run("next", outputs.history)
    assert was_sent(tall, server)


async def test_the_21st_image_makes_earlier_ones_too_large_for_claude(server, hosts):
    agent, history = make_agent(hosts.name("anthropic")), []
    server.script(lambda _: Say("ok", reasoning="Hm."))
    for number in range(24):
        message = UserChatMessage.multimodal("Look", image(png(3000, number + 1)))
        history = (await agent.run(message, history)).messages
    assert server.expected_rejections()
    assert was_sent(png(3000, 24), server)
    assert (await agent.run("And?", history)).response == "ok"


@pytest.mark.slow
async def test_a_request_that_images_have_made_too_large_loses_the_oldest(server, hosts):
    agent, history = make_agent(hosts.name("anthropic")), []
    photos = [png(1, number) + bytes(7 * 10**6) for number in range(4)]
    server.script(lambda _: "ok")
    for photo in photos:
        history = (await agent.run(UserChatMessage.multimodal("Look", image(photo)), history)).messages
    assert [was_sent(photo, server) for photo in photos] == [False, False, True, True]
    assert len(server.expected_rejections()) == 1


async def test_a_rejection_in_unknown_words_fails_only_its_own_turn(server):
    server.script(lambda request: error(400, "code 20015") if "iVBOR" in str(request.json) else "ok")
    agent = make_agent(server.model(), self_reference=SelfReference(":memory:"))
    with pytest.raises(BadRequestError, match="20015"):
        await agent.run(UserChatMessage.multimodal("Look", image(PNG)))
    outputs = await collect(agent("Never mind."))
    assert (outputs.text, kinds(outputs)) == ("ok", [("image", 1)])


async def test_a_rejection_that_leaving_out_does_not_cure_is_raised_and_forgotten(server):
    server.script(lambda _: error(400, "The image model is switched off."))
    agent = make_agent(server.model(), self_reference=SelfReference(":memory:"))
    with pytest.raises(BadRequestError, match="switched off"):
        await agent.run(UserChatMessage.multimodal("Look", *(image(png(1, n)) for n in range(100))))
    assert len(server.requests) <= 20
    server.script("ok")
    await agent.run("Again.")
    assert NOTICE not in json.dumps(server.sent)


async def test_a_typed_function_does_not_answer_without_its_argument(server, hosts):
    @llm_function(hosts.name("openai"))
    async def count(picture: ImgUrl) -> int:
        """Count the cats."""

    server.script(lambda _: '{"value": 3}')
    with pytest.raises(BadRequestError, match="unsupported image"):
        await count(image(TRUNCATED))
    assert len(server.expected_rejections()) == 1


async def test_a_fallback_that_takes_the_image_comes_first(server, hosts):
    server.script("ok")
    model = Fallback(hosts.model("anthropic"), hosts.model("openai"))
    outputs = await collect(make_agent(model)(UserChatMessage.multimodal("Look", image(png(1, 9000)))))
    assert (outputs.left_out, was_sent(png(1, 9000), server)) == ([], True)
    assert len(server.expected_rejections()) == 1


@pytest.mark.parametrize("backup", ["out of quota", "without a key", "rejects it too"])
async def test_when_no_fallback_helps_the_first_model_goes_without_the_image(server, monkeypatch, backup):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "" if backup == "without a key" else "key")

    def reply(request):
        if request.api == "anthropic" and backup == "out of quota":
            return error(402)
        return error(400, "bad image") if "iVBOR" in str(request.json) else request.api

    server.script(reply)
    agent = make_agent(Fallback(server.model(), "anthropic/backup"))
    first = await collect(agent(image(PNG)))
    server.requests.clear()
    assert (first.text, kinds(first)) == ("chat", [("image", 1)])
    assert ((await agent.run("next", first.history)).response, len(server.requests)) == ("chat", 1)


async def test_a_passing_failure_costs_no_image(server):
    server.script(error(503, "Failed to process image, please try again"), "ok")
    outputs = await collect(make_agent(server.model())(image(PNG)))
    assert (outputs.left_out, was_sent(PNG, server)) == ([], True)


async def test_an_unrelated_rejection_costs_no_image(server):
    server.script(error(400, "Provisioned capacity is being scaled. See the documentation."), "ok")
    agent = make_agent(server.model(), self_reference=SelfReference(":memory:"))
    with pytest.raises(BadRequestError, match="capacity"):
        await agent.run(image(PNG))
    assert ((await collect(agent("Again."))).left_out, was_sent(PNG, server)) == ([], True)


async def test_an_image_in_a_reply_of_a_supplied_history(server):
    words = "messages.1.content: 'image' blocks are not permitted within assistant turns."
    server.script(error(400, words), "ok")
    history = [{"role": "user", "content": "Draw."}, {"role": "assistant", "content": [image(PNG).part()]}]
    outputs = await collect(make_agent(server.model("anthropic"))("next", history))
    assert (kinds(outputs), was_sent(PNG, server)) == ([("image", 1)], False)


async def test_urls_that_have_expired(server):
    urls = [f"https://example.com/{name}" for name in ("gone", "lost", "there")]

    def reply(request):
        gone = [url for url in urls[:2] if url in str(request.json)]
        return error(400, f"Upstream gave 404 for {gone[0]}") if gone else "ok"

    server.script("ok", reply)
    agent = make_agent(server.model())
    history = (await agent.run(UserChatMessage.multimodal(*map(ImgUrl, urls)))).messages
    assert kinds(await collect(agent("next", history))) == [("image", 1)] * 2
    assert urls[2] in str(server.sent)


@pytest.mark.parametrize(
    ("culprit", "lost"), [("c2lnbmVk", [("reasoning", None)]), ("iVBOR", [("image", 1), ("reasoning", None)])]
)
async def test_what_was_once_taken_and_is_now_rejected_in_unknown_words(server, culprit, lost):
    server.script(
        Say("ok", reasoning="Hm."),
        lambda request: error(400, "code 20015") if culprit in str(request.json) else "ok",
    )
    agent = make_agent(server.model("anthropic"), self_reference=SelfReference(":memory:"))
    await agent.run(image(PNG))
    with pytest.raises(BadRequestError, match="20015"):
        await agent.run("next")
    assert kinds(await collect(agent("again"))) == lost
    assert (await collect(agent("last"))).left_out == []


async def test_a_rejection_in_unknown_words_that_nothing_cures_is_raised(server):
    server.script(Say("ok", reasoning="Hm."), lambda _: error(400, "code 20015"))
    agent = make_agent(server.model("anthropic"), self_reference=SelfReference(":memory:"))
    await agent.run(image(PNG))
    for number in (1, 2):
        with pytest.raises(BadRequestError, match="20015"):
            await agent.run(image(png(2, number)))
    assert len(server.requests) == 1 + 1 + 4


async def test_a_block_that_the_provider_no_longer_takes(server):
    blocks = [{"type": "compaction", "content": "A summary."}, {"type": "text", "text": "Hi."}]
    server.script(Say(blocks=blocks), error(400, "messages.1.content.0: unexpected input tag"), "ok")
    agent = make_agent(server.model("anthropic"), stream=False)
    outputs = await collect(agent("next", (await agent.run("go")).messages))
    assert (kinds(outputs), server.sent["messages"][1]["content"]) == ([("reasoning", None)], blocks[1:])


async def test_a_file_without_a_form_fails_only_its_own_turn(server):
    server.script("ok")
    agent = make_agent(server.model("anthropic"), self_reference=SelfReference(":memory:"))
    with pytest.raises(UnsupportedFileError):
        await agent.run(UserChatMessage.multimodal("Listen", Audio(WAV)))
    assert kinds(await collect(agent("Never mind."))) == [("audio", 1)]


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("openrouter", "Provider returned error: Invalid `signature` in `thinking` block"),
        ("openai", "The encrypted content gAAA could not be verified."),
        ("gemini", "Corrupted thought signature."),
    ],
)
async def test_a_signature_that_has_expired(server, hosts, provider, words):
    agent = make_agent(hosts.name(provider), add, self_reference=SelfReference(":memory:"))
    adding = Say(calls=[("add", {"a": 1, "b": 2})], reasoning="Hm.")
    server.script(adding, "3")
    await agent.run("go")
    server.script(error(400, words), adding, "ok", "bye")
    outputs = await collect(agent("next"))
    assert (outputs.text, kinds(outputs)) == ("ok", [("reasoning", None)])
    assert (await collect(agent("last"))).left_out == []
    assert [json.dumps(request.json).count("c2lnbmVk") for request in server.requests[1:]] == [1, 1, 0, 1, 1]


async def test_a_signature_error_that_never_ends_is_raised(server):
    server.script(Say("ok", reasoning="Hm."), lambda _: error(400, "Invalid `signature` in `thinking` block"))
    agent = make_agent(server.model("anthropic"))
    with pytest.raises(BadRequestError, match="signature"):
        await agent.run("next", (await agent.run("go")).messages)
    assert len(server.requests) == 3


def schema_tool(name, parameters):
    return Tool(name, "A tool of an MCP server.", lambda **arguments: arguments, parameters=parameters)


BY_ID = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
BY_NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
@pytest.mark.parametrize(
    ("parameters", "properties"),
    [
        ({"anyOf": [BY_ID, BY_NAME]}, BY_ID["properties"] | BY_NAME["properties"]),
        ({"type": "object", "allOf": [BY_ID, BY_NAME]}, BY_ID["properties"] | BY_NAME["properties"]),
        ({"properties": {"id": {"type": "array"}}}, {"id": {"type": "array", "items": {}}}),
        (
            {"$defs": {"A": BY_ID}, "properties": {"id": {"$ref": "#/$defs/A/properties/id"}}},
            BY_ID["properties"],
        ),
        ({"$defs": {"A": BY_ID}, "$ref": "#/$defs/A"}, BY_ID["properties"]),
        ({"properties": {"id": {"$ref": "#/$defs/Gone"}}}, {"id": {}}),
        ({}, {}),
    ],
)
async def test_a_tool_s_schema_is_mended(server, hosts, provider, parameters, properties):
    server.script(call("find", id=1), "ok")
    outputs = await collect(make_agent(hosts.name(provider), schema_tool("find", parameters))("go"))
    (sent,) = (tool.get("function", tool) for tool in server.sent["tools"])
    assert sent.get("parameters", sent.get("input_schema"))["properties"] == properties
    assert json.loads(outputs.results[0]) == {"id": 1}


@pytest.mark.parametrize(
    "parameters", [{"type": "string"}, {"anyOf": [{"type": "null"}]}, {"properties": {"a": 3}}]
)
async def test_a_tool_that_cannot_be_mended_is_left_out_with_a_warning(server, parameters):
    server.script("ok")
    with pytest.warns(UserWarning, match="the tool odd_one"):
        await make_agent(server.model(), schema_tool("odd_one", parameters), add).run("go")
    assert [tool["function"]["name"] for tool in server.sent["tools"]] == ["add"]


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'odd_one': 'regex' is not a valid format.",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "* GenerateContentRequest.tools[0].function_declarations[1].parameters: bad",
        "input_schema is invalid",
    ],
)
async def test_a_schema_that_the_provider_rejects(server, words, caplog):
    server.script(lambda request: error(400, words) if "odd_one" in str(request.json) else "ok")
    agent = make_agent(server.model(), add, schema_tool("odd_one", BY_ID), schema_tool("find", BY_NAME))
    assert kinds(await collect(agent("go"))) == [("tool", "odd_one")]
    assert [tool["function"]["name"] for tool in server.sent["tools"]] == ["add", "find"]
    assert "odd_one" in caplog.text

    server.requests.clear()
    assert (kinds(await collect(agent("again"))), len(server.requests)) == ([("tool", "odd_one")], 1)


async def test_a_recording_whose_tool_has_a_reference_that_is_now_resolved(tmp_path):
    path = tmp_path / "recording.json"
    parameters = {"properties": {"id": {"type": "integer"}, "parent": {"$ref": "#/properties/id"}}}
    tool = schema_tool("find", parameters)
    await make_agent(Recording(ScriptedModel("ok"), path), tool).run("go")
    recorded = json.loads(path.read_text())
    recorded["exchanges"][0]["request"]["tools"][0]["function"]["parameters"] |= parameters  # as once written
    path.write_text(json.dumps(recorded | {"agentfn_recording": 1}))
    assert (await make_agent(Recording(None, path), tool).run("go")).response == "ok"
