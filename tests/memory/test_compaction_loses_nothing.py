"""The summariser sees all that it replaces, and no more often than it must."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentfn import (
    BadRequestError,
    ContextOverflowError,
    CustomEvent,
    Document,
    Limits,
    SelfReference,
    Tool,
    UserChatMessage,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PDF, PNG, collect, image, make_agent
from support.providers.server import Say
from support.scenes import chatter, is_summary_request, tokens
from support.sizes import sized

FACT = re.compile(r"fact(\d+)!")


def facts_in(value):
    return set(FACT.findall(json.dumps(value)))


class Clerk(ScriptedModel):
    """Rejects what does not fit its window. Its summary of a text is the facts in it, and nothing else."""

    def __init__(self, window, answer=lambda request: "ok", declared=True):
        super().__init__(self._reply, context_window=window if declared else None)
        self.window, self.answer, self.summarised = window, answer, []

    def _reply(self, request):
        if len(json.dumps(request.messages, ensure_ascii=False)) // 4 > self.window:
            return ContextOverflowError("too long")
        if not is_summary_request(request.messages):
            return self.answer(request)
        self.summarised.append(json.dumps(request.messages[1], ensure_ascii=False))
        return "Known: " + " ".join(f"fact{n}!" for n in sorted(facts_in(request.messages)))

    @property
    def characters_summarised(self):
        return sum(map(len, self.summarised))


def stored_bytes(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT sum(length(step)) FROM agentfn_steps").fetchone()[0]


class Conversation:
    """Plays turns whose every text has facts at its start, in its middle and at its end."""

    def __init__(self, path, keeper, window, filler="x ", declared=True):
        self.model = Clerk(window, lambda _: self._replies.pop(0), declared)
        self.memory = None if path is None else SelfReference(path)
        self.facts, self.characters, self.history = set(), 0, []
        self._keeper, self._filler = keeper, filler
        look = Tool("look", "", lambda note, size: self._text(size, lasting=False))
        self._agent = make_agent(
            self.model, look, stream=False, self_reference=self.memory, auto_compact=True
        )

    def _text(self, size, lasting=True):
        half = self._filler * (size // 2 // len(self._filler))
        text = half.join(f"fact{len(self.facts) + n}!" for n in range(3))
        self.facts |= facts_in(text)
        self._passing |= set() if lasting else facts_in(text)
        self.characters += len(text) + 100
        return text

    async def turn(self, asked, looks, answered):
        """Gives the facts that the turn's last request should have held, and did not."""
        forgotten = self._passing if self.history and self._keeper == "text" else set()
        self._passing = set(forgotten)
        question = self._text(asked)
        self._replies = [Call("look", note=self._text(note, False), size=size) for note, size in looks]
        self._replies.append(Reply(answer := self._text(answered), reasoning="Hm."))
        stamp = {"role": "system", "content": f"It is {len(self.history)} o'clock."}
        history = {"store": None, "returned": self.history, "text": [stamp, *self.history]}[self._keeper]
        result = await self._agent.run(question, history)
        if self._keeper == "text":
            self.history += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        else:
            self.history = result.messages
        if self.memory:
            assert self.memory.snapshot_history("assistant") == result.messages
        return self.facts - forgotten - facts_in([self.model.requests[-1].messages, answer])


KEEPERS = [("store", True), ("returned", True), ("returned", False), ("text", True), ("text", False)]
"""Who keeps the history: the store, or the caller as it came back or as text alone; and if memory is on."""
short, any_size = st.integers(0, 3000), st.integers(0, 300) | st.integers(0, 40_000)


