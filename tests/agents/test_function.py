"""@llm_function: typed results, retries, partial output and map."""

import asyncio
import inspect
import itertools
import json
import os
import pty
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field

import agentfn
from agentfn import (
    Aborted,
    AbortSignal,
    ImgPath,
    ImgUrl,
    OutputError,
    PartialOutputEvent,
    ResponseYield,
    llm_function,
)
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import PNG, add, collect, other_tasks, run_python
from support.providers.server import call, error


class Mood(Enum):
    HAPPY = "happy"


@dataclass
class Pair:
    left: int


class Row(TypedDict):
    name: str
    children: NotRequired[list["Row"] | None]


class Node(BaseModel):
    name: str = Field(min_length=1)
    children: list["Node"] = []


def function(model, returns, **options):
    async def compute(x="input"):
        """Compute it."""

    compute.__annotations__["return"] = returns
    return llm_function(model, **options)(compute)


TREE, LEAF = '{"name": "a", "children": [{"name": "b"}]}', '{"name": "a"}'
FENCED_NAME = json.dumps({"name": "```json\n{}\n``` <think>x</think>"})


@pytest.mark.parametrize(
    ("returns", "reply", "value"),
    [
        (str, ' "As it is." \n', ' "As it is." \n'),
        (str, "<think>hm</think>\n\nHi", "Hi"),
        (int, "42", 42),
        (int, '{"value": 42}', 42),
        (int, "**42**.", 42),
        (int, "```json\n42\n```", 42),
        (float, "-1.5.", -1.5),
        (bool, "True.", True),
        (bool, "no", False),
        (Literal["up", "down"], "up", "up"),
        (Literal["up", "down"], "Down.", "down"),
        (Literal["1", "2"], "1", "1"),
        (Literal["none", "some"], "None", "none"),
        (Mood, "'happy'", Mood.HAPPY),
        (int | None, "None", None),
        (str | None, "Hello.", "Hello."),
        (int | str, '{"value": "7"}', "7"),
        (None, "null", None),
        (list[int], "[1, 2]", [1, 2]),
        (list[Pair], '{"value": [{"left": 1}]}', [Pair(1)]),
        (tuple[int, str], '[1, "a"]', (1, "a")),
        (dict[str, Any], '{"value": {"a": 1}}', {"value": {"a": 1}}),
        (list[Row], f"[{TREE}]", [json.loads(TREE)]),
        (Literal["Mb", "MB"], "Mb", "Mb"),
        (str | None, "Use ```ls``` here", "Use ```ls``` here"),
        (list[int], "Primes:\n```json\n[2]\n```", [2]),
        (Row, LEAF, {"name": "a"}),
        (Node, TREE, Node(name="a", children=[Node(name="b")])),
        (list[Node], f"[{LEAF}]", [Node(name="a")]),
        (Node, f'<think>{{"name": "draft"}}</think>{LEAF}', Node(name="a")),
        (Node, f'Perhaps {{"name": "draft"}}\n</think>\n{LEAF}', Node(name="a")),
        (Node, f"Here:\n```json\n{LEAF}\n```\nEnjoy {{it}}!", Node(name="a")),
        (Node, f"```\n{LEAF}", Node(name="a")),
        (Node, f"The result is: {LEAF}", Node(name="a")),
        *(
            (Node, form.format(FENCED_NAME), Node(**json.loads(FENCED_NAME)))
            for form in ("{}", "```json\n{}", "```json\n{}\n```")
        ),
    ],
)
async def test_what_models_write(returns, reply, value):
    result = await function(ScriptedModel(reply), returns)()
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("returns", "reply"),
    [
        (int, "Either 41 or 42"),
        (int, "1.5"),
        (int, "Not\n```\n5\n```\nbut 7."),
        (list[int], "[1] says that the primes are 2 and 3."),
        (list[str], "I could not. An empty result would be: []"),
        (Literal["Mb", "MB"], "mb"),
        (int | None, '{"value": NaN}'),
        (str, "<think>never closed"),
        (Row, '{"children": []}'),
        (int, "true"),
        (int, ""),
        (bool, "Not true"),
        (Literal["up", "down"], "not up"),
        (list[int], "I do not know, see [1] for more."),
        (str | None, '{"value": "unfinish'),
        (Node, '{"name": "a", "children": [{"name": "b"}'),
        (Node, f"{LEAF}\n{TREE}"),
        (Node, f"<think>{LEAF}"),
        (Any, "[" * 500 + "]" * 500),
    ],
)
async def test_a_value_is_never_guessed(returns, reply):
    with pytest.raises(OutputError):
        await function(ScriptedModel(reply), returns, output_retries=0)()


