"""The default local model, for real. One server serves every test."""

import pytest
from pydantic import BaseModel

from agentfn import (
    AnthropicCompatible,
    Audio,
    Document,
    LLMChunkArriveEvent,
    LocalModel,
    OpenAIResponsesCompatible,
    PyRepl,
    Text,
    ToolCallArgumentsDeltaEvent,
    ToolCallEndEvent,
    UserChatMessage,
    llm_function,
)
from agentfn.testing import Recording, block_real_models
from support.helpers import PDF, PNG, WAV, add, collect, image, make_agent

# The first test may download the model.
pytestmark = [pytest.mark.live, pytest.mark.model, pytest.mark.timeout(1800)]

STEADY = {"temperature": 0, "max_tokens": 200}


@pytest.fixture(scope="module")
def local():
    model = LocalModel().start()
    yield model
    model.close()


OTHER_PROTOCOLS = OpenAIResponsesCompatible, AnthropicCompatible


@pytest.mark.parametrize(
    "protocol", [None, *(pytest.param(each, marks=pytest.mark.long) for each in OTHER_PROTOCOLS)]
)
async def test_a_streamed_tool_conversation(local, protocol):
    model = protocol(local.api_key_pool, "local", local.base_url) if protocol else local
    agent = make_agent(model, add, max_tool_calls=2, **STEADY)
    first = await collect(agent("What is 1234 plus 4321?"))
    assert first.results == ["5555"]
    assert "5555" in first.text.replace(",", "")
    deltas = first.of(ToolCallArgumentsDeltaEvent)
    assert "".join(delta.argcontent_delta for delta in deltas if delta.argname == "a") == "1234"
    assert len([chunk for chunk in first.of(LLMChunkArriveEvent) if chunk.delta]) > 1
    assert first.end.total_token_usage.completion_tokens > 10

    second = await collect(agent("What is 700 plus 89?", first.history))
    assert second.results == ["5555", "789"]
    assert "789" in second.text


async def test_content_in_parts_and_tools_switched_off(local):
    question = UserChatMessage.multimodal(Text("Name the capital"), Text("of France."))
    outputs = await collect(make_agent(local, add, tool_choice="none", **STEADY)(question))
    assert "Paris" in outputs.text
    assert "tool_call" not in outputs.text


@pytest.mark.parametrize("kind", ["image", "document", "audio"])
async def test_a_file_that_the_model_cannot_read_is_left_out(local, kind):
    files = {"image": image(PNG), "document": Document(PDF), "audio": Audio(WAV)}
    question = UserChatMessage.multimodal("Name the capital of France.", files[kind])
    outputs = await collect(make_agent(local, **STEADY)(question))
    assert [each["kind"] for each in outputs.left_out] == [kind]
    assert outputs.text


class Place(BaseModel):
    city: str
    country: str


class Person(BaseModel):
    name: str
    born: int
    birthplace: Place


CURIE = "Marie Curie, a physicist and chemist, was born in 1867 in Warsaw, Poland."


@pytest.mark.parametrize("with_tool", [False, pytest.param(True, marks=pytest.mark.long)])
async def test_a_nested_model_is_extracted_recorded_and_replayed(local, tmp_path, with_tool):
    looked_up = []

    def biography(name: str) -> str:
        """Look up a person's biography."""
        looked_up.append(name)
        return CURIE

    async def extract(model):
        @llm_function(model, toolkit=[biography] * with_tool, max_tool_calls=2, **STEADY)
        async def person(text: str) -> Person:
            """Extract the facts about the person."""

        return await person("Look up the biography of Marie Curie." if with_tool else CURIE)

    expected = Person(name="Marie Curie", born=1867, birthplace=Place(city="Warsaw", country="Poland"))
    path = tmp_path / "curie.json"
    assert await extract(Recording(local, path, "record")) == expected
    with block_real_models():
        assert await extract(Recording(None, path, "replay")) == expected
    assert looked_up == ["Marie Curie"] * 2 * with_tool


@pytest.mark.long
async def test_a_cell_runs_and_its_result_is_used(local, sandbox):
    repl = PyRepl(sandbox=sandbox)
    try:
        agent = make_agent(local, *repl.toolset, max_tool_calls=2, **STEADY)
        outputs = await collect(agent("Run this code and tell me what it prints: print(sum(range(1234)))"))
    finally:
        repl.close()
    cell = outputs.of(ToolCallEndEvent)[0]
    assert (cell.tool_name, cell.success) == ("execute_code", True)
    assert "760761" in cell.result
    assert "760761" in outputs.text.replace(",", "")
