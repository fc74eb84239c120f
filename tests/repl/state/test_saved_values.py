"""What comes back in the next interpreter on a key, and what is left out."""

import re

import pytest

from agentfn import Sandbox
from support.cells import ask, coder, on_two_rigs, stored_pieces, value
from support.world import rows_of


@pytest.fixture
def worker(new_repl, store, sandbox):
    """Gives the same agent with a new REPL, as after a restart."""
    return lambda **options: coder(new_repl(**{"sandbox": sandbox, **options}), store)


def left_out(answer):
    return dict(re.findall(r"(\S+) \(([^)]*)\)", answer.partition("left out: ")[2].partition("]")[0]))


LIBRARIES = """
import typing, numpy as np, pandas as pd, polars as pl, matplotlib.pyplot as plt
from pydantic import BaseModel, field_validator

array = np.arange(200_000).reshape(-1, 2)
column = array[:, 1]
days = pd.date_range("2026-01-01", periods=3, tz="UTC")
frame = pd.DataFrame({"day": days, "shop": list("aba"), "n": [1, 2, 3]})
grouped = frame.groupby("shop")
wide = pl.DataFrame({f"c{n}": range(20_000) for n in range(30)})
polar = pl.concat([wide, wide.filter(pl.col("c0") < 5)], rechunk=False)
lazy = polar.lazy().select(pl.col("c1").sum())
figure, axes = plt.subplots(figsize=(2, 2))
axes.plot([1, 5])

class Item(BaseModel):
    price: int
    parts: list["Item"] = []

    @field_validator("price")
    @classmethod
    def capped(cls, price): return min(price, LIMIT)

T = typing.TypeVar("T")
class Box(BaseModel, typing.Generic[T]):
    content: T
    inner: "Box[T] | None" = None
class Shelf(BaseModel):
    boxes: list[Box[int]]

shelf = Shelf(boxes=[{"content": 1, "inner": {"content": "2"}}])
scaled = wide.lazy().select(pl.col("c0").max().map_elements(lambda n: LIMIT, return_dtype=pl.Int64))
LIMIT = 10
item = Item(price=3, parts=[{"price": 99}])
"""


@on_two_rigs
async def test_the_values_of_libraries_come_back(worker):
    await ask(worker(), LIBRARIES)
    code = """
array[0, 0], LIMIT = 7, 20
(int(array.sum()), int(column[-1]), grouped.n.sum().to_dict(), grouped.obj is frame, str(frame.day.dt.tz),
 polar.shape, lazy.collect().item(), axes.figure is figure, axes.lines[0].get_ydata().tolist(),
 isinstance(item.parts[0], Item), item.parts[0].price, Item(price=99).price)
"""
    answer = await ask(agent := worker(), code)
    expected = (19999900007, 199999, {"a": 4, "b": 2}, True, "UTC", (20005, 30), 199990010, True, [1, 5])
    assert (left_out(answer), answer.rpartition("\n")[2]) == ({}, repr((*expected, True, 10, 20)))
    code = (
        "isinstance(shelf.boxes[0].inner, Box[int]), Box[int](content='3').content, scaled.collect().item()"
    )
    assert await value(agent, code) == "(True, 3, 20)"
    assert (await agent.run("figure")).messages[-2]["content"][1]["type"] == "image_url"


