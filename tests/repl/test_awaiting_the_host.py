"""A cell may await its calls to the host, as models often do, and need not."""

import asyncio

import pytest


@pytest.fixture
def calls():
    return []


@pytest.fixture
def repl(new_repl, sandbox, calls):
    together = asyncio.Barrier(3)

    def book(room: int):
        calls.append(room)
        if room < 0:
            raise ValueError("no such room")
        return [None, True, {"room": 2}, "three", 4.5][room]

    async def meet(n: int):
        await together.wait()
        return n

    def create_task(title: str):
        return title

    repl = new_repl(tools=[book, meet, create_task], sandbox=sandbox, execution_timeout_seconds=10)
    (pack := repl.pack("shop")).primitive("stock.count")(lambda ctx, n: book(n))
    repl.install_pack(pack)
    return repl


BOOKINGS = {
    "await tools.book(room=4)": (4.5, [4]),
    "await tools.book(0) is None and await tools.book(1) is True": (True, [0, 1]),
    "await runtime.shop.stock.count(2)": ({"room": 2}, [2]),
    "book = tools.book; later = book(3); await book(1), await later": ((True, "three"), [1, 3]),
    "await tools.book(tools.book(2)['room'] + 1)": ("three", [2, 3]),
    "await asyncio.gather(tools.book(0), runtime.shop.stock.count(1), asyncio.sleep(0, 2))": (
        [None, True, 2],
        [0, 1],
    ),
    "made = [tools.book(n) for n in range(3)]; await asyncio.gather(*made)": (
        [None, True, {"room": 2}],
        [0, 1, 2],
    ),
    "from asyncio import gather; [*map(str, await gather(tools.book(-1), return_exceptions=True))]": (
        ["no such room"],
        [-1],
    ),
    "await asyncio.get_running_loop().create_task(tools.book(4))": (4.5, [4]),
    "(tools.book(0) or asyncio.new_event_loop()).run_until_complete(tools.book(1))": (True, [0, 1]),
    "class A: b = 1; c = [x for x in [[asyncio][0].run(tools.book(b))]]\nA.c": ([True], [1]),
    "await asyncio.wait_for(tools.book(1), 9)": (True, [1]),
    "[await each for each in asyncio.as_completed([tools.book(3)])]": (["three"], [3]),
    "async def main(): return await tools.book(2)\nasyncio.run(main()), asyncio.run(tools.book(1))": (
        ({"room": 2}, True),
        [1, 2],
    ),
    "import subprocess; await asyncio.sleep(0); subprocess.run(['true']).returncode": (0, []),
    "await asyncio.sleep(0); type(tools.book(2)), tools.create_task('a')": ("(<class 'dict'>, 'a')", [2]),
}


async def test_each_way_to_await_gives_plain_data_and_calls_once(repl, calls):
    await repl.execute("import asyncio")
    for code, (value, rooms) in BOOKINGS.items():
        calls.clear()
        result = await repl.execute(code)
        assert (result["error"], result["stderr"], sorted(calls)) == (None, "", rooms), code
        assert result["return_value"] in (repr(value), value), code


async def test_gathered_calls_run_at_once(repl):
    for code in (
        "await asyncio.gather(tools.meet(0), tools.meet(1), tools.meet(2))",
        "await asyncio.gather(*(tools.meet(n) for n in range(3)))",
        "async def one(n): return await tools.meet(n)\nawait asyncio.gather(*map(one, range(3)))",
        "async with asyncio.TaskGroup() as g: tasks = [g.create_task(tools.meet(n)) for n in range(3)]\n"
        "[task.result() for task in tasks]",
    ):
        assert (await repl.execute(f"import asyncio\n{code}"))["return_value"] == "[0, 1, 2]", code


async def test_an_awaited_call_fails_and_is_interrupted_like_any_other(repl):
    failed = await repl.execute("x = 1\nawait tools.book(-1)")
    assert (failed["error"], failed["error_details"]["line"]) == ("ValueError: no such room", 2)
    assert "can't be" in (await repl.execute("await object()"))["error"]
    assert "variables are kept" in (await repl.execute("await tools.meet(1)", 0.2))["error"]
    assert (await repl.execute("await tools.book(x)"))["return_value"] == "True"
