"""Tools: schemas, arguments, results and failures."""

import asyncio
import datetime
import functools
import os
import re
import stat
import sys
import threading
from dataclasses import dataclass
from enum import Enum
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from agentfn import ConfigError, ImgPath, ImgUrl, Tool, ToolError, ToolEventEmitter, tool
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, add, collect, make_agent
from support.providers.server import Say
from support.tool_calls import definition, results_of

DOCSTRINGS = {
    "google": "Find it.\n\nArgs:\n    city (str): The place.\n\nReturns:\n    Text.",
    "numpy": "Find it.\n\nParameters\n----------\ncity : str\n    The place.",
    "sphinx": "Find it.\n\n:param city: The place.\n:returns: Text.",
    "chinese": "Find it.\n\n参数:\n    city: The place.\n\n返回:\n    Text.",
    "full-width": "Find it.\n\n参数：\n    city（str）：The place.\n\n返回：\n    Text.",
}


@pytest.mark.parametrize("docstring", DOCSTRINGS.values(), ids=DOCSTRINGS)
def test_descriptions_come_from_the_docstring(docstring):
    def find(city: str, anything=None):
        pass

    find.__doc__ = docstring
    assert definition(find) == {
        "name": "find",
        "description": "Find it.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "The place."},
                "anything": {"default": None},
            },
            "required": ["city"],
        },
    }


class Point(BaseModel):
    title: str
    properties: dict = {"title": "kept"}


class Tree(BaseModel):
    children: list["Tree"] = []


def test_schemas_are_plain():
    def draw(
        title: Point, properties: tuple[int, str], tree: Tree, model_config: "list[Point]", _hidden: int = 1
    ):
        pass

    schema = definition(draw)["parameters"]
    assert list(schema["properties"]) == ["title", "properties", "tree", "model_config", "_hidden"]
    point = schema["properties"]["title"]
    assert point == schema["properties"]["model_config"]["items"]
    assert (point["properties"]["title"], point["properties"]["properties"]["default"]) == (
        {"type": "string"},
        {"title": "kept"},
    )
    assert schema["properties"]["properties"]["items"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    assert list(schema["$defs"]) == ["Tree"]
    assert schema["properties"]["tree"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Tree"}


class Colour(Enum):
    RED = "red"


@dataclass
class Size:
    width: int


async def test_arguments_arrive_as_their_types():
    got = []

    def take(
        day: datetime.date,
        /,
        colour: Colour,
        size: Size,
        items: list[int],
        text: str,
        n: int = Field(5, gt=0),
    ):
        got.extend([day, colour, size, items, text, n])

    await results_of(
        [take], Call("take", day="2026-01-02", colour="red", size={"width": "3"}, items="[1,2]", text="[1,2]")
    )
    assert got == [datetime.date(2026, 1, 2), Colour.RED, Size(3), [1, 2], "[1,2]", 5]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("timeout", [None, 30])
@pytest.mark.parametrize(
    ("raised", "told"),
    [
        (ValueError("bad \ud83d"), "Error: ValueError: bad \ufffd"),
        (ToolError("in these words"), "Error: in these words"),
        (SystemExit(2), "Error: SystemExit: 2"),
        (asyncio.CancelledError(), "Error: CancelledError"),
        (Unprintable(), "Error: Unprintable"),
        (StopAsyncIteration(), "Error: StopAsyncIteration"),
    ],
)
async def test_whatever_a_tool_raises_goes_to_the_model(raised, told, timeout, is_async):
    def fails():
        raise raised

    async def fails_async():
        fails()

    failing = Tool("fails", "", fails_async if is_async else fails, timeout=timeout)
    assert await results_of([failing, add], Call("fails"), Call("add", a=1, b=1)) == [told, "2"]


async def test_bad_calls_get_errors_that_can_be_acted_on():
    @tool(timeout=0.01)
    async def slow():
        await asyncio.Future()

    def positive(n: Annotated[int, Field(gt=0)]):
        pass

    expected = {
        Call("positive", n=0): "n: Input should be greater than 0",
        Call("add", a=1, b=2, c=3): "c: Extra inputs",
        Call("天气"): "no tool named '天气'. The tools are: add, slow, positive",
        Call("slow"): "timed out after 0.01 s",
        Call("add", "[1]"): "must be a JSON object",
        Call("add", "{a: 1}"): "not valid JSON",
        Call("add", '{"a": ' + "[" * 5000 + "]" * 5000 + "}"): "nested deeper than the limit",
    }
    model = ScriptedModel(list(expected), "ok", chunk_size=500)
    outputs = await collect(make_agent(model, add, slow, positive)("go"))
    for result, told in zip(outputs.results, expected.values(), strict=True):
        assert told in result


async def test_a_batch_runs_concurrently_and_keeps_its_order():
    everyone = threading.Barrier(50)

    def meet(n: int):
        everyone.wait(20)
        return n

    assert await results_of([meet], *(Call("meet", n=n) for n in range(50))) == [str(n) for n in range(50)]


def containing_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('"as it is"', '"as it is"'),
        (None, "null"),
        ({"é": (1, 2.5), 3: {Colour.RED}}, '{"é":[1,2.5],"3":["red"]}'),
        ([Point(title="t", properties={}), Size(1)], '[{"title":"t","properties":{}},{"width":1}]'),
        (["x\ud83d"], '["x\ufffd"]'),
        (range(2), '"range(0, 2)"'),
        (("a", []), '["a",[]]'),
        (containing_itself(), '"[[...]]"'),
    ],
)
async def test_results(value, text):
    assert await results_of([Tool("give", "", lambda: value)], Call("give")) == [text]