PYTHON = """
import collections, dataclasses, enum, functools, random, typing, xml.dom.minidom
import asyncio, sys
from random import randint
from sys import path

@dataclasses.dataclass(frozen=True)
class Point:
    x: int
    tags: list = dataclasses.field(default_factory=list)

    @functools.cached_property
    def scaled(self): return self.x * rate

class Base:
    def name(self): return "base"
class Child(Base):
    __slots__ = ("age",)
    def name(self): return f"child of {super().name()}"
class Color(enum.Enum):
    RED = 1
class Planet(enum.Enum):
    EARTH = HOME = (5.9, 6.3)
    def __init__(self, mass, radius): self.mass = mass
class Mode(enum.IntFlag):
    READ, WRITE, BOTH = 1, 2, 3
class Size(str, enum.Enum):
    BIG = "big"
    def shout(self): return self.value.upper()
class Rejected(Exception):
    def __init__(self, row, why): super().__init__(why); self.row = row
made = []
class Plugin:
    def __init_subclass__(cls): made.append(cls.__name__)
class Noting(type):
    def __init__(cls, name, *rest): made.append(name)
class One(Plugin, metaclass=Noting): pass
def run_now(): return asyncio.run(asyncio.sleep(0, 'ran'))
rejected = Rejected(1, "why")
Pair = collections.namedtuple("Pair", "a b")

def counter():
    count = 0
    def up():
        nonlocal count
        count += 1
    return up, lambda: count

@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def price(net, *, extra=1): return net * rate + extra
def set_rate(new):
    global rate
    rate = new
def fail():
    return 1 / 0

rate, (up, count), point, child, red, pair = 2, counter(), Point(3), Child(), Color.RED, Pair(1, 2)
up()
rows = [{"n": n} for n in range(3)]
same, row, index = rows, rows[1], {"last": rows[2]}
text = alias = "x" * 10**6
ring = []; ring.append(ring)
groups, fork, everything = collections.defaultdict(lambda: [rate]), runtime.selfref.fork, globals()
"""
CHECKS = [
    "Mode.READ | Mode.WRITE is Mode['BOTH'] and Size('big').shout() == 'BIG' and Size.BIG == 'big'",
    "made == ['One'] * 2 and Noting('Two', (One,), {}) and made[2:] == ['Two'] * 2",
    "Planet['HOME'] is Planet.EARTH and Planet.HOME.mass == 5.9 and path is sys.path",
    "(rejected.row, str(rejected), run_now()) == (1, 'why', 'ran')",
    "dataclasses.make_dataclass('More', [('y', int, 0)], bases=(Point,), frozen=True)(1).tags == []",
    "(set_rate(5), price(2), rate, Point(3).scaled, groups[0]) == (None, 11, 5, 15, [5])",
    "(up(), count()) == (None, 2)",
    "point == Point(3) and dataclasses.asdict(point) == {'x': 3, 'tags': []}",
    "child.name() == 'child of base' and isinstance(child, Base)",
    "red is Color.RED and type(pair) is Pair and pair.b == 2",
    "same is rows and row is rows[1] and index['last'] is rows[2] and text is alias and ring[0] is ring",
    "fib(80) == 23416728348467685 and everything is globals() and fork.gather_all() == {}",
    "xml.dom.minidom.parseString('<a/>').firstChild.tagName == 'a' and randint is random.randint",
]


@on_two_rigs
async def test_functions_classes_and_shared_objects_come_back_again_and_again(worker):
    await ask(worker(), PYTHON)
    await ask(worker(), "1")
    answer = await ask(agent := worker(), f"[{', '.join(CHECKS)}]")
    assert (left_out(answer), answer.rpartition("\n")[2]) == ({}, repr([True] * len(CHECKS)))
    assert "return 1 / 0" in await ask(agent, "fail()")


ODD = """
import ctypes, os, socket, threading, time

class Odd:
    def __init__(self, work): self.work = work
    def __reduce__(self): return self.work()

before = [1]
file, line, numbers = open(os.__file__), socket.socket(), (n for n in range(3))
thread = threading.Thread(target=time.sleep, args=(600,), daemon=True); thread.start()
sleeps, spins = Odd(lambda: time.sleep(600)), Odd(lambda: sum(range(10**15)))
crashes, exits, raises = Odd(lambda: ctypes.string_at(0)), Odd(lambda: os._exit(0)), Odd(lambda: 1 / 0)
unloadable = Odd(lambda: (int, ("x",)))
mixed = [before, numbers]
after = {"before": before}
"""


