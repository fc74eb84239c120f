"""Whatever a tool returns reaches the model whole, or as a clear error."""

import asyncio
import collections
import datetime
import io
import itertools
import json
import re
import sqlite3
import subprocess
import threading
import types
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import attrs
import httpx2
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlalchemy
from matplotlib.figure import Figure
from pydantic import BaseModel, SecretStr

from agentfn import ReactEndEvent, Tool, ToolCallEndEvent
from agentfn.testing import Call, ScriptedModel
from support.helpers import PNG, collect, image, make_agent, run_python

NUMBERS = list(range(2000))
Row = collections.namedtuple("Row", "city rooms")


@dataclass
class Report:
    table: Any


@attrs.define
class Slotted:
    table: Any


class Model(BaseModel):
    table: Any
    key: SecretStr = SecretStr("hidden")


class Plain:
    pass


class Page:
    """Prints a preview, as Django's query sets do."""

    def __iter__(self):
        return iter(NUMBERS)

    def __len__(self):
        return len(NUMBERS)

    def __repr__(self):
        return "<Page [0, 1, '...(remaining elements truncated)...']>"


class CountedPage(Page):
    def to_dict(self):
        return {"total": 9}


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Wrapper({self.inner!r})"


class Money:
    def __str__(self):
        return "3 EUR"


class LazyArray:
    shape = (1000,)

    def __getitem__(self, index):
        return index

    def __str__(self):
        return "[0 1 ... 999]"


async def given(make, **options):
    return await collect(
        make_agent(ScriptedModel(Call("give"), "ok"), Tool("give", "", make, **options))("go")
    )


def sqlalchemy_rows(columns="'Oslo' AS city, 2 AS rooms"):
    engine = sqlalchemy.create_engine("sqlite://")
    with engine.connect() as connection:
        rows = connection.execute(sqlalchemy.text(f"SELECT {columns}")).all()
    engine.dispose()
    return rows


def sqlite_rows(columns="'Oslo' AS city, 2 AS rooms"):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    yield from connection.execute(f"SELECT {columns}")
    connection.close()


async def counting():
    for number in range(3):
        yield number


frame = pd.DataFrame({"n": NUMBERS})
TABLE = {"columns": ["n"], "rows": [[n] for n in NUMBERS]}
OSLO = [{"city": "Oslo", "rooms": 2}]
sales = pd.DataFrame({"city": ["a", "b"], "year": [1, 2], "sum": [3.5, None]})

