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


def blanked(server):
    """The positions of the messages that the latest request left out, after the system prompt."""
    messages = server.requests[-1].json["messages"][1:]
    return [position for position, message in enumerate(messages) if "left out" in message["content"]]


async def told(server, count):
    agent = remembering(server.model())
    server.script(lambda _: "ok")
    for number in range(count):
        await agent.run(f"Fact {number}.")
    return agent


@pytest.mark.parametrize(("refusals", "guess"), [(2, [4, 5, 6]), (4, [0, 1, 6])])
async def test_an_answered_turn_is_back_as_soon_as_the_filter_lets_it_pass(server, refusals, guess):
    agent = await told(server, 3)
    server.script(*[FILTERED] * (1 + refusals), lambda _: "ok")
    await refused(agent, "Something grim.")
    outputs = await collect(agent("Something milder."))
    assert (blanked(server), [each["count"] for each in outputs.left_out]) == (guess, [3])
    await agent.run("Thanks.")
    assert blanked(server) == [6]


async def test_a_message_that_only_equals_an_unanswered_one_is_kept(server):
    agent = await told(server, 1)
    server.script(FILTERED, FILTERED, lambda _: "ok")
    await refused(agent, "Fact 0.")
    for _ in range(2):
        await agent.run("Fact 0.")
        assert blanked(server) == [2]


async def test_an_answered_turn_stays_out_only_while_the_filter_rejects_it(server):
    agent = await told(server, 2)
    filtering(server, "Fact 1.")
    await refused(agent, "Hello?")
    await agent.run("Anyone?")
    for number in range(5):
        server.requests.clear()
        await agent.run(f"And {number}?")
        assert (blanked(server), len(server.requests)) == ([2, 3, 4], 2)
    server.script(lambda _: "ok")
    await agent.run("And now?")
    assert blanked(server) == [4]


async def test_a_summary_does_without_an_answered_turn_that_the_filter_rejects(server):
    agent = remembering(server.model(context_window=2000), auto_compact=True)
    server.script(lambda _: "ok")
    await agent.run("Something grim.")
    filtering(server, "grim")
    await refused(agent, "Hello?")
    for _ in range(6):
        result = await agent.run("word " * 300)
    assert "grim" not in str(result.messages)
