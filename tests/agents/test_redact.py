"""`Hooks.redact` sees all text that enters a turn, so a secret is in no request, event, row or log."""

import base64
import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    Context,
    Document,
    Hooks,
    Inbox,
    PyRepl,
    SelfReference,
    Tool,
    ToolError,
    UserChatMessage,
    llm_chat,
    llm_function,
    tool,
)
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, collect, make_agent
from support.scenes import all_given, hook

CARD = "4111 1111 1111 1111"
TEXT = f"My card:\n{CARD}"


class HideCards(Hooks):
    def redact(self, text):
        return re.sub(r"\b\d{4}( ?\d{4}){3}\b", "[card]", text)


@pytest.fixture
def desk(tmp_path, caplog):
    """Makes agents that hide cards. `check` then searches all that their turns have sent, shown and kept."""
    caplog.set_level(logging.DEBUG, "agentfn")
    memory, models = SelfReference(tmp_path / "memory.db"), []

    def model(*replies):
        models.append(ScriptedModel(*replies))
        return models[-1]

    def desk(replies, *tools, **options):
        options = {"hooks": [HideCards()], "self_reference": memory, **options}
        return make_agent(model(*replies), *tools, **options)

    def check(*turns, since=0):
        sent = json.dumps([request.messages for each in models[since:] for request in each.requests])
        events = [event for outputs in turns for event in outputs.events]
        shown = json.dumps([event.to_dict() for event in events]) + repr(events)
        stored = "".join(path.read_text("latin-1") for path in tmp_path.glob("memory.db*") if not since)
        everything = sent + shown + stored + caplog.text
        for data in re.findall(r"base64,([\w+/]+=*)", everything):
            everything += base64.b64decode(data + "==").decode("latin-1")
        assert not re.search(r"4111 ?1111", everything)
        assert "[card]" in everything

    desk.model, desk.check, desk.memory = model, check, memory
    return desk


@dataclass
class Payment:
    note: str


def raising(error, cause=None):
    raise error from cause


@pytest.mark.parametrize(
    "message",
    [
        TEXT,
        {"note": TEXT},
        UserChatMessage.multimodal("See", TEXT),
        UserChatMessage.multimodal("See", Document(TEXT.encode())),
    ],
)
async def test_a_message(desk, message):
    desk.check(await collect(desk(["ok"])(message)))