WHOLE = {
    "pandas table": (lambda: frame, TABLE),
    "polars table": (lambda: pl.DataFrame({"n": NUMBERS}), TABLE),
    "polars column": (lambda: pl.Series(NUMBERS), NUMBERS),
    "table with labels": (
        lambda: sales.set_index(["city", "year"]),
        {"columns": ["city", "year", "sum"], "rows": [["a", 1, 3.5], ["b", 2, None]]},
    ),
    "filtered table": (lambda: frame[frame.n == 7], {"columns": ["index", "n"], "rows": [[7, 7]]}),
    "repeated columns": (
        lambda: pd.DataFrame([[1, pd.NaT]], columns=["a", "a"]),
        {"columns": ["a", "a"], "rows": [[1, None]]},
    ),
    "labelled column": (lambda: pd.Series({"tea": 3, "milk": 5}), {"tea": 3, "milk": 5}),
    "repeated labels": (lambda: pd.Series([3, 5], ["a", "a"]), [["a", 3], ["a", 5]]),
    "grouped column": (lambda: sales.groupby(["city", "year"]).size(), {'["a",1]': 1, '["b",2]': 1}),
    "plain column": (lambda: frame.n, NUMBERS),
    "array": (lambda: {np.int64(1): np.arange(2000), "x": np.float32(0.5)}, {"1": NUMBERS, "x": 0.5}),
    "array of times": (lambda: np.array(["2026-01-02"], "datetime64[ns]"), ["2026-01-02T00:00:00.000000000"]),
    "array of records": (lambda: np.array([(1, 2)], [("a", int), ("b", int)]), {"a": [1], "b": [2]}),
    "in a dataclass": (lambda: Report(frame), {"table": TABLE}),
    "in an attrs class": (lambda: Slotted(frame), {"table": TABLE}),
    "in a model": (lambda: Model(table=frame), {"table": TABLE, "key": "**********"}),
    "in a namespace": (lambda: types.SimpleNamespace(table=frame), {"table": TABLE}),
    "under a tuple": (lambda: {(1, 2): frame, None: 0}, {"[1,2]": TABLE, "null": 0}),
    "keys that look alike": (lambda: {1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
    "named tuples": (lambda: [Row("Oslo", 2)], OSLO),
    "sqlalchemy rows": (lambda: sqlalchemy_rows(), OSLO),
    "sqlite rows": (sqlite_rows, OSLO),
    "joined rows": (lambda: sqlite_rows("1 AS id, 2 AS id"), [[["id", 1], ["id", 2]]]),
    "joined sqlalchemy rows": (lambda: sqlalchemy_rows("1 AS id, 2 AS id"), [[["id", 1], ["id", 2]]]),
    "counts of flags": (lambda: pd.Series([False, False, True]).value_counts(), {"false": 2, "true": 1}),
    "types of columns": (lambda: frame.dtypes, {"n": "int64"}),
    "groups of a table": (lambda: frame[:1].groupby("n"), [[0, {"columns": ["n"], "rows": [[0]]}]]),
    "groups": (lambda: itertools.groupby("aab"), [["a", ["a", "a"]], ["b", ["b"]]]),
    "one dict reused": (
        lambda: (row.update(n=n) or row for row in [{}] for n in (1, 2)),
        [{"n": 1}, {"n": 2}],
    ),
    "iterator in a model": (
        lambda: Model(table=[iter([1]), np.arange(1)]),
        {"table": [[1], [0]], "key": "*" * 10},
    ),
    "written buffer": (lambda: [print("a", file=(text := io.StringIO())) or text], ["a\n"]),
    "page with a total": (CountedPage, {"total": 9}),
    "generator": (lambda: (n for n in NUMBERS), NUMBERS),
    "nested iterators": (
        lambda: {"a": map(abs, [-1]), "b": zip("x", "y", strict=True)},
        {"a": [1], "b": [["x", "y"]]},
    ),
    "async generator": (counting, [0, 1, 2]),
    "views": (lambda: [{"a": 1}.keys(), {"a": 1}.items(), collections.deque([1])], [["a"], [["a", 1]], [1]]),
    "mapping": (lambda: collections.ChainMap({"a": 1}, {"b": 2}), {"a": 1, "b": 2}),
    "query set": (Page, NUMBERS),
    "text as bytes": (lambda: {"out": "é\n".encode(), "raw": b"\xff"}, {"out": "é\n", "raw": "/w=="}),
    "errors": (
        lambda: [TimeoutError(), KeyError(Plain())],
        ["TimeoutError", f"KeyError: <{__name__}.Plain object>"],
    ),
    "own text": (lambda: [Money(), datetime.date(2026, 1, 2)], ["3 EUR", "2026-01-02"]),
    "own repr": (lambda: subprocess.CompletedProcess("ls", 0), "CompletedProcess(args='ls', returncode=0)"),
}


@pytest.mark.parametrize(("make", "expected"), WHOLE.values(), ids=WHOLE)
async def test_a_result_arrives_whole(make, expected):
    outputs = await given(make)
    assert json.loads(outputs.results[0]) == expected
    assert "0x" not in json.dumps([event.to_dict()["result"] for event in outputs.of(ToolCallEndEvent)])


def looped():
    report = Report(None)
    report.table = [report, frame]
    return report


def failing():
    yield 1
    raise OSError("the disk has gone")


async def endless():
    while True:
        yield 0


REFUSED = {
    "object": (Plain, "ran, but .* type Plain"),
    "inside a dict": (lambda: {"rooms": [Plain()]}, "type Plain"),
    "function": (lambda: failing, "type function"),
    "lock": (lambda: threading.Lock(), "type lock"),
    "element": (lambda: ElementTree.fromstring("<a>b</a>"), "type Element"),
    "match": (lambda: re.match(".*", "x" * 99), "type Match"),
    "response": (lambda: httpx2.Response(200, text="body"), "text or JSON"),
    "lazy table": (lambda: pl.LazyFrame({"n": NUMBERS}), "type LazyFrame"),
    "figure": (lambda: Figure(), "use ImgPath"),
    "long error": (lambda: {}["k" * 30_000], r"k \[\.\.\. 10002 more characters\]$"),
    "table in a repr": (lambda: Wrapper(frame), "type Wrapper"),
    "array in a repr": (lambda: Wrapper(np.arange(2000)), "type Wrapper"),
    "in a model": (lambda: Model(table=Plain()), "type Plain"),
    "forgotten call": (lambda: frame.head, "call the method"),
    "lazy array": (LazyArray, "type LazyArray"),
    "forgotten await": (lambda: [asyncio.sleep(0)], "await is missing"),
    "loop": (looped, "contains itself"),
    "endless": (itertools.count, "limit of 100,000 items"),
    "endless and large": (lambda: itertools.repeat("x" * 2**20), "33,554,432 characters"),
    "endless and async": (endless, "limit of 100,000 items"),
    "failing generator": (failing, "the disk has gone"),
}


@pytest.mark.parametrize(("make", "words"), REFUSED.values(), ids=REFUSED)
async def test_what_cannot_arrive_whole_is_an_error(make, words):
    (result,) = (await given(make)).results
    assert re.match(f"Error: .*{words}", result)
    assert "0x" not in result


async def test_a_generator_runs_in_its_tool_s_thread_and_time():
    released = threading.Event()

    def stalling():
        yield 1
        released.wait(20)

    def threads():
        own = threading.get_ident()
        return (threading.get_ident() == own for _ in range(1))

    assert "timed out" in (await given(stalling, timeout=0.05)).results[0]
    released.set()
    assert (await given(threads)).of(ToolCallEndEvent)[0].result == [True]


async def test_a_generator_may_give_images():
    outputs = await given(lambda: (image(PNG) for _ in range(2)))
    assert outputs.results == ['["[image 1]","[image 2]"]']
    assert [part["type"] for part in outputs.history[3]["content"]] == ["text", "image_url", "image_url"]


async def test_a_tool_that_returns_an_agent_s_turn_gives_its_answer():
    inner = make_agent(ScriptedModel("From inside."))
    outputs = await given(lambda: inner("question"))
    assert outputs.results == ["From inside."]
    assert [event.origin.is_root for event in outputs.of(ReactEndEvent)] == [False, True]


async def test_every_event_is_strict_json():
    async def measure(x: float, event_emitter):
        await event_emitter.emit("seen", {"low": float("-inf"), "rows": (row for row in ())})
        return {"mean": float("nan"), "all": np.array([np.inf])}

    outputs = await collect(make_agent(ScriptedModel(Call("measure", '{"x": 1}'), "ok"), measure)("go"))
    text = json.dumps([event.to_dict() for event in outputs.events], allow_nan=False)
    assert '"result": {"mean": null, "all": [null]}' in text
    assert '"data": {"low": null, "rows": "<generator>"}' in text


def test_no_library_is_imported_to_recognise_its_types():
    program = """
        import sys
        from agentfn import Tool, llm_chat
        from agentfn.testing import Call, ScriptedModel
        give = Tool("give", "", lambda: [iter([1]), ValueError(), object()])
        llm_chat(ScriptedModel(Call("give"), "ok"), [give])(lambda message: None).run_sync("go")
        print({"pandas", "numpy", "polars", "sqlalchemy"} & sys.modules.keys())
    """
    assert run_python(program).stdout == "set()\n"


def test_a_long_result_that_cannot_be_saved_still_gives_its_start(tmp_path):
    program = """
        import resource, sys, tempfile
        from agentfn import Tool, llm_chat
        from agentfn.testing import Call, ScriptedModel
        dump = Tool("dump", "", lambda: "line " * 50_000, too_long_to_file=True)
        agent = llm_chat(ScriptedModel(Call("dump"), "ok"), [dump])(lambda message: None)
        tempfile.tempdir = sys.argv[1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # a write then fails as on a full disk
        print(agent.run_sync("go").messages[2]["content"])
    """
    done = run_python(program, tmp_path)
    assert done.stdout.startswith("line " * 3000)
    assert done.stdout.endswith("250000 characters, could not be saved to a file: File too large.]\n")
    assert ("could not be saved" in done.stderr, list(tmp_path.iterdir())) == (True, [])
