"""The ways of using `@llm_chat` that SimpleLLMFunc's manual teaches, through its import paths."""

import asyncio
import base64
import json
import re
from pathlib import Path

import pytest

from SimpleLLMFunc import OpenAICompatible, SelfReference, llm_chat, tool
from SimpleLLMFunc.builtin import PyRepl
from SimpleLLMFunc.hooks import (
    AbortSignal,
    LLMChunkArriveEvent,
    ToolCallEndEvent,
    ToolCallStartEvent,
    is_event_yield,
    is_response_yield,
)
from SimpleLLMFunc.type import ImgPath, ImgUrl, UserChatMessage
from support.helpers import PNG, collect
from support.providers.server import KEY, Say, call


@pytest.fixture
def llm(server, tmp_path):
    entry = {"model_name": "acme/small-1", "api_keys": [KEY], "base_url": server.url}
    (tmp_path / "provider.json").write_text(json.dumps({"router": [entry]}))
    return OpenAICompatible.load_from_json_file(str(tmp_path / "provider.json"))["router"]["acme/small-1"]


def librarian(llm, **options):
    @llm_chat(llm_interface=llm, **options)
    async def agent(message: str, history: list | None = None):
        """
        You work in a library.
        Whisper.
        """

    return agent


@tool(name="shelf_of", description="Where a book stands.", best_practices=["Spell titles in full."])
async def shelf_of(title: str) -> str:
    return f"{title} is on shelf {len(title)}"


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


def responses(outputs):
    return [output.response for output in outputs if is_response_yield(output)]


async def test_a_model_from_a_provider_file_gets_the_docstring_and_further_keywords(server, llm):
    server.script("Hush.")
    assert responses(await collect(librarian(llm, stream=True, temperature=0.3)("Hi"))) == ["Hush."]
    assert said(server.sent["messages"]) == [("system", "You work in a library.\nWhisper."), ("user", "Hi")]
    assert [server.sent[field] for field in ("model", "temperature", "stream")] == ["acme/small-1", 0.3, True]
    assert server.requests[0].key == KEY


@pytest.mark.parametrize("name", ["history", "chat_history"])
async def test_the_caller_carries_the_history_on_and_may_branch_it(server, llm, name):
    @llm_chat(llm_interface=llm)
    async def other_spelling(message: str, chat_history: list | None = None):
        """Whisper."""

    agent = librarian(llm) if name == "history" else other_spelling
    server.script("At nine.", "At five.", "No.")
    given = []
    opening = (await collect(agent("Open when?", given))).history
    first_turn = [("user", "Open when?"), ("assistant", "At nine.")]
    for question in ("Closed when?", "Sundays?"):
        await collect(agent(question, **{name: opening}))
        assert said(server.sent["messages"][1:]) == [*first_turn, ("user", question)]
    assert (given, said(opening)) == ([], first_turn)


@pytest.mark.parametrize(
    ("options", "growth"), [({"stream": True}, ["Seco", "Second f", "Second floor"]), ({}, [])]
)
async def test_text_grows_in_chunk_events_only_when_streaming(server, llm, options, growth):
    server.script("Second floor")
    outputs = await collect(librarian(llm, **options)("Poetry?", []))
    events = [output.event for output in outputs if is_event_yield(output)]
    seen = [event.accumulated_content for event in events if isinstance(event, LLMChunkArriveEvent)]
    assert list(dict.fromkeys(filter(None, seen))) == growth
    assert responses(outputs) == ["Second floor"]


async def test_a_message_holds_text_and_images(server, llm, tmp_path, monkeypatch):
    @llm_chat(llm_interface=llm, stream=True)
    async def appraiser(message: UserChatMessage, history: list | None = None):
        """Judge covers."""

    monkeypatch.chdir(tmp_path)
    Path("mine.png").write_bytes(PNG)
    server.script("The same edition.")
    theirs = f"{server.url}/theirs.jpg"
    message = UserChatMessage.multimodal(
        "Same edition?", ImgUrl(theirs, detail="high"), ImgPath("./mine.png", detail="low")
    )
    assert (await collect(appraiser(message, history=[]))).text == "The same edition."
    mine = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert server.sent["messages"][-1]["content"] == [
        {"type": "text", "text": "Same edition?"},
        {"type": "image_url", "image_url": {"url": theirs, "detail": "high"}},
        {"type": "image_url", "image_url": {"url": mine, "detail": "low"}},
    ]


@pytest.mark.parametrize(("limit", "successes"), [(2, [True, True, False]), (None, [True] * 3)])
async def test_tools_run_up_to_the_limit_and_the_model_sees_their_results(server, llm, limit, successes):
    server.script(*(call("shelf_of", title=title) for title in ("Emma", "Kim", "Ulysses")), "Found.")
    outputs = await collect(librarian(llm, toolkit=[shelf_of], stream=True, max_tool_calls=limit)("Find."))
    steps = outputs.of(ToolCallStartEvent | ToolCallEndEvent)
    assert [type(step) for step in steps] == [ToolCallStartEvent, ToolCallEndEvent] * 3
    assert [end.success for end in steps[1::2]] == successes
    assert said(server.requests[1].json["messages"])[-1] == ("tool", "Emma is on shelf 4")
    assert outputs.text == "Found."


