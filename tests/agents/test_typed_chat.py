"""`@llm_chat(output_type=...)`."""

from typing import Literal

import pydantic
import pytest

from agentfn import AbortSignal, Limits, OutputError, PartialOutputEvent, PyRepl, SelfReference, llm_chat
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, collect, make_agent
from support.providers.server import Say
from support.scenes import FORK


class Order(pydantic.BaseModel):
    item: str
    count: int


TEA, TEA_JSON = Order(item="tea", count=2), '{"item": "tea", "count": 2}'


async def test_the_response_is_a_value_and_the_conversation_goes_on_in_memory():
    model = ScriptedModel(Call("add", a=1, b=1), "Two teas.", '{"item": "tea"}', TEA_JSON, TEA_JSON)
    agent = make_agent(model, add, output_type=Order, self_reference=SelfReference(":memory:"))
    outputs = await collect(agent("go"))
    assert (outputs.text, outputs.end.final_response) == (TEA, TEA_JSON)
    assert outputs.of(PartialOutputEvent)[-1].partial == TEA.model_dump()
    assert "count: Field required" in model.requests[3].messages[-1]["content"]
    assert ["response_format" in request.fields for request in model.requests] == [False, False, True, True]
    assert (await agent.run("again")).messages[: len(outputs.history)] == outputs.history
    assert (await collect(agent.resume())).text == TEA


async def test_the_schema_is_in_the_prompt_even_if_the_history_has_its_own():
    model = ScriptedModel("[1]")
    agent = make_agent(model).using(output_type=list[int], output_mode="prompt")
    assert (await agent.run("go", [{"role": "system", "content": "Mine."}])).response == [1]
    assert model.requests[0].messages[0]["content"].startswith("Mine.\n\nYour final answer is only JSON")
    assert model.requests[0].fields == {}


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (["Which tea?"], "Which tea?"),
        ([TEA_JSON], TEA),
        ([f"```json\n{TEA_JSON}\n```"], TEA),
        (['{"item": "tea"}', "How many?"], "How many?"),
        (["<think>Hm.</think>Use {braces}?"], "Use {braces}?"),
        (["7"], "7"),
        (['[{"item": "tea"}]', '```\n{"item": "tea"}\n```', "[Tea](tea.html)?"], "[Tea](tea.html)?"),
    ],
)
@pytest.mark.parametrize("union", [Order | str, str | Order | Literal["never"]])
async def test_a_union_with_str_lets_the_model_answer_in_plain_text(replies, expected, union):
    model = ScriptedModel(*replies)
    assert (await make_agent(model, output_type=union).run("go")).response == expected
    assert (len(model.requests), model.requests[0].fields) == (len(replies), {})


async def test_past_its_retries_it_raises():
    with pytest.raises(OutputError, match="got no valid value") as raised:
        await make_agent(ScriptedModel("no", "never"), output_type=Order, output_retries=1).run("go")
    assert (raised.value.reply, len(raised.value.messages)) == ("never", 4)


async def test_a_turn_that_is_stopped_has_no_value():
    (signal := AbortSignal()).abort()
    agent = make_agent(ScriptedModel("no"), output_type=Order)
    results = [
        await agent.run("go", _abort_signal=signal),
        await agent.using(limits=Limits(model_calls=1)).run("go"),
    ]
    assert [(each.status, each.response) for each in results] == [("aborted", None), ("limit", None)]


@pytest.mark.parametrize("events", [False, True])
async def test_the_value_is_the_one_response_with_and_without_events(events):
    outputs = await collect(make_agent(ScriptedModel(TEA_JSON), output_type=Order, enable_event=events)("go"))
    assert [response for response, _ in outputs if response] == [TEA]


async def test_the_return_annotation_stays_ignored():
    @llm_chat(ScriptedModel(TEA_JSON))
    async def agent(message) -> Order: ...

    assert (await agent.run("go")).response == TEA_JSON


async def test_a_provider_s_form_of_the_schema_is_read_back_also_on_resume(server, hosts):
    agent = make_agent(
        hosts.name("openai"), output_type=dict[str, int], self_reference=SelfReference(":memory:")
    )
    server.script(Say('{"tea": 2}'))
    assert (await agent.run("go")).response == (await collect(agent.resume())).text == {"tea": 2}


async def test_a_nested_agent_and_a_fork_give_their_values_as_data():
    def reply(request):
        last = request.messages[-1]
        return Call("execute_code", code=FORK) if last["content"] == "go" else "[7]"

    repl = PyRepl()
    inner = make_agent(
        ScriptedModel(reply), *repl.toolset, output_type=list[int], self_reference=SelfReference(":memory:")
    )
    outputs = await collect(make_agent(ScriptedModel(Call("assistant", message="go"), "ok"), inner)("go"))
    repl.close()
    ends = [event for event in outputs.events if event.event_type == "tool_call_end"]
    assert ("[7]" in ends[0].result, ends[1].result) == (True, [7])