@pytest.mark.parametrize(("keeper", "has_memory"), KEEPERS)
@settings(max_examples=20)
@given(
    turns=st.lists(
        st.tuples(short, st.lists(st.tuples(any_size, any_size), max_size=2), any_size),
        min_size=4,
        max_size=10,
    ),
    filler=st.sampled_from(["x ", "x", "字xxxxxxxxxx"]),
    declared=st.booleans(),
)
@pytest.mark.slow
async def test_no_fact_is_lost_and_the_cost_is_linear(
    tmp_path_factory, keeper, has_memory, turns, filler, declared
):
    path = tmp_path_factory.mktemp("store") / "memory.db" if has_memory else None
    conversation = Conversation(path, keeper, 4000, filler, declared)
    for turn in turns:
        assert await conversation.turn(*turn) == set()
    assert conversation.model.characters_summarised < 2 * conversation.characters
    assert not has_memory or stored_bytes(path) < 5 * conversation.characters


@pytest.mark.parametrize(
    ("keeper", "has_memory", "window"), [*((*each, 16_000) for each in KEEPERS), ("text", True, 10**6)]
)
@pytest.mark.slow
async def test_many_turns_cost_no_more_at_the_end_than_at_the_start(tmp_path, keeper, has_memory, window):
    path = tmp_path / "memory.db" if has_memory else None
    conversation = Conversation(path, keeper, window)
    for number in range(sized(120, 300)):
        assert await conversation.turn(400, [(0, 200)] * (number % 3 == 0), 400) == set()
    assert conversation.model.characters_summarised < 1.3 * conversation.characters
    assert not has_memory or stored_bytes(path) < 4 * conversation.characters


@pytest.mark.parametrize("limits", [None, Limits(model_calls=5)])
@pytest.mark.parametrize("sizes", [[500] * 4000, [2_000_000]], ids=["many", "one"])
async def test_a_long_stored_transcript_is_read_and_stored_once(tmp_path, sizes, limits):
    memory, model = SelfReference(tmp_path / "memory.db"), Clerk(16_000)
    history = [{"role": ("assistant", "user")[n % 2], "content": "x" * size} for n, size in enumerate(sizes)]
    history[0]["content"] += " fact1!"
    memory.replace_history("assistant", history)
    agent = make_agent(model, self_reference=memory, limits=limits)
    for _ in range(20):
        if (await agent.run("now")).response:
            break
    assert facts_in(model.requests[-1].messages[1]) == {"1"}
    assert model.requests[-1].messages[-1]["content"] == "now"
    assert max(model.characters_summarised, stored_bytes(tmp_path / "memory.db")) < 2_300_000
    assert memory.list_transcripts("assistant")[0][: len(history)] == history


async def test_the_end_of_a_message_longer_than_a_portion_is_seen():
    model = Clerk(8000)
    agent = make_agent(model, self_reference=SelfReference(":memory:"))
    await agent.run("word " * 4800 + "fact7!")
    await agent.run("And?")
    assert model.requests[-1].messages[1]["content"].endswith("Known: fact7!")


async def test_the_summariser_is_told_who_spoke():
    model = Clerk(4000)
    await make_agent(model, auto_compact=True).run("now", [each | {"name": "Ada"} for each in chatter(20)])
    assert "user (Ada): user 0" in model.summarised[0]


@pytest.mark.contract
async def test_a_summary_is_used_again_by_another_process_but_not_for_an_edited_history(store):
    history, model = chatter(60), Clerk(4000)

    async def summary_calls():
        before = len(model.summarised)
        await make_agent(model, self_reference=SelfReference(store)).run("now", history)
        return len(model.summarised) - before

    history[0]["content"] = "fact1!"
    first = await summary_calls()
    history += [{"role": "user", "content": "now", "id": 7}, {"role": "assistant", "content": "ok"}]
    assert (first > 3, await summary_calls()) == (True, 0)
    history[0]["content"] = "fact2!"
    assert (await summary_calls(), facts_in(model.requests[-1].messages)) == (first, {"2"})


@pytest.mark.contract
async def test_every_transcript_stays_readable_when_only_differences_are_stored(store):
    memory, history, transcripts = SelfReference(store), chatter(20), []
    agent = make_agent(ScriptedModel(lambda _: Reply("ok", reasoning="Hm.")), self_reference=memory)
    for number in range(30):
        history = [*history[2:], *chatter(21 + number)[-2:]]
        if number % 5:
            transcripts.append((await agent.run("now", history)).messages)
        else:
            memory.replace_history("assistant", history)
            transcripts.append(history)
    assert SelfReference(store).list_transcripts("assistant") == transcripts


