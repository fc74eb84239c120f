"""Each request begins with the bytes of the last, which is what a provider's cache needs."""

import asyncio
import json
from contextlib import aclosing, suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentfn import AbortSignal, ImgPath, ModelError, SelfReference, is_event_yield
from support.helpers import PNG, add, make_agent
from support.providers.host_rules import unmarked
from support.providers.server import Say, error

calls = st.lists(
    st.sampled_from(
        [("add", {"a": 1, "b": 2}), ("add", {"a": "x"}), ("wait", {}), ("photo", {}), ("unknown", {})]
    ),
    max_size=3,
)
says = st.builds(
    Say,
    st.sampled_from(["Some words.", " Wörter\n", "<think>Hm.</think>So."]) | st.just(""),
    calls,
    st.sampled_from(["", "Let me think."]),
    stop_after=st.none() | st.none() | st.integers(0, 12),
)
failures = st.sampled_from([error(500), error(429, retry_after_ms="1"), error(402)])
turns = st.tuples(
    st.sampled_from(["ask", "ask", "resume"]),
    st.lists(says | says | failures, max_size=4),
    st.sampled_from(["finish", "abort", "leave"]),
    st.integers(1, 30),
)


def as_bytes(request):
    """The request in the order in which a provider reads it. Anthropic joins messages of one role."""
    body = unmarked(request.json)
    items = body.get("input") or body["messages"]
    if request.api == "anthropic":
        items = [[turn["role"], block] for turn in items for block in turn["content"]]
    return "\n".join(map(json.dumps, [body["tools"], body.get("system"), *items])).encode()


@pytest.mark.parametrize(
    "provider", ["openai", "anthropic", "deepseek", "gemini", "mistral", "openrouter", "ollama"]
)
@pytest.mark.slow
def test_with_tools_aborts_retries_and_resumes(server, hosts, provider, tmp_path):
    (tmp_path / "dot.png").write_bytes(PNG)
    model = hosts.model(provider, max_retries=2)

    async def wait():
        await asyncio.sleep(0.002)

    def photo():
        return ImgPath(tmp_path / "dot.png")

    async def converse(script, stream):
        agent = make_agent(model, add, wait, photo, stream=stream, self_reference=SelfReference(":memory:"))
        for number, (start, replies, ending, at) in enumerate(script):
            server.script(*replies, lambda _: Say("Done.", reasoning="That is all."))
            signal = AbortSignal()
            asked = agent.resume if start == "resume" and number else lambda **more: agent("Go on.", **more)
            with suppress(ModelError):
                async with aclosing(asked(_abort_signal=signal)) as outputs:
                    async for output in outputs:
                        if is_event_yield(output) and output.origin.event_seq == at:
                            if ending == "leave":
                                break
                            if ending == "abort":
                                signal.abort()
            await server.settled()
        server.script(lambda _: "Done.")
        assert (await agent.run("Last.")).response == "Done."

    @settings(max_examples=40)
    @given(st.lists(turns, min_size=1, max_size=5), st.booleans())
    def check(script, stream):
        server.requests.clear()
        asyncio.run(converse(script, stream))
        assert server.rejections == []
        for last, this in pairwise(map(as_bytes, server.requests)):
            assert this.startswith(last)

    check()