async def test_images_follow_all_of_a_batch_s_results(server, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    linked = ImgUrl("https://example.com/b.png")
    gives = {"one": ImgPath(tmp_path / "a.png"), "list": [linked, linked], "pair": ("Two views.", [linked])}
    server.script(Say(calls=[(name, {}) for name in gives]), "ok")
    await make_agent(
        server.model(), *(Tool(name, "", functools.partial(gives.get, name)) for name in gives)
    ).run("go")
    *results, pictures = server.sent["messages"][3:]
    assert [message["content"] for message in results] == [
        "The images follow.",
        "The images follow.",
        "Two views.",
    ]
    assert (pictures["role"], [part["type"] for part in pictures["content"]].count("image_url")) == (
        "user",
        4,
    )


@pytest.mark.parametrize(("on_tool", "on_call"), [(True, False), (False, True)])
@pytest.mark.parametrize("long", ["line\r\n" * 15_000, "字" * 21_000], ids=["ascii", "chinese"])
async def test_a_long_result_goes_to_a_private_file(long, on_tool, on_call):
    dump = Tool("dump", "", lambda short=False: long[:9000] if short else long, too_long_to_file=on_tool)
    cut, whole = await results_of([dump], Call("dump"), Call("dump", short=True), _too_long_to_file=on_call)
    path = re.search(r"in the file (.+) \]", cut)[1]
    with open(path, newline="", encoding="utf-8") as file:
        assert (file.read(), stat.S_IMODE(os.stat(path).st_mode)) == (long, 0o600)
    os.remove(path)
    assert cut.startswith(long[:1000]) and len(cut) < len(long) / 4
    assert whole == long[:9000]


@pytest.mark.parametrize("ignores_the_switch", [False, True])
async def test_max_tool_calls(ignores_the_switch):
    one = Call("add", a=1, b=1)
    model = ScriptedModel([one, one], [one, one], Reply("Two.", [one] * ignores_the_switch))
    outputs = await collect(make_agent(model, add, max_tool_calls=3)("go"))
    assert outputs.results[:3] == ["2"] * 3
    assert "limit of 3 tool calls" in outputs.results[3]
    assert [request.fields.get("tool_choice") for request in model.requests] == [None, None, "none"]
    assert (outputs.text, outputs.end.extra["limit"], outputs.end.total_tool_calls) == (
        "Two.",
        "max_tool_calls",
        3,
    )
    assert outputs.history[-1] == {"role": "assistant", "content": "Two."}


async def test_no_limit_on_tool_calls_and_a_forced_choice_is_forced_once():
    model = ScriptedModel(*[Call("add", a=1, b=1)] * 205, "done", chunk_size=99)
    outputs = await collect(make_agent(model, add, max_tool_calls=None, tool_choice="required")("go"))
    assert (outputs.results, "limit" in outputs.end.extra) == (["2"] * 205, False)
    assert [request.fields["tool_choice"] for request in model.requests[:2]] == ["required", "auto"]


async def test_every_kind_of_toolkit_entry():
    class Counter:
        def __init__(self, start):
            self.start = start

        @tool(name="next_number", description="Count.")
        def step(self, by: int):
            return self.start + by

        async def current(self):
            return self.start

    class Shout(Tool):
        async def run(self, text: str, event_emitter):
            await event_emitter.emit("shouting")
            return text.upper()

    @tool
    def inner(n: int):
        return n

    @functools.wraps(inner)
    def doubled(n):
        return inner(n) * 2

    tools = [
        Counter(10).step,
        Counter(5).current,
        Shout("shout", "Shout."),
        doubled,
        functools.partial(add, 1),
    ]
    calls = [
        Call("next_number", by=1),
        Call("current"),
        Call("shout", text="a"),
        Call("inner", n=2),
        Call("add", b=2),
    ]
    assert await results_of(tools, *calls) == ["11", "5", "A", "4", "3"]
    assert (Counter(1).step(1), await tools[2].run("b", ToolEventEmitter())) == (2, "B")


def takes_a_lock(lock: threading.Thread):
    pass


def unresolved(thing: "Missing"):  # noqa: F821
    pass


@pytest.mark.parametrize(
    ("toolkit", "kind", "words"),
    [
        ([add, add], ConfigError, "two tools are named add"),
        (["add"], TypeError, "not 'add'"),
        ([[add]], TypeError, "flat list"),
        ([sys], TypeError, "toolkit takes"),
        ([lambda: 1], ConfigError, "1 to 64"),
        ([takes_a_lock], ConfigError, "takes_a_lock"),
        ([unresolved], ConfigError, "Missing"),
    ],
)
def test_a_bad_toolkit_fails_at_once(toolkit, kind, words):
    with pytest.raises(kind, match=words):
        make_agent(ScriptedModel(), *toolkit)


@pytest.mark.parametrize("name", ["files.read", "天气", "x" * 65, "a\n"])
def test_a_name_that_providers_reject_is_refused_with_the_rule(name):
    with pytest.raises(ConfigError, match="A-Z, a-z, 0-9, _ and -"):
        tool(name=name)(add)


@pytest.mark.parametrize("timeout", [None, 30])
async def test_a_failing_task_group_is_an_ordinary_error(timeout):
    async def child():
        raise ValueError("child failed")

    @tool(idempotent=True, timeout=timeout)
    async def grouped():
        async with asyncio.TaskGroup() as group:
            group.create_task(child())

    assert await results_of([grouped], Call("grouped")) == ["Error: ValueError: child failed"]


async def test_a_partial_hides_what_it_binds_and_keeps_its_options():
    @tool(name="wipe", requires_approval=True)
    def delete(what: str, user: int, key: str):
        return [what, user, key]

    bound = functools.partial(delete, user=42, key="secret")
    assert list(definition(bound)["parameters"]["properties"]) == ["what"]
    call = Call("wipe", what="a", user=1)
    assert "needs approval" in (await results_of([bound], call))[0]
    assert await results_of([bound], call, _approve=lambda _: True) == ['["a",42,"secret"]']


async def test_marking_a_function_again_leaves_the_first_tool_as_it_was():
    async def remove():
        return "removed"

    guarded, renamed = tool(requires_approval=True)(remove), tool(name="other")(remove)
    method = tool(name="upper")("abc".upper)
    results = await results_of([guarded, renamed, method], Call("remove"), Call("other"), Call("upper"))
    assert ("needs approval" in results[0], results[1:]) == (True, ["removed", "ABC"])


def test_remarks_after_the_parameters_stay_in_the_description():
    def pay(cents: int):
        """Pay.

        Args:
            cents: How much.

        Ask the user first.
        """

    assert definition(pay)["description"] == "Pay.\n\nAsk the user first."


async def test_images_inside_a_result():
    @dataclass
    class Shot:
        picture: ImgUrl

    give = Tool("give", "", lambda: {"shots": [Shot(ImgUrl("https://example.com/a.png"))]})
    outputs = await collect(make_agent(ScriptedModel(Call("give"), "ok"), give)("go"))
    assert outputs.results == ['{"shots":[{"picture":"[image 1]"}]}']
    assert outputs.history[3]["content"][1]["type"] == "image_url"