@on_two_rigs
async def test_a_value_that_cannot_be_saved_costs_only_its_own_name(worker, monkeypatch):
    monkeypatch.setattr("agentfn.repl.state.transfer.PATIENCE_SECONDS", 1.5)
    await ask(first := worker(), ODD)
    assert await ask(first, "next(numbers), thread.is_alive(), file.tell()") == "value:\n(0, True, 0)"
    answer = await ask(worker(), "after['before'] is before, Odd.__name__")
    assert answer.endswith("value:\n(True, 'Odd')")
    assert left_out(answer) == {
        "file": "this TextIOWrapper cannot be pickled",
        "line": "this socket cannot be pickled",
        "numbers": "this generator cannot be pickled",
        "thread": "this Thread cannot be pickled",
        "mixed": "this list cannot be pickled",
        "raises": "this Odd cannot be pickled",
        **dict.fromkeys(["sleeps", "spins"], "pickling it hung"),
        **dict.fromkeys(["crashes", "exits"], "pickling it crashed"),
        "unloadable": "loading it raised ValueError",
    }


async def test_a_value_that_has_crashed_is_tried_again_once_it_is_replaced_or_named(worker):
    agent = worker()
    await ask(agent, "import os\nclass Odd:\n    def __reduce__(self): os._exit(1)\nx = Odd()")
    await ask(agent, "x = [1]; y = [Odd()]")
    await ask(agent, "y[0] = 2")
    assert await value(worker(), "x, y") == "([1], [2])"


async def test_what_is_past_state_mb_is_left_out(worker, store):
    code = "a, endless = bytes(range(256)) * 2500, None; b = a[1:]; c = 1"
    endless = "class Endless:\n    def __reduce__(self): return list, (), None, iter(lambda: 'x' * 999, None)"
    await ask(worker(state_mb=1), f"{code}\n{endless}\nendless = Endless()")
    answer = await ask(worker(state_mb=1), "len(a), c")
    assert (left_out(answer), answer[-11:]) == ({"b": "too large", "endless": "too large"}, "(640000, 1)")
    assert sum(stored_pieces(store).values()) < 2**20


async def test_a_vast_mapped_file_is_left_out_without_being_read(worker, tmp_path):
    code = "import numpy; numpy.memmap('vast', mode='w+', shape=2**33); vast = numpy.memmap('vast', mode='r')"
    await ask(worker(working_directory=tmp_path, sandbox=False), code)
    assert left_out(await ask(worker(sandbox=False), "1")) == {"vast": "too large"}


async def test_an_array_that_writes_to_a_file_does_not_come_back_as_a_copy(worker, tmp_path):
    code = """import numpy
mapped = numpy.memmap('data', mode='w+', shape=3)
plain, copied, read = numpy.asarray(mapped)[1:], mapped.copy(), numpy.memmap('data', mode='r')"""
    await ask(worker(working_directory=tmp_path, sandbox=False), code)
    answer = await ask(worker(sandbox=False), "len(copied), len(read)")
    assert ([*left_out(answer)], answer[-6:]) == (["mapped", "plain"], "(3, 3)")


@on_two_rigs
async def test_an_unchanged_large_value_is_not_written_again_and_only_the_latest_is_kept(worker, store):
    code = """
import numpy as np, pandas as pd
frame = pd.DataFrame({"x": np.random.rand(200_000), "name": [f"name {n % 50_000}" for n in range(200_000)]})
rows = [{"n": n} for n in range(100_000)]
"""
    agent = worker()
    await ask(agent, code)
    for cell in [
        "a = [{}, 'x']; row = rows[5]",
        "import json; a = np.ones(3); row = rows[99]",
        "frame.x.sum(); a0, a1 = frame.head(), frame['name'].array",
        "'after a restart'",
    ]:
        before = stored_pieces(store)
        await ask(agent := worker() if "restart" in cell else agent, cell)
        after = stored_pieces(store)
        assert sum(after[name] for name in after.keys() - before.keys()) < 100_000 < sum(after.values()) / 20
    await ask(agent, "del frame, rows, a1")
    assert sum(stored_pieces(store).values()) < 100_000


