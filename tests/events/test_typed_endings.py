"""Events say in typed fields how a call, an answer and a turn have ended."""

import asyncio

import pytest

from agentfn import (
    LATER,
    AbortSignal,
    Hooks,
    ImgUrl,
    Limits,
    LLMCallStartEvent,
    OutputError,
    ReactEndEvent,
    ReActEvent,
    ReactIterationEndEvent,
    SelfReference,
    ToolCallEndEvent,
    ToolCallStartEvent,
    ToolError,
    events_only,
    llm_chat,
    tool,
)
from agentfn.testing import Call, ScriptedModel

REFUSAL = "the user refused this call, and it was not run."


def agent_with(*replies, **options):
    @llm_chat(ScriptedModel(*replies), **options)
    async def agent(message: str, history: list | None = None):
        """Help."""

    return agent


async def stored(stream, kind):
    """A turn's events of one kind, as they read after a round trip through their dicts."""
    events = [event async for event in events_only(stream) if isinstance(event, kind)]
    copies = [ReActEvent.from_dict(event.to_dict()) for event in events]
    assert copies == events
    return copies


class Secretive(Hooks):
    def redact(self, text):
        return text.replace("hunter2", "***")


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (ToolError("No such city."), "No such city."),
        (ToolError(REFUSAL), REFUSAL),
        (ValueError("at db.internal"), ""),
        (ValueError("hunter2 at db.internal"), ""),
    ],
)
async def test_a_failure_shows_only_the_words_of_a_tool_error(error, shown):
    def look_up() -> str:
        """Look up."""
        raise error

    agent = agent_with(Call("look_up"), "Sorry.", toolkit=[look_up], hooks=[Secretive()])
    [end] = await stored(agent("Go"), ToolCallEndEvent)
    assert (end.status, end.shown_error, end.text) == ("failed", shown, end.result)


@tool(requires_approval=True)
def erase() -> str:
    """Erase."""
    return "erased"


@pytest.mark.parametrize(("verdict", "reason"), [(False, ""), ("Not today.", "Not today.")])
async def test_a_refused_call_has_its_reason(verdict, reason):
    agent = agent_with(Call("erase"), "Fine.", toolkit=[erase], approve=lambda call: verdict)
    [end] = await stored(agent("Go"), ToolCallEndEvent)
    assert (end.status, end.refusal_reason) == ("refused", reason)


async def test_a_stopped_call_says_whether_it_had_started():
    signal = AbortSignal()

    async def work() -> str:
        """Work."""
        signal.abort("enough")
        await asyncio.Future()

    async def never(call):
        await asyncio.Future()

    agent = agent_with([Call("erase"), Call("work")], toolkit=[erase, work], approve=never)
    *calls, end = await stored(agent("Go", _abort_signal=signal), ToolCallEndEvent | ReactEndEvent)
    assert {call.tool_name: call.status for call in calls} == {"erase": "cancelled", "work": "interrupted"}
    assert (end.status, end.aborted, end.abort_reason) == ("aborted", True, "enough")
    assert end.to_dict()["extra"] == {"aborted": True, "abort_reason": "enough"}


async def test_a_result_comes_with_its_text_and_files():
    def draw():
        """Draw."""
        return "A cat.", ImgUrl("https://example.com/cat.png")

    [end] = await stored(agent_with(Call("draw"), "Done.", toolkit=[draw])("Go"), ToolCallEndEvent)
    assert (end.status, end.text) == ("done", "A cat.")
    assert [part["image_url"]["url"] for part in end.files] == ["https://example.com/cat.png"]


async def test_an_iteration_says_what_has_become_of_its_answer():
    class Polite(Hooks):
        def review(self, context, answer):
            return "Be polite." if answer == "No." else None

    agent = agent_with(Call("missing"), "No.", "No, thanks.", hooks=[Polite()])
    events = await stored(agent("Go"), ReactIterationEndEvent | LLMCallStartEvent)
    assert all(start.reviewed and start.extra["reviewed"] for start in events[::2])
    assert [end.answer for end in events[1::2]] == [None, "rejected", "accepted"]


async def test_the_history_marks_what_was_never_accepted_until_a_resumed_turn_accepts_it():
    class Strict(Hooks):
        def review(self, context, answer):
            return "Try again."

    def withheld(history):
        return [message["content"] for message in history if message.get("agentfn", {}).get("withheld")]

    memory = SelfReference(":memory:")
    agent = agent_with("One.", "Two.", output_retries=1, self_reference=memory, self_reference_key="key")
    with pytest.raises(OutputError) as raised:
        await agent.using(hooks=[Strict()]).run("Go")
    assert (
        withheld(raised.value.messages) == withheld(memory.snapshot_history("key")) == ["Try again.", "Two."]
    )
    assert raised.value.reply == "Two." and "Two." not in str(raised.value)
    [end] = await stored(agent.resume(), ReactEndEvent)
    assert (end.final_response, withheld(end.final_messages)) == ("Two.", ["Try again."])


async def test_a_model_call_says_if_a_type_may_reject_its_answer():
    agent = agent_with("many", "3", output_type=int)
    events = await stored(agent("Go"), ReactIterationEndEvent | LLMCallStartEvent)
    assert [(start.validated, start.reviewed) for start in events[::2]] == [(True, False)] * 2
    assert [end.answer for end in events[1::2]] == ["rejected", "accepted"]


async def test_a_turn_ends_on_a_limit_or_a_pause():
    [end] = await stored(agent_with(Call("missing"), limits=Limits(model_calls=1))("Go"), ReactEndEvent)
    assert (end.status, end.aborted, end.limit) == ("limit", True, "model_calls")

    memory = {"self_reference": SelfReference(":memory:"), "self_reference_key": "key"}
    agent = agent_with(Call("erase"), toolkit=[erase], approve=LATER, **memory)
    start, end = await stored(agent("Go"), ToolCallStartEvent | ReactEndEvent)
    assert (end.status, [call.tool_call_id for call in end.pending]) == ("paused", [start.tool_call_id])
    assert end.extra["pending"][0]["id"] == end.pending[0].id


def test_an_error_without_text_is_still_a_failure():
    totals = dict.fromkeys(("total_iterations", "total_tool_calls", "total_llm_calls"), 0)
    extra = {"error": "", "error_type": "TimeoutError", "mine": 1}
    data = {"final_response": "", "final_messages": [], "total_execution_time": 0.0, "extra": extra}
    end = ReActEvent.from_dict({"event_type": "react_end", **totals, **data})
    assert (end.status, end.error_type, end.error_message) == ("failed", "TimeoutError", "")
    assert end.to_dict()["extra"] == extra