async def test_an_invalid_reply_goes_back_with_its_errors():
    model = ScriptedModel('{"name": ""}', "{}", LEAF, lambda _: '{"name": 1}')
    compute = function(model, Node)
    assert await compute() == Node(name="a")
    assert "name: String should have at least 1 character" in model.requests[1].messages[-1]["content"]
    with pytest.raises(
        OutputError, match=r'(?s)name: Input should be a valid string.*\{"name": 1\}'
    ) as raised:
        await compute()
    assert (len(model.requests), raised.value.reply, len(raised.value.messages)) == (6, '{"name": 1}', 6)


@pytest.mark.parametrize(("returns", "reply"), [(int, "42"), (str, "Half a sen"), (Node, LEAF[:-3])])
async def test_a_reply_cut_by_the_token_limit_is_an_error(returns, reply):
    with pytest.raises(agentfn.TruncatedError):
        await function(ScriptedModel(Reply(reply, finish_reason="length")), returns)()


def enforced(server):
    return ["response_format" in request.json for request in server.requests]


@pytest.mark.parametrize(
    ("returns", "strict"), [(Pair, True), (list[Pair], True), (Node, False), (dict[str, int], False)]
)
async def test_the_schema_is_strict_where_it_can_be(server, returns, strict):
    server.script("not json")
    with pytest.raises(OutputError):
        await function(server.model(), returns, output_retries=0)()
    asked = server.sent["response_format"]["json_schema"]
    assert (asked["strict"], asked["schema"]["type"]) == (strict, "object")


async def test_a_server_that_rejects_the_schema_is_asked_by_prompt(server):
    server.script(
        lambda request: (
            error(400, "response_format is unavailable") if "response_format" in request.json else LEAF
        )
    )
    compute = function(server.model(), Node)
    assert await compute() == await compute() == Node(name="a")
    assert '"minLength":1' in server.sent["messages"][0]["content"]
    await function(server.model(), Node, output_mode="prompt")()
    await function(server.model(provider="deepseek"), Node)()
    with pytest.raises(agentfn.BadRequestError):
        await function(server.model(provider="deepseek"), Node, output_mode="schema")()
    assert enforced(server) == [True, False, False, False, False, True]


@pytest.mark.parametrize(
    ("after_tool", "schemas"), [("It is three.", [False, False, True]), ("3", [False, False])]
)
async def test_tools_work_where_the_schema_would_shut_them_out(server, after_tool, schemas):
    def reply(request):
        if "response_format" in request.json:
            return '{"value": 3}'
        return after_tool if request.json["messages"][-1]["role"] == "tool" else call("add", a=1, b=2)

    server.script(reply)
    assert await function(server.model(), int, toolkit=[add], output_retries=0)() == 3
    assert enforced(server) == schemas


async def test_parameters_and_templates(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    model = ScriptedModel(lambda _: "1")

    @llm_function(
        model,
        system_prompt_template="{function_description}|{parameters_description}|{return_type_description}",
        user_prompt_template="In {style}: {parameters}",
    )
    async def count(node: Node, pictures: list[ImgPath | ImgUrl], note: str = "{style}") -> int:
        """Count, {style}."""

    await count(
        Node(name="é"),
        [ImgPath(tmp_path / "a.png"), ImgUrl("https://example.com/b.png")],
        _template_params={"style": "fast"},
    )
    system, user = model.requests[0].messages
    assert system["content"].startswith(
        "Count, fast.|- node: Node\n- pictures: list[ImgPath | ImgUrl]\n- note: str|only JSON"
    )
    assert (
        user["content"][0]["text"]
        == 'In fast: node: {"name":"é","children":[]}\npictures: ["[image 1]","[image 2]"]\nnote: {style}'
    )
    assert [part["type"] for part in user["content"]] == ["text", "image_url", "image_url"]


def test_it_passes_for_the_function_that_it_was():
    model = ScriptedModel(lambda _: "7")
    compute = function(model, int)

    class Calculator:
        @llm_function(model)
        def blocking(self, x: int) -> int:
            """Compute."""

    async def main():
        return await asyncio.gather(asyncio.create_task(compute()), compute()), Calculator().blocking(1)

    assert inspect.iscoroutinefunction(compute) and not inspect.iscoroutinefunction(Calculator.blocking)
    assert (asyncio.run(compute()), asyncio.run(main()), Calculator().blocking(2)) == (7, ([7, 7], 7), 7)
    assert list(Calculator().blocking.map(range(3))) == [7, 7, 7]


async def test_events_then_the_value():
    model = ScriptedModel(Call("add", a=1, b=2), "3", "4")
    outputs = await collect(function(model, int, toolkit=[add], enable_event=True)())
    assert (outputs.text, outputs.types[-1], sum(isinstance(o, ResponseYield) for o in outputs)) == (
        3,
        "react_end",
        1,
    )
    assert (await collect(function(model, int).stream())).text == 4


async def test_an_abort_raises():
    signal = AbortSignal()
    asyncio.get_running_loop().call_later(0.01, signal.abort, "enough")
    with pytest.raises(Aborted, match="enough") as raised:
        await function(ScriptedModel(Reply(delay=60)), int)(_abort_signal=signal)
    assert raised.value.messages == [{"role": "user", "content": "x: input"}]


@pytest.mark.parametrize("form", ["{}", "<think>[1]</think>```json\n{}\n```"])
async def test_partial_output_shows_the_object_growing(form):
    outputs = await collect(
        function(
            ScriptedModel(form.format('{"name": "abcdef", "children": []}'), chunk_size=1), Node, stream=True
        ).stream()
    )
    partials = [event.partial for event in outputs.of(PartialOutputEvent)]
    assert partials[:4] == [{}, {"name": ""}, {"name": "a"}, {"name": "ab"}]
    assert partials[-1] == {"name": "abcdef", "children": []}


async def test_all_partial_values_together_are_linear_in_the_reply():
    async def items_shown(length):
        model = ScriptedModel(json.dumps({"value": [1] * length}), chunk_size=6)
        partials = (await collect(function(model, list[int], stream=True).stream())).of(PartialOutputEvent)
        assert len(partials[-1].partial) == length
        return sum(len(event.partial) for event in partials)

    assert await items_shown(20_000) < 12 * await items_shown(2000)


async def test_map_is_ordered_and_bounded_on_endless_input():
    taken = running = most = 0

    async def work():
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.002 * (taken % 3))
        running -= 1

    def inputs():
        nonlocal taken
        for number in itertools.count():
            taken = number
            yield number

    model = ScriptedModel(
        lambda r: r.messages[1]["content"][3:] if r.messages[-1]["role"] == "tool" else Call("work")
    )
    results = function(model, int, toolkit=[work]).map(inputs(), concurrency=4)
    for expected in range(60):
        assert await anext(results) == expected
        assert taken <= expected + 8
    await results.aclose()
    assert (most, other_tasks()) == (4, set())