async def test_the_directory_and_the_import_path_come_back(worker, tmp_path):
    (tmp_path / "work/lib").mkdir(parents=True)
    (tmp_path / "work/lib/shop.py").write_text("class Cart: size = 3")
    code = "import os, sys; sys.path.append(os.path.abspath('lib')); import shop; os.chdir('lib')"
    await ask(worker(working_directory=tmp_path / "work"), f"{code}; cart = shop.Cart()")
    assert (
        await value(worker(working_directory=tmp_path / "work"), "cart.size, os.getcwd()[-3:]")
        == "(3, 'lib')"
    )


async def test_code_from_another_python_is_left_out_and_the_data_stays(worker):
    code = "import sys; sys.modules['repl_worker.state.reducing'].MAGIC_NUMBER = b'old!'"
    await ask(agent := worker(), "data = [1]\ndef f(): pass")
    await ask(agent, code)
    answer = await ask(worker(), "data")
    assert (left_out(answer), answer[-3:]) == ({"f": "another version of Python has compiled it"}, "[1]")


async def test_frames_that_shared_their_arrays_stay_independent(worker):
    code = """import pandas as pd
raw = pd.DataFrame({"city": ["Oslo", "Rome"], "n": pd.array([1, 2]), "x": [0.5, 1.5]})
raw["kind"], raw["twin"] = raw.city.astype("category"), raw["city"]
made = [raw.dropna(), raw.rename(columns={}), raw.reset_index(), raw[["city", "n", "x", "kind"]]]
city, x, indexed, before = raw["city"], raw["x"], raw.set_index("city"), raw.to_dict()
made.append(raw.iloc[:1])"""
    await ask(worker(), code)
    code = """for frame in made: frame.loc[0, ["city", "n", "x", "kind"]] = "Bern", 9, 9.0, "Rome"
city[1], x[1] = "Riga", 0.0
is_untouched = raw.to_dict() == before
raw.loc[0, "city"] = "Graz"
is_untouched, raw.twin[0], indexed.index[0], made[0].city.tolist()"""
    assert await value(worker(), code) == "(True, 'Oslo', 'Oslo', ['Bern', 'Rome'])"


VIEWS = """
import collections, types, numpy as np
early = None
grid = np.arange(120_000).reshape(300, 400)
early, turned, back = grid[0], grid.T, grid[::-1, ::7]
halves = {"parts": np.split(grid, 2)}
window = np.lib.stride_tricks.sliding_window_view(grid[0], 3)
fortran = np.asfortranarray(np.zeros((3, 2))); corner = fortran[1:, 1]
left, right = (lambda gone: (gone[:6], gone[4:]))(np.zeros(10))
days, things = np.arange(4).astype("M8[D]"), np.array([1, "a", None], dtype=object)
table = np.zeros(3, dtype=[("n", ">i4"), ("x", "f8")])
later, rest, field = days[2:], things[1:], table["n"]
prices, ordered = {"tea": 3}, collections.OrderedDict(a=1)
names, pairs, fixed = prices.keys(), ordered.items(), types.MappingProxyType(prices)
raw = memoryview(bytearray(4))
"""
SEEN = [
    "grid[0, 0] == turned[0, 0] == back[-1, 0] == halves['parts'][0][0, 0] == window[0, 0] == -1",
    "grid[150, 1] == -2 and not window.flags.writeable and back[0, 1] == 119_607",
    "fortran.tolist() == [[0, 0], [0, 7], [0, 7]] and right.tolist() == [1, 1, 0, 0, 0, 0]",
    "str(later[0]) == '2027-01-01' and things.tolist() == [1, 'b', None] and table['n'].tolist() == [5] * 3",
    "[*names] == [*fixed] == ['tea', 'jam'] and [*pairs] == [('a', 2)]",
]


async def test_a_view_still_shows_its_source(worker):
    await ask(worker(), VIEWS)
    assert left_out(await ask(worker(), "1")) == {"raw": "this memoryview cannot be pickled"}
    code = """early[0], halves['parts'][1][0, 1], corner[:], left[:] = -1, -2, 7, 1
days[2], rest[0], field[:], prices['jam'], ordered['a'] = '2027-01-01', 'b', 5, 4, 2"""
    assert await value(worker(), f"{code}\n[bool(each) for each in ({', '.join(SEEN)})]") == repr([True] * 5)