async def test_a_large_request_is_not_stored_again_with_each_compaction(tmp_path):
    steps = iter([Call("look")] * 50 + ["done"])
    model, memory = Clerk(16_000, lambda _: next(steps)), SelfReference(tmp_path / "memory.db")
    await make_agent(model, Tool("look", "", lambda: "y" * 4000), self_reference=memory).run("x" * 44_000)
    assert len(model.summarised) > 20
    assert stored_bytes(tmp_path / "memory.db") < 3 * (44_000 + 50 * 4000)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_the_summariser_s_thinking_is_no_part_of_the_summary(server, api):
    server.script(f"<think>{'Let me see. ' * 400}</think>\nThe summary.", "ok")
    agent = make_agent(server.model(api, context_window=4000), auto_compact=True, stream=False)
    assert (await agent.run("now", chatter(14))).messages[0]["content"].endswith(":\n\nThe summary.")


UNFIT = {
    "empty": Say(" "),
    "only thinking": Say("<think>Let me"),
    "cut": Say("The user wants", truncated=True),
    "cut while thinking": Say(reasoning="Let me", truncated=True),
    "endless": Say("More. " * 3000),
}


@pytest.mark.parametrize("unfit", UNFIT.values(), ids=UNFIT)
async def test_an_unfit_summary_never_replaces_the_transcript(server, unfit, caplog):
    memory = SelfReference(":memory:")
    agent = make_agent(server.model(context_window=4000), self_reference=memory, stream=False)
    server.script(unfit, unfit, unfit, "ok")
    outputs = await collect(agent("now", chatter(14)))
    assert (outputs.text, outputs.history[:-2]) == ("ok", chatter(14))
    assert "no usable summary" in outputs.of(CustomEvent)[-1].data["error"]
    assert "no usable summary" in caplog.text

    server.script(unfit, "The summary.", "ok")
    assert (await agent.run("again")).messages[0]["content"].endswith("The summary.")
    first, second = (
        int(re.search(r"\d+", r.json["messages"][0]["content"])[0]) for r in server.requests[-3:-1]
    )
    assert second < first


async def test_an_overflow_with_no_summary_is_an_error_that_keeps_the_history():
    def reply(request):
        return "" if is_summary_request(request.messages) else ContextOverflowError("too long")

    with pytest.raises(ContextOverflowError, match="no usable summary") as raised:
        await make_agent(ScriptedModel(reply), auto_compact=True).run("now", chatter(14))
    assert raised.value.messages[:-1] == chatter(14)


@pytest.mark.parametrize("can_see", [True, False])
async def test_the_summariser_gets_the_files_if_it_takes_them(can_see, caplog):
    def reply(request):
        has_files = isinstance(request.messages[1]["content"], list)
        return BadRequestError("no files") if has_files and not can_see else "A summary."

    model = ScriptedModel(reply, context_window=8000)
    shown = UserChatMessage.multimodal("Look.", image(PNG), Document(PDF), Document(b"fact3!")).content
    history = [{"role": "user", "content": shown}, *chatter(25)[1:]]
    await make_agent(model, auto_compact=True).run("now", history)
    assert model.requests[0].messages[1]["content"][1:] == shown[1:3]
    assert facts_in(model.requests[0].messages) == {"3"}
    assert ("left out of the summary: 2 file(s)" in caplog.text) != can_see
    assert tokens(model.requests[-1]) < 3000


async def test_a_runaway_result_is_summarised_only_up_to_the_limit(caplog):
    steps = iter([Call("dump"), "done"])
    model = Clerk(200_000, lambda _: next(steps))
    await make_agent(model, Tool("dump", "", lambda: "x" * 20_000_000), auto_compact=True).run("go")
    assert 4_000_000 < model.characters_summarised < 4_100_000
    assert "characters of a tool's result" in caplog.text