@pytest.mark.parametrize("explicit", [False, True])
async def test_a_memory_key_lets_cells_remember_and_compact(server, llm, explicit, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTFN_MEMORY", str(tmp_path / "default.db"))
    repl = PyRepl()
    options = {"self_reference": SelfReference(":memory:")} if explicit else {}
    agent = librarian(llm, toolkit=[*repl.toolset], stream=True, self_reference_key="desk", **options)
    compact = "runtime.selfref.context.compact('Sort the atlases', 'Go on', [], [], 'Half done', [], [])"
    server.script(
        call("execute_code", code="runtime.selfref.context.remember('Atlases lie flat.')"),
        "Noted.",
        call("execute_code", code=compact),
        "Tidied.",
    )
    try:
        await collect(agent("Mind the atlases."))
        memory = options.get("self_reference") or repl.get_runtime_backend("selfref")
        assert said(memory.snapshot_history("desk"))[-1] == ("assistant", "Noted.")
        await collect(agent("Tidy up."))
    finally:
        repl.close()
    before, after = (json.dumps(request.json["messages"][1:]) for request in server.requests[2:])
    assert ("Mind the atlases." in before, "Mind the atlases." in after) == (True, False)
    assert "Sort the atlases" in after
    system = server.sent["messages"][0]["content"]
    assert re.search(r"(?s)Whisper\..*<experience>.*Atlases lie flat\..*<must_principles>", system)
    assert (tmp_path / "default.db").exists() is not explicit


async def test_template_values_fill_the_docstring_beside_a_placeholder_toolkit(server, llm):
    @llm_chat(llm_interface=llm, toolkit=[...])
    async def agent(message: str, history: list | None = None):
        """
        You work at {branch}.

        Floors: {floors}
        """

    server.script("Welcome.")
    await collect(agent("Hi", [], _template_params={"branch": "Northgate", "floors": 3}))
    assert server.sent["messages"][0]["content"] == "You work at Northgate.\n\nFloors: 3"
    assert "tools" not in server.sent


async def test_the_return_modes_give_text_or_the_providers_message(server, llm):
    server.script("Hush.", "Hush.")
    assert responses(await collect(librarian(llm, return_mode="text")("Hi"))) == ["Hush."]
    (raw,) = responses(await collect(librarian(llm, return_mode="raw")("Hi")))
    assert (type(raw), raw["role"], raw["content"]) == (dict, "assistant", "Hush.")


async def test_the_latest_system_message_replaces_the_docstring_between_the_tool_blocks(server, llm):
    server.script("HELLO.")
    history = [{"role": "system", "content": "Mumble."}, {"role": "system", "content": "Shout."}]
    await collect(librarian(llm, toolkit=[shelf_of])("Hi", history))
    (role, system), question = said(server.sent["messages"])
    assert (role, question) == ("system", ("user", "Hi"))
    guidance = r"<tool_best_practices>.*Spell titles in full\..*</tool_best_practices>"
    assert re.fullmatch(rf"(?s){guidance}\s+Shout\.\s+<must_principles>.*</must_principles>", system)


async def test_turns_at_the_same_time_share_nothing(server, llm):
    both = asyncio.Barrier(2)

    async def meet() -> str:
        await both.wait()
        return "met"

    def reply(request):
        messages = request.json["messages"]
        return messages[1]["content"].upper() if messages[-1]["role"] == "tool" else call("meet")

    server.script(reply)
    agent = librarian(llm, toolkit=[meet], stream=True)
    turns = [agent("Who am I?", [{"role": "user", "content": name}]) for name in ("ann", "bob")]
    ann, bob = await asyncio.gather(*map(collect, turns))
    assert (ann.text, bob.text, ann.results, bob.results) == ("ANN", "BOB", ["met"], ["met"])
    assert "bob" not in json.dumps(ann.history).lower()


async def test_a_call_takes_an_abort_signal(server, llm):
    signal = AbortSignal()
    signal.abort()
    outputs = await collect(librarian(llm)("Hi", _abort_signal=signal))
    assert (outputs.end.extra["aborted"], server.requests) == (True, [])


async def test_a_call_can_send_a_long_result_to_a_file(server, llm, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    whole = "one more title\n" * 20_000
    server.script(Say(calls=[("catalogue", {})]), "Long.")
    catalogue = tool(name="catalogue", description="All titles.")(lambda: whole)
    (result,) = (await collect(librarian(llm, toolkit=[catalogue])("List.", _too_long_to_file=True))).results
    (saved,) = [file for file in tmp_path.rglob("*") if file.is_file() and str(file) in result]
    assert saved.read_text() == whole
    assert len(result) < len(whole) / 10