async def test_a_subclass_of_an_array_keeps_its_source_and_its_attributes(worker):
    code = """import numpy as np
class Lengths(np.ndarray):
    base = nbytes = property(lambda self: 1 / 0)
plain = np.arange(4.0); lengths = plain.view(Lengths); lengths.unit = "km"
owner = Lengths(3); owner[:] = 0; tail = owner[1:]
masked = np.ma.array(plain, mask=[0, 1, 0, 0], fill_value=-1); part, bare = masked[1:], np.ma.array([])
records = np.rec.fromrecords([(1, 2.0)], names="n,x"); field = records.n"""
    await ask(worker(), code)
    await ask(worker(), "1")
    code = """lengths[0], part[1], tail[0], field[0] = 9, np.ma.masked, 5, 7
(masked.filled().tolist(), lengths.unit, type(tail) is Lengths, owner.tolist(), records.n.tolist(),
 bare.mask is np.ma.nomask)"""
    assert await value(worker(), code) == "([9.0, -1.0, -1.0, 3.0], 'km', True, [0.0, 5.0, 0.0], [7], True)"


async def test_a_sample_of_an_array_that_is_too_large_is_kept(worker, store):
    await ask(worker(state_mb=1), "import numpy as np; vast = np.arange(10**6); sample = vast[5:8]")
    answer = await ask(worker(), "sample.tolist()")
    assert (left_out(answer), answer[-9:]) == ({"vast": "too large"}, "[5, 6, 7]")


async def test_the_environment_is_not_stored_with_a_name_for_it(worker, store):
    await ask(worker(env={"TOKEN": "canary one"}), "from os import environ")
    assert "canary" not in str(rows_of(store))
    assert await value(worker(env={"TOKEN": "two"}), "environ['TOKEN']") == "'two'"


async def test_a_value_that_cannot_be_loaded_takes_no_older_one_with_it(worker):
    await ask(agent := worker(), "table = [1]")
    await ask(agent, "class Odd:\n    def __reduce__(self): return int, (table,)\na = Odd(); b = [a]")
    answer = await ask(worker(), "table")
    assert left_out(answer) == {"a": "loading it raised TypeError", "b": "it holds something of a"}


@pytest.mark.live
async def test_the_files_of_a_sandbox_come_back_but_not_the_hosts(new_repl, store, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (granted / "hosts.txt").write_text("old")
    code = """
import os; from pathlib import Path
Path('a/b').mkdir(parents=True); Path('a/b/data.bin').write_bytes(bytes(range(256)) * 9000)
Path('/tmp/run.sh').write_text('echo hi'); os.chmod('/tmp/run.sh', 0o755); os.utime('/tmp/run.sh', (5, 5))
os.symlink('a/b', 'link'); os.mkfifo('pipe'); Path('empty').touch()
Path('helper.py').write_text('class Box: size = 2'); import helper; box = helper.Box()
"""
    await ask(coder(new_repl(sandbox=Sandbox(write=[granted])), store), code)
    (granted / "hosts.txt").write_text("new")
    code = f"""(Path('link/data.bin').read_bytes() == bytes(range(256)) * 9000,
    os.popen('/tmp/run.sh').read(), os.path.getmtime('/tmp/run.sh'), Path('empty').read_text(), box.size,
    open('{granted}/hosts.txt').read())"""
    answer = await ask(coder(new_repl(sandbox=Sandbox(write=[granted])), store), code)
    assert answer.endswith(repr((True, "hi\n", 5.0, "", 2, "new")))
    assert [*left_out(answer)] == ["/tmp/cell-work/pipe"]


@pytest.mark.live
async def test_saving_does_not_count_against_a_sandboxes_limits(new_repl, store):
    sandbox = Sandbox(memory_mb=200, processes=1)
    agent = coder(new_repl(sandbox=sandbox), store)
    await ask(agent, "numbers = [n + 0.5 for n in range(3_500_000)]")
    assert await ask(agent, "len(numbers)") == "value:\n3500000"
    assert await value(coder(new_repl(sandbox=sandbox), store), "len(numbers)") == "3500000"