async def test_map_and_failures():
    async def inputs():
        for number in range(4):
            yield number

    compute = function(ScriptedModel(lambda r: "no" if r.messages[1]["content"] == "x: 2" else "1"), int)
    assert [type(result) async for result in compute.map(inputs(), return_exceptions=True)] == [
        int,
        int,
        OutputError,
        int,
    ]
    for source, kind in ((range(99), OutputError), ((1 // (2 - n) for n in range(4)), ZeroDivisionError)):
        results = []
        with pytest.raises(kind):
            await collect(compute.map(source), results)
        assert (results, other_tasks()) == ([1, 1], set())


async def test_map_spreads_over_several_parameters():
    @llm_function(ScriptedModel(lambda request: request.messages[-1]["content"]))
    async def show(a, b=0, c=0) -> str:
        """Show."""

    assert await collect(show.map([(1, 2), {"a": 3}, 4], c=9)) == [
        "a: 1\nb: 2\nc: 9",
        "a: 3\nb: 0\nc: 9",
        "a: 4\nb: 0\nc: 9",
    ]


def test_map_shows_progress_on_a_terminal_only():
    program = """
        import os, sys
        from agentfn import llm_function
        from agentfn.testing import ScriptedModel

        @llm_function(ScriptedModel(lambda _: "1"))
        def count(x) -> int: ...

        if sys.argv[1:]:
            os.dup2(int(sys.argv[1]), 2)
        print(sum(count.map(range(5))))
    """
    piped = run_python(program)
    assert (piped.stdout, piped.stderr) == ("5\n", "")
    screen, terminal = pty.openpty()
    assert (
        run_python(program, terminal, pass_fds=[terminal], env=os.environ | {"TERM": "xterm"}).stdout == "5\n"
    )
    assert b"5/5" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


async def test_an_unrelated_failure_does_not_end_schema_mode(server):
    server.script(error(503, "For more information, see our status page."), LEAF)
    await function(server.model(), Node)()
    assert enforced(server) == [True, True]


async def test_map_fills_the_parameter_that_is_left_and_ends_at_an_abort():
    @llm_function(ScriptedModel(lambda request: request.messages[-1]["content"]))
    async def translate(language, text) -> str:
        """Translate."""

    signal = AbortSignal()
    results = translate.map(itertools.count(), return_exceptions=True, language="fr", _abort_signal=signal)
    assert await anext(results) == "language: fr\ntext: 0"
    signal.abort()
    with pytest.raises(Aborted):
        await collect(results)


def test_a_blocking_map_reads_in_the_caller_s_thread_and_may_be_left_unfinished():
    done = run_python("""
        import sqlite3
        from agentfn import llm_function
        from agentfn.testing import Reply, ScriptedModel

        @llm_function(ScriptedModel("1", lambda _: Reply("2", delay=600)))
        def count(x) -> int: ...

        database = sqlite3.connect(":memory:")
        results = count.map(database.execute("VALUES (1), (2), (3)"))
        print(next(results))
        database.close()
    """)
    assert (done.stdout, done.stderr) == ("1\n", "")
