"""A stored message that a content filter rejects does not end its conversation."""

import pytest

from agentfn import RefusalError, SelfReference
from support.helpers import collect, make_agent
from support.providers.server import Say, call, error

FILTERED = error(400, "The prompt was filtered.", "content_filter")


def filtering(server, words, refusal=FILTERED, answer=lambda _: "ok"):
    server.script(lambda request: refusal if words in str(request.json) else answer(request))


def remembering(model, *tools, **options):
    return make_agent(model, *tools, self_reference=SelfReference(":memory:"), **options)


async def refused(agent, message):
    with pytest.raises(RefusalError):
        await agent.run(message)


@pytest.mark.parametrize(
    ("api", "refusal"),
    [("chat", FILTERED), ("responses", FILTERED), ("anthropic", Say(stop_reason="refusal"))],
)
async def test_the_turn_after_a_filtered_message_works(server, api, refusal):
    agent = remembering(server.model(api))
    filtering(server, "grim", refusal)
    await agent.run("I am Ann.")
    await refused(agent, "Something grim.")
    assert len(server.requests) == 2

    outputs = await collect(agent("Who am I?"))
    assert (outputs.text, [(each["kind"], each["count"]) for each in outputs.left_out]) == (
        "ok",
        [("message", 1)],
    )
    assert "I am Ann." in str(server.sent) and "left out" in str(server.sent)
    assert "Something grim." in str(outputs.history)

    server.requests.clear()
    assert ((await collect(agent("Thanks."))).left_out, len(server.requests)) == ([], 1)


async def test_only_the_filtered_result_of_a_tool_is_left_out(server):
    def read_news():
        return "Something grim."

    agent = remembering(server.model(), read_news)
    filtering(server, "grim", answer=lambda _: call("read_news") if len(server.requests) == 1 else "ok")
    await refused(agent, "Any news?")
    assert (await agent.run("Never mind.")).response == "ok"
    assert "Any news?" in str(server.sent)


@pytest.mark.parametrize(("turns_since", "keeps_the_rest"), [(1, True), (6, False)])
async def test_a_filter_that_turns_against_an_answered_turn(server, turns_since, keeps_the_rest):
    agent = remembering(server.model())
    server.script("ok", "Something grim.", lambda _: "ok")
    for message in ("I am Ann.", "Tell a tale.", *(f"And {n}?" for n in range(turns_since))):
        await agent.run(message)
    filtering(server, "grim")
    await refused(agent, "Hello?")
    assert (await agent.run("Who am I?")).response == "ok"
    assert ("I am Ann." in str(server.sent)) == keeps_the_rest


async def test_a_filtered_message_that_is_sent_again_is_refused_again(server):
    agent = remembering(server.model())
    filtering(server, "grim")
    await refused(agent, "Something grim.")
    await refused(agent, "Something grim.")
    assert (await agent.run("Sorry.")).response == "ok"


async def test_a_summary_does_without_the_filtered_message(server):
    agent = remembering(server.model(context_window=2000), auto_compact=True)
    filtering(server, "grim")
    await refused(agent, "Something grim.")
    for _ in range(6):
        result = await agent.run("word " * 300)
    assert "grim" not in str(result.messages)
