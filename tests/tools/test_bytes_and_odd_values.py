"""Bytes, infinities and objects without JSON, as a tool's result and as an agent's argument."""

import base64
import functools
import random

import pytest

from agentfn import Tool
from agentfn.testing import Call, ScriptedModel
from support.helpers import PDF, PNG, WAV, make_agent
from support.tool_calls import results_of

ROWS = "José,Zürich,£12.50\r\n"


async def as_result(value):
    model = ScriptedModel(Call("give"), "ok")
    await make_agent(model, Tool("give", "", lambda: value)).run("go")
    return model.requests[-1].messages[-1]["content"]


async def as_argument(value):
    return (await make_agent(ScriptedModel("ok")).run(value)).messages[0]["content"]


either_way = pytest.mark.parametrize("sent", [as_result, as_argument])


@either_way
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(ROWS, "utf-8-sig"), (ROWS, "cp1252"), (ROWS, "utf-16"), ("Иван,Москва\n" * 30, "cp1251")],
)
async def test_bytes_of_text_are_that_text(sent, text, encoding):
    assert await sent(text.encode(encoding)) == text


@either_way
@pytest.mark.parametrize(
    ("data", "kind"),
    [(PNG, "image_url"), (PDF, "file"), (WAV + bytes(999), "input_audio")],
    ids=["png", "pdf", "wav"],
)
async def test_bytes_of_a_file_are_attached(sent, data, kind):
    assert (await sent({"scan": data}))[-1]["type"] == kind


@either_way
async def test_digests_stay_base64(sent):
    digests = [random.Random(seed).randbytes(16 + seed % 2 * 16) for seed in range(40)] + [b"\xff\xfb" * 16]
    assert (
        await sent(digests)
        == "[" + ",".join(f'"{base64.b64encode(each).decode()}"' for each in digests) + "]"
    )


@either_way
async def test_an_infinity_is_not_a_missing_value(sent):
    assert await sent([float("inf"), -float("inf"), float("nan")]) == '["Infinity","-Infinity",null]'


@pytest.mark.parametrize(
    ("value", "problem"),
    [([object()], "type object"), (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(999), "image/heic")],
)
async def test_an_argument_that_no_model_could_read_is_refused(value, problem):
    with pytest.raises(TypeError, match=problem):
        await as_argument(value)


async def test_a_ready_schema_does_not_let_the_model_set_what_it_leaves_out():
    def orders(status, user, as_admin=False, **others):
        return [status, user, as_admin, others]

    schema = {"type": "object", "properties": {"status": {"type": "string"}}}
    listed = Tool("orders", "", functools.partial(orders, user="ann"), parameters=schema)
    called = Call("orders", status="open", user="bob", as_admin=True, page=2)
    assert await results_of([listed], called) == ['["open","ann",false,{"page":2}]']
