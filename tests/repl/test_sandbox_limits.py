"""A sandbox's limits fail the cell that reaches them, with advice, and leave the others alone."""

import os

import pytest

from agentfn import Sandbox
from support.cell_processes import NAMING, alive
from support.helpers import eventually

pytestmark = pytest.mark.live


@pytest.fixture
async def repl(new_repl, tmp_path):
    sandbox = Sandbox(memory_mb=256, disk_mb=8, processes=12)
    repl, neighbour = (new_repl(working_directory=tmp_path, sandbox=sandbox) for _ in range(2))
    for each in (repl, neighbour):
        await each.execute(f"{NAMING}import mmap, subprocess, sys, threading, time; x = 1")
    yield repl
    assert (await repl.execute("2"))["return_value"] == "2"
    work = "open('/tmp/a', 'wb').write(bytes(7 << 20)), subprocess.call('true'), len(b'x' * 2**27), x"
    assert (await neighbour.execute(work))["return_value"] == f"({7 << 20}, 0, {2**27}, 1)"


async def failure(repl, code):
    return (await repl.execute(code))["error"]


@pytest.mark.parametrize(
    "code",
    [
        "big = b'x' * 2**28",
        "import numpy; big = numpy.ones(2**28)",
        "big = []\nwhile True: big.append(bytes(999))",
        "big = None\nwhile True: big = [big, {}]",
    ],
)
async def test_one_process_past_the_memory_limit_keeps_its_variables(repl, code):
    assert "allows 256 MB of memory. Delete large variables" in await failure(repl, code)
    assert (await repl.execute("big = None; len(b'x' * 2**24), x"))["return_value"] == f"({2**24}, 1)"
    assert "MemoryError" in await failure(repl, "b'x' * 2**28")


@pytest.mark.parametrize(
    "code",
    [
        "for _ in range(4): subprocess.Popen([sys.executable, '-c', HOLD])\ntime.sleep(99)",
        "shared = mmap.mmap(-1, 2**29)\nfor _ in range(2**9): shared.write(b'x' * 2**20)",
        "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # not dumpable, which closes much of /proc\n"
        "shared = mmap.mmap(-1, 2**29)\nfor _ in range(2**9): shared.write(b'x' * 2**20)",
        "for n in range(10**6): os.mkdir(f'/tmp/{n}')",
    ],
)
async def test_memory_is_limited_in_all(repl, code):
    await repl.execute("HOLD = 'import time; big = b\"x\" * 2**27; time.sleep(99)'")
    assert "256 MB of memory for all its processes together" in await failure(repl, code)


async def test_a_library_that_exits_for_want_of_memory_is_explained(new_repl):
    code = "import numpy; numpy.ones((500, 500)) @ numpy.ones((500, 500))"
    assert "allows 64 MB of memory" in await failure(new_repl(sandbox=Sandbox(memory_mb=64)), code)


async def test_memory_that_forks_share_counts_once(repl):
    code = """
import multiprocessing
big = b'x' * 2**27
def size(_): time.sleep(0.3); return len(big)
with multiprocessing.get_context('fork').Pool(4) as pool: sizes = set(pool.map(size, range(4)))
sizes"""
    result = await repl.execute(code)
    assert (result["error"], result["return_value"]) == (None, str({2**27}))


@pytest.mark.parametrize("paths", ["'/tmp/a', '/tmp/b'", "'a', 'a'"])
async def test_the_disk_limit(repl, tmp_path, paths):
    code = f"for path in {paths}:\n with open(path, 'ab') as file: file.write(bytes(5 << 20))"
    assert "allows 8 MB in /tmp and in any one file" in await failure(repl, code)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 8 << 20
    assert (await repl.execute("os.remove(path); open(path, 'w').write('y'), x"))["return_value"] == "(1, 1)"


@pytest.mark.parametrize(
    "start",
    ["subprocess.Popen(['sleep', '99'])", "threading.Thread(target=time.sleep, args=(99,)).start()"],
)
async def test_the_limit_on_processes_is_exact(repl, start):
    assert await failure(repl, f"for _ in range(12): {start}") is None
    assert "allows 12 processes and threads" in await failure(repl, start)
    # The kernel does not hold root to the limit, so there the host ends the interpreter.
    assert (await repl.execute("x"))["success"] == bool(os.geteuid())


async def test_orphans_that_have_ended_do_not_count(repl):
    assert await failure(repl, "for _ in range(30): os.system('true &'); time.sleep(0.02)") is None


async def test_processes_that_keep_forking_are_all_ended(repl):
    name = (await repl.execute("name_of(os.getpid())"))["return_value"]
    code = """
first = os.getpid()
for _ in range(8): os.fork()  # at most 256 of them, in case the limit fails
if os.getpid() == first:  # so far, it may have been only its copies that met the limit
    for _ in range(13): os.fork() or time.sleep(99)
time.sleep(99)"""
    assert "allows 12 processes" in await failure(repl, code)
    await repl.reset()
    await eventually(lambda: not alive(name))
