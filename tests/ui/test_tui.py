"""The terminal UI, through Textual's pilot at 80x24."""

import asyncio
import re

import pytest
from rich.cells import cell_len
from textual.events import Key

from agentfn import (
    LATER,
    AbortSignal,
    Limits,
    LLMUsage,
    SelfReference,
    ServerError,
    Tool,
    ToolEventRenderUpdate,
    llm_chat,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel
from agentfn.ui.drawing import flow
from agentfn.ui.tui import widgets
from support.helpers import PNG, add, image, make_agent
from support.providers.searches import SEARCHES
from support.providers.server import HANG, Say, error
from support.rigs.tui import IDLE, chat


def said(request):
    return [message["content"] for message in request.messages[1:]]


@pytest.mark.parametrize(
    "mode", [{}, {"stream": False}, {"enable_event": False}, {"return_mode": "native"}], ids=str
)
async def test_a_conversation_in_any_mode(mode):
    first = Reply("It is **bold** List<int>.\n\n- one", reasoning="pondering", usage=LLMUsage(200, 50, 250))
    model = ScriptedModel(first, Reply("Again.", usage=LLMUsage(900, 100, 1000)), context_window=2000)
    async with chat(make_agent(model, **mode), title="My [b]title") as person:
        await person.press("h", "i", "ctrl+j", "2", "enter")
        await person.sees("My [b]title", "> hi", "It is bold List<int>.", "• one", "▸ Reasoning", IDLE)
        assert "pondering" not in person.screen
        await person.press("ctrl+o")
        await person.sees("pondering")
        await person.pilot.click("#main", offset=(3, 3))
        await person.sees(without=["pondering"])
        await person.enter("two\r\nlines")
        await person.sees("Again.", "1,250 tokens · context 50% of 2,000")
    assert said(model.requests[1]) == ["hi\n2", first.text, "two\nlines"]


async def test_arguments_fill_in_as_they_stream_and_escape_stops(server):
    server.script(Say(calls=[("add", {"a": "first part, second part"})], stop_after=6, then=HANG))
    async with chat(make_agent(server.model(), add), first_message="go") as person:
        await person.sees("add  writing", "a: first", "Esc stops", without=["second part"])
        await person.press("escape")
        await person.sees("add  not run", "Stopped.", IDLE)
        await server.settled()


async def test_a_card_shows_live_output_then_the_result_and_time():
    release = asyncio.Event()

    async def work(job: str, event_emitter):
        await event_emitter.emit("kernel_stdout", {"text": "".join(f"line {n}\n" for n in range(9))})
        await event_emitter.emit("stage", {"n": 1})
        await event_emitter.emit("mcp_progress", {"progress": 1.0, "total": 4.0, "message": "reading"})
        await release.wait()
        return {"answer": 42}

    model = ScriptedModel([Call("work", job="big"), Call("missing")], "Finished.")
    async with chat(make_agent(model, work), first_message="go") as person:
        await person.sees("work  1/4 reading", "job: big", "line 8", 'stage: {"n":1}', without=["line 0"])
        release.set()
        await person.sees('→ {"answer":42}', "missing  failed  ", "no tool named", "Finished.")
        assert re.search(r"work  done in \d+\.\d\d s", person.screen)
        await person.press("ctrl+o", "pageup")
        await person.sees("line 0")


async def test_the_first_hook_to_answer_wins_and_a_broken_one_is_shown():
    seen = []

    async def work(n: int, event_emitter):
        await event_emitter.emit_batch([("tick", None), ("tick", None), ("other", None)])

    def counter(event, card):
        seen.append((card.tool_name, card.arguments, card.output, card.status))
        if event.event_name == "tick":
            card.state["ticks"] = card.state.get("ticks", 0) + 1
            return ToolEventRenderUpdate("!", replace_output=f"tick {card.state['ticks']}", status="ticking")
        return None

    hooks = [counter, lambda event, card: 1 / 0, lambda event, card: ToolEventRenderUpdate("last hook")]
    async with chat(make_agent(ScriptedModel(Call("work", n=1), "End."), work), hooks=hooks) as person:
        await person.enter("go")
        await person.sees("tick 2!", "ZeroDivisionError", "last hook", "End.")
        assert person.screen.count("last hook") == 1
    assert seen[:2] == [("work", {"n": 1}, "", "running"), ("work", {"n": 1}, "tick 1!", "ticking")]


async def test_a_message_in_mid_turn_steers_it():
    release = asyncio.Event()

    async def book():
        await release.wait()
        return "booked"

    model = ScriptedModel(Call("book"), "Fine.")
    async with chat(make_agent(model, book), first_message="a table") as person:
        await person.sees("book  running")
        await person.enter("for three")
        await person.sees("> for three", "after this step", "book  running")
        release.set()
        await person.sees("> for three", "Fine.", IDLE, without=["after this step", "Stopped."])
        assert person.transcript.count("> for three") == 1
    assert said(model.requests[1]) == ["a table", None, "booked", "for three"]


async def test_a_message_after_escape_gets_a_turn_of_its_own():
    model = ScriptedModel(Reply("Once upon a time", chunk_delay=600), "Fine.")
    async with chat(make_agent(model), first_message="story") as person:
        await person.sees("Once")
        await person.press("escape", *"shorter", "enter")
        await person.sees("Stopped.", "> shorter", "Fine.")
    assert said(model.requests[1]) == ["story", "Once", "shorter"]


async def test_the_person_stands_in_for_later_and_a_new_message_ends_a_pause(erase):
    model = ScriptedModel(Call("erase", path="home"), Call("locate"), "Fine.")
    locate = Tool("locate", "", external=True)
    agent = make_agent(model, erase, locate, approve=LATER, self_reference=SelfReference(":memory:"))
    async with chat(agent, first_message="go") as person:
        await person.sees("Run erase?")
        await person.enter("y")
        await person.sees("locate  waiting", "Paused, waiting for locate.", IDLE)
        await person.enter("never mind")
        await person.sees("Fine.", IDLE)
    *_, result, message = said(model.requests[2])
    assert (erase.done, "new message" in result, message) == (["home"], True, "never mind")


async def test_failed_text_is_taken_back_and_an_error_does_not_end_the_chat(server):
    server.script(Say("void text and more", stop_after=4), "Sound.", error(400, "[b]nope"), "Still here.")
    async with chat(make_agent(server.model()), first_message="one") as person:
        await person.sees("Trying again", "Sound.", IDLE, without=["void"])
        await person.enter("two")
        await person.sees("BadRequestError", "[b]nope", IDLE)
        await person.enter("three")
        await person.sees("Still here.")
    assert [m["content"] for m in server.sent["messages"][1:]] == ["one", "Sound.", "two", "three"]


async def test_approvals_are_asked_one_at_a_time_and_a_draft_survives():
    ran, typed = [], asyncio.Event()

    @tool(requires_approval=True)
    async def remove(path: str):
        ran.append(path)

    async def pause():
        await typed.wait()

    model = ScriptedModel(Call("pause"), [Call("remove", path=p) for p in "abcd"], "End.")
    async with chat(make_agent(model, remove, pause), first_message="go") as person:
        await person.press(*"draft")
        typed.set()
        for path, answer in zip("abcd", ["Y", "n", "keep it", ""], strict=True):
            await person.until(lambda p=path: re.search(rf"Run remove\?.*\n. path: {p}", person.screen))
            await person.sees("waiting for approval")
            await person.enter(answer)
        await person.sees("End.", "draft", without=["Run remove?"])
    assert ran == ["a"]
    assert [text.rpartition(". ")[2] for text in said(model.requests[2])[-3:]] == [
        "Error: the user refused this call, and it was not run.",
        "The reason: keep it",
        "Error: the user refused this call, and it was not run.",
    ]


async def test_a_question_waits_while_the_person_types(monkeypatch):
    monkeypatch.setattr(widgets, "_TYPING_PAUSE", 600)
    typed = asyncio.Event()
    guarded = tool(name="run", requires_approval=True)(lambda: "it ran")

    async def pause():
        await typed.wait()

    model = ScriptedModel(Call("pause"), Call("run"), "End.")
    async with chat(make_agent(model, guarded, pause), first_message="go") as person:
        await person.press(*"toda")
        typed.set()
        await person.sees("waiting for approval")
        await person.press("y", "enter")
        await person.sees("> today", "Run run?")
        await person.enter("n")
        await person.sees("> today", "End.", without=["it ran"])


async def test_a_long_request_can_be_read_to_its_end_and_escape_withdraws_it():
    guarded = tool(name="run", requires_approval=True)(lambda code: pytest.fail("it ran"))
    code = "first\x1b[2K\n" + "pass\n" * 12 + "last"
    async with chat(make_agent(ScriptedModel(Call("run", code=code)), guarded), first_message="go") as person:
        await person.sees("Run run?", r"│ first\x1b[2K")
        await person.press("pagedown")
        await person.until(lambda: "last" in person.screen.partition("Run run?")[2])
        await person.press("escape")
        await person.sees("Stopped.", without=["Run run?"])


@pytest.mark.parametrize("on_call", [False, True])
async def test_a_programs_own_approver_is_kept(on_call):
    def refuse(call):
        return "policy"

    guarded = tool(name="run", requires_approval=True)(lambda: 1)
    agent = make_agent(ScriptedModel(Call("run"), "End."), guarded, approve=None if on_call else refuse)
    async with chat(
        agent, first_message="go", call_options={"_approve": refuse} if on_call else {}
    ) as person:
        await person.sees("policy", "End.")


async def test_a_cells_input_is_answered_in_place_or_withdrawn(repl):
    cell = Call("execute_code", code="print('你好', input('Name? '))")
    model = ScriptedModel(cell, "Greeted.", cell)
    async with chat(make_agent(model, *repl.toolset), first_message="go") as person:
        await person.sees("execute_code waits for input")
        await person.enter("世界")
        await person.sees("Name? 世界", "你好 世界", "Greeted.", without=["waits for input"])
        await person.enter("again")
        await person.sees("waits for input")
        await person.press("escape")
        await person.sees("Stopped.", IDLE, without=["waits for input"])


async def test_a_cells_output_shows_once(repl):
    model = ScriptedModel(Call("execute_code", code="print('ab' * 2)\n6 * 7"), "Done.")
    async with chat(make_agent(model, *repl.toolset), first_message="go") as person:
        await person.sees("abab", "42", "Done.", IDLE)
        assert person.screen.count("abab") == 1


async def test_each_fork_has_a_pane(repl):
    code = "f = runtime.selfref.fork\nf.spawn('left'), f.spawn('right')\nf.gather_all() and None"
    replies = {"go": Call("execute_code", code=code), "left": "From west", "right": ServerError("down")}
    model = ScriptedModel(lambda request: replies.get(request.messages[-1]["content"], "Gathered."))
    agent = make_agent(model, *repl.toolset, self_reference=SelfReference(":memory:"))
    async with chat(agent, first_message="go") as person:
        await person.sees("> left", "> right", "From west", "ServerError: down", "failed", "Gathered.", IDLE)
        assert re.search(r"fork_\w+.*fork_\w+", person.screen)
        assert not re.search("west|selfref_fork", "".join(person.transcript))
        await person.enter("next")
        await person.sees("> next", without=["From west"])


async def test_a_nested_agent_is_indented_and_a_limit_is_named():
    @llm_chat(ScriptedModel("Inner view."), stream=True)
    async def expert(question: str):
        """Answer."""

    agent = make_agent(ScriptedModel(Call("expert", question="?")), expert, limits=Limits(model_calls=2))
    async with chat(agent, first_message="go") as person:
        await person.sees("\n   ↳ expert", "\n   Inner view.", "\n The limit on model_calls was reached.")


async def test_memory_is_continued_and_quitting_in_mid_turn_stores_it():
    memory = SelfReference(":memory:")
    model = ScriptedModel("A.", "B.", Reply("Half done", chunk_delay=600))
    agent = make_agent(model, self_reference=memory)
    async with chat(agent, first_message="one", call_options={"_self_reference_key": "u"}) as person:
        await person.sees("A.", IDLE)
        await agent.run("elsewhere", _self_reference_key="u")
        await person.enter("two")
        await person.sees("Half")
        await person.press("ctrl+q")
        await person.until(lambda: person.app.return_code == 0)
    stored = [message["content"] for message in memory.snapshot_history("u")]
    assert stored == ["one", "A.", "elsewhere", "B.", "two", "Half"]


async def test_a_given_history_is_continued_and_compaction_is_told():
    history = [{"role": role, "content": "word " * 400} for role in ("user", "assistant") * 3]
    agent = make_agent(ScriptedModel(lambda _: "Short.", context_window=2000), auto_compact=True)
    async with chat(agent, first_message="go", arguments={"history": history}) as person:
        await person.sees("Summarising the history", "Compacted from about", "Short.")


async def test_a_provider_s_tool_its_sources_and_what_was_left_out_are_told(server):
    server.script(error(400, "bad image"), Say(blocks=SEARCHES["anthropic"][1]))
    history = [{"role": "user", "content": [image(PNG).part()]}]
    agent = make_agent(server.model("anthropic"))
    async with chat(agent, first_message="go", arguments={"history": history}) as person:
        await person.sees(
            "Left out of the request: image",
            "The provider runs web_search.",
            "Source: Tea https://example.com/tea",
        )


async def test_without_history_each_turn_stands_alone_and_a_signal_quits():
    model, signal = ScriptedModel("A.", "B."), AbortSignal()
    options = {"use_history": False, "call_options": {"_abort_signal": signal}}
    async with chat(make_agent(model), first_message="one", **options) as person:
        await person.sees("A.", IDLE)
        await person.enter("two")
        await person.sees("B.")
        signal.abort()
        await person.until(lambda: person.app.return_code == 0)
    assert said(model.requests[1]) == ["two"]


async def test_chinese_wraps_whole_and_control_codes_are_harmless():
    text = "春眠不觉晓，处处闻啼鸟。" * 10
    async with chat(make_agent(ScriptedModel(f"{text}\n\n\x1b]0;x\x07 [red]end"))) as person:
        await person.press("你", "好", "enter")
        await person.sees("> 你好", r"\x1b]0;x\x07 [red]end")
        for width in (80, 41):
            await person.pilot.resize_terminal(width, 24)
            await person.until(lambda width=width: cell_len(person.screen.partition("\n")[0]) == width)
            await person.until(lambda: text in re.sub(r"\s", "", person.screen))
            assert {cell_len(line) for line in person.screen.splitlines()} == {width}


LONG_REPLIES = {
    "paragraphs": ("", "**w{}** text\n\n"),
    "one line": ("", "w{} "),
    "chinese": ("", "汉字w{}。"),
    "list": ("", "1. w{}\n"),
    "code": ("```python\n", "# w{}\n"),
    "table": ("| h |\n|---|\n", "| w{} |\n"),
}


@pytest.mark.parametrize("shape", LONG_REPLIES)
@pytest.mark.slow
async def test_a_long_reply_is_drawn_whole_and_in_bounded_pieces(shape, monkeypatch):
    parsed, parse = [], flow.parser.parse
    monkeypatch.setattr(flow.parser, "parse", lambda text: parsed.append(len(text)) or parse(text))
    opening, item = LONG_REPLIES[shape]
    model = ScriptedModel(opening + "".join(item.format(n) for n in range(1500)), chunk_size=7)
    async with chat(make_agent(model), first_message="go") as person:
        expected = [str(n) for n in range(1500)]
        await person.sees(IDLE, "1499")
        joiner = "" if shape == "chinese" else " "
        await person.until(lambda: re.findall(r"w(\d+)", joiner.join(person.transcript)) == expected)
        assert not re.search(r"[*|`]", "".join(person.transcript))
        assert person.transcript[-1].startswith({"list": "1500 w", "code": "# w"}.get(shape, ""))
    assert max(parsed) <= flow.PIECE


@pytest.mark.long
async def test_keys_and_scrolling_work_in_the_middle_of_50_000_chunks():
    model = ScriptedModel("".join(f"word {n:05}\n\n" for n in range(50_000 // 3)) + "THE END")
    async with chat(make_agent(model), first_message="go") as person:
        await person.sees("word")
        for key in "xyz":  # the pilot's own press waits until the app is idle
            person.app.post_message(Key(key, key))
        await person.sees("xyz", "Esc stops")
        await person.sees("THE END", IDLE)
        await person.press("pageup")
        await person.sees("word", without=["THE END"])


async def test_a_flood_of_tool_output_keeps_its_end():
    async def flood(event_emitter):
        for n in range(300):
            await event_emitter.emit("kernel_stdout", {"text": f"{n} {'x' * 5000}\nafter {n}\n"})
        return "y" * 1_000_000

    async with chat(make_agent(ScriptedModel(Call("flood"), "End."), flood), first_message="go") as person:
        await person.sees("after 299", "the rest is not shown", "End.")
        await person.press("ctrl+o")
        await person.until(lambda: "│ … the start is no longer shown" in person.transcript)
        assert "│ after 200" not in person.transcript