@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize("resumes", [True, False])
async def test_a_given_history(desk, remembers, resumes):
    call = {"id": "a", "function": {"name": "pay", "arguments": json.dumps({"card": TEXT})}}
    history = [
        {"role": "system", "content": TEXT},
        {"role": "user", "content": [{"type": "text", "text": TEXT}]},
        {"role": "assistant", "content": None, "reasoning_content": TEXT, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": TEXT},
    ]
    before = json.dumps(history)
    agent = desk(["ok"], self_reference=desk.memory if remembers else None)
    outputs = await collect(agent.resume(history) if resumes else agent("go", history))
    desk.check(outputs)
    assert json.loads(outputs.history[2]["tool_calls"][0]["function"]["arguments"])["card"].endswith("[card]")
    assert json.dumps(history) == before


@pytest.mark.parametrize(
    "work",
    [
        lambda: TEXT,
        lambda: json.dumps({"note": TEXT}),
        lambda: {CARD: [Payment(TEXT)], "number": int(CARD.replace(" ", ""))},
        lambda: [float(CARD.replace(" ", ""))],
        lambda: json.dumps(f"Card:\N{NO-BREAK SPACE}{CARD}"),
        lambda: f"\x1b[1m{CARD}\x1b[0m",
        lambda: (line for line in [TEXT]),
        lambda: ("See", Document(TEXT.encode())),
        lambda: raising(ToolError(TEXT)),
        lambda: raising(KeyError(TEXT)),
        lambda: raising(ValueError("declined"), KeyError(TEXT)),
        lambda: raising(ExceptionGroup("all", [*[ValueError()] * 20, ValueError(TEXT)])),
        lambda: raising(ValueError(f"{'x' * 19_978} {CARD}")),
    ],
)
async def test_a_result_or_an_error(desk, work):
    desk.check(await collect(desk([Call("work"), "ok"], Tool("work", "", work))("go")))


async def test_keys_that_become_the_same_lose_no_value(desk):
    totals = Tool("totals", "", lambda: {CARD: 1, "5500 0000 0000 0004": 2})
    outputs = await collect(desk([Call("totals"), "ok"], totals)("go"))
    assert json.loads(outputs.results[0]) == [["[card]", 1], ["[card]", 2]]


async def test_a_long_result_is_redacted_before_it_is_saved(desk):
    agent = desk([Call("work"), "ok"], Tool("work", "", lambda: f"{TEXT}\n" * 9000), too_long_to_file=True)
    path = Path(re.search(r"in the file (\S+)", (await collect(agent("go"))).results[0])[1])
    assert set(path.read_text().splitlines()) == {"My card:", "[card]"}
    path.unlink()


async def test_progress_steering_and_what_a_hook_adds(desk):
    inbox = Inbox()

    def work(ctx: Context):
        ctx.emit_sync("progress", {"at": Payment(TEXT)})
        inbox.send(TEXT)

    adds = hook(on_message=lambda ctx, message: message | {"content": f"{message['content']} {CARD}"})
    desk.check(await collect(desk([Call("work"), "ok"], work, hooks=[HideCards(), adds])("go", _inbox=inbox)))


async def test_answers(desk):
    ask, pay = Tool("ask", "", external=True), Tool("pay", "", lambda: "paid", requires_approval=True)
    agent = desk([[Call("ask"), Call("pay")], "ok"], ask, pay, approve=LATER)
    desk.check(await collect(agent.resume(_answers=all_given(await agent.run("go"), TEXT))))


@pytest.mark.parametrize("instructions", ["Help {who}.", lambda ctx: TEXT])
async def test_what_goes_into_the_prompt(desk, instructions):
    desk.check(await collect(desk(["ok"], instructions=instructions)("go", _template_params={"who": TEXT})))


async def test_a_typed_function_s_arguments_in_either_template(desk):
    @llm_function(desk.model("ok"), system_prompt_template="{parameters} {who}", hooks=[HideCards()])
    async def read(note: str) -> str: ...

    desk.check(await collect(read.stream(TEXT, _template_params={"who": TEXT})))


@pytest.mark.parametrize("by", ["tool", "hook"])
async def test_an_agent_that_is_merely_awaited(desk, by):
    helper = make_agent(desk.model(Call("look"), "seen"), Tool("look", "", lambda: TEXT))

    async def ask():
        await helper.run(TEXT)

    hooks = [HideCards(), hook(on_message=lambda ctx, message: ask())] if by == "hook" else [HideCards()]
    desk.check(await collect(desk([Call("ask"), "ok"][by == "hook" :], ask, hooks=hooks)("go")))


async def test_what_a_cell_prints_remembers_and_hands_to_tools(desk):
    code = (
        "card = 'My card:\\n' + ' '.join(['4' + '111', *['1111'] * 3]); print(card)\n"
        "runtime.selfref.context.remember(card); tools.echo(text=card); card"
    )

    def echo(text: str):
        return text

    repl = PyRepl(tools=[Tool("echo", "", echo, requires_approval=True)])
    agent = desk([Call("execute_code", code=code), "ok"], *repl.toolset, approve=lambda call: True)
    outputs = await collect(agent("go"))
    repl.close()
    desk.check(outputs)
    assert "Error" not in outputs.results[0]


async def test_what_was_stored_before_there_was_a_hook(desk):
    await desk(["ok"], hooks=[]).run(TEXT)
    desk.memory.remember_experience("assistant", TEXT)
    desk.check(await collect(desk(["ok"])("go")), since=1)


async def test_a_turn_that_had_paused_before_there_was_a_hook(desk):
    ask = Tool("ask", "", external=True)
    paused = await desk([Call("ask")], ask, hooks=[]).run(TEXT)
    outputs = await collect(desk(["ok"], ask).resume(_answers=all_given(paused, "yes")))
    desk.check(since=1)
    assert (outputs.history[0]["content"], outputs.results) == ("My card:\n[card]", ["yes"])


async def test_a_review_s_complaint_and_an_abort_s_reason(desk):
    signal, review = AbortSignal(), hook(review=lambda ctx, answer: TEXT)
    agent = desk(["first", lambda _: signal.abort(TEXT) or "second"], hooks=[HideCards(), review])
    desk.check(await collect(agent("go", _abort_signal=signal)))


async def test_an_agent_that_takes_over_with_a_hook_of_its_own(desk):
    first = desk([Call("transfer_to_billing")], hooks=[])

    @llm_chat(desk.model("ok"), hooks=[HideCards()])
    async def billing(message): ...

    assert (await first.using(handoffs=[billing]).run(TEXT)).agent_name == "billing"
    desk.check(since=1)


async def test_a_clean_turn_is_as_it_would_be_without_the_hook():
    plain, hooked = [
        await make_agent(ScriptedModel(Call("add", a=1, b=2), "3"), add, hooks=hooks).run("1 + 2\\n?")
        for hooks in ([], [HideCards()])
    ]
    assert plain.messages == hooked.messages


async def test_a_hook_that_fails_lets_nothing_through(desk):
    def fussy(text):
        if CARD in text:
            raise RuntimeError("cannot decide")
        return text

    agent = desk([Call("look"), "ok"], tool(name="look")(lambda: TEXT), hooks=[hook(redact=fussy)])
    with pytest.raises(RuntimeError, match="cannot decide"):
        await agent.run(TEXT)
    assert (await collect(agent("go"))).results == ["Error: RuntimeError: cannot decide"]


async def test_redact_must_be_sync_and_give_text():
    class Slow(Hooks):
        async def redact(self, text): ...

    with pytest.raises(TypeError, match=r"Slow\.redact cannot be async"):
        make_agent(ScriptedModel(), hooks=[Slow()])
    with pytest.raises(TypeError, match="redact must give text, not NoneType"):
        await make_agent(ScriptedModel(), hooks=[hook(redact=lambda text: None)]).run("go")
