"""PyRepl by itself: cells, output, time-outs, input and the child's life."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from agentfn import ConfigError, CustomEvent, PyRepl, ToolEventEmitter
from agentfn.repl import interpreter, protocol
from agentfn.testing import Call, ScriptedModel
from support.cell_processes import NAMING, alive, host_pid
from support.clock import skip_ahead
from support.helpers import collect, eventually, make_agent, other_tasks, run_python

STUCK_IN_C = "sum(range(10**14))"


@pytest.fixture
def repl(new_repl, tmp_path, sandbox):
    return new_repl(working_directory=tmp_path, sandbox=sandbox)


class Recorder(ToolEventEmitter):
    def __init__(self):
        self.events = []

    async def emit(self, event_name, data=None):
        self.events.append((event_name, data))

    def text(self, name="kernel_stdout"):
        return "".join(data["text"] for event_name, data in self.events if event_name == name)


async def value(repl, code):
    result = await repl.execute(code)
    assert result["success"], result
    return result["return_value"]


async def under_way(repl, code):
    """Start a cell, and wait for its first event."""
    recorder = Recorder()
    task = asyncio.create_task(repl.execute(code, event_emitter=recorder))
    await eventually(lambda: recorder.events)
    return task, recorder


@pytest.mark.contract
async def test_a_result_and_lasting_variables(repl):
    result = await repl.execute("import sys\nx = '中'\nprint(x)\nprint('e', file=sys.stderr)\nx * 2")
    assert result.pop("execution_time_ms") > 0
    assert result == {
        "success": True,
        "stdout": "中\n",
        "stderr": "e\n",
        "return_value": "'中中'",
        "error": None,
        "error_details": None,
        "images": [],
    }
    assert [await value(repl, code) for code in ("x", "", "y = 1", "None")] == ["'中'", None, None, None]
    await repl.reset()
    assert await value(repl, "[name for name in dir() if name[0] != '_']") == "['runtime']"


@pytest.mark.contract
async def test_cells_behave_like_a_script(repl, tmp_path):
    (tmp_path / "mine.py").write_text("answer = 42")
    code = """
import dataclasses, mine, pickle, sys
@dataclasses.dataclass
class Point:
    x: int
pickle.loads(pickle.dumps(Point(mine.answer))), __name__, sys.stdin.read(), 'agentfn' in sys.modules
"""
    assert await value(repl, code) == "(Point(x=42), '__main__', '', False)"
    assert await value(repl, "import os\nif os.fork(): os.wait()\n'once'") == "'once'"
    assert await value(repl, "len('" + "x" * 3_000_000 + "')") == "3000000"


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("pass", 0, ""),
        ("sys.exit()", 0, ""),
        ("sys.exit(3)", 3, ""),
        ("sys.exit('no luck')", 1, "no luck"),
        ("1 / 0", 1, "ZeroDivisionError: division by zero"),
    ],
)
async def test_a_process_that_a_cell_forks_ends_as_in_a_script(repl, ending, status, said):
    code = f"import os, sys\nif not (pid := os.fork()): {ending}\n"
    result = await repl.execute(f"{code}pid and os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])")
    assert result["return_value"] == str(status)
    assert result["stderr"].rstrip().rpartition("\n")[2] == said


@pytest.mark.contract
async def test_the_working_directory_hides_packages_but_not_the_standard_library(repl, tmp_path):
    for name in ("logging", "socket", "inspect", "_socket", "unicodedata", "msgspec"):
        (tmp_path / f"{name}.py").write_text("mine = True")
    assert (
        await value(repl, "import logging, msgspec\nasync def f(): return msgspec.mine\nawait f()") == "True"
    )
    assert "ZeroDivisionError" in (await repl.execute("len('中') / 0"))["error_details"]["traceback"]


async def test_await_shares_one_loop_and_asyncio_run_works(repl):
    await value(
        repl, "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0.01, 7))\nawait asyncio.sleep(0)"
    )
    assert await value(repl, "asyncio.run(asyncio.sleep(0, 1))") == "1"
    assert await value(repl, "await task") == "7"


@pytest.mark.parametrize("start", ["import json", "import json, asyncio; await asyncio.sleep(0)"])
async def test_a_traceback_shows_only_the_cells(repl, start):
    await value(repl, "def parse():\n    return json.loads('{')")
    result = await repl.execute(f"{start}\ntry: parse()\nexcept ValueError as e: raise KeyError('k') from e")
    details = result["error_details"]
    assert (result["error"], details["error_type"], details["line"]) == ("KeyError: 'k'", "KeyError", 3)
    files = [line.split('"')[1] for line in details["traceback"].split("\n") if line.startswith("  File")]
    assert files == ["<cell 2>", "<cell 1>", "<cell 2>"]
    assert "return json.loads('{')" in details["traceback"]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("x = 2\n(yield)", "SyntaxError"),
        ("exit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("def f(): f()\nf()", "RecursionError"),
        ("class A:\n def __repr__(self): 1 / 0\nA()", "ZeroDivisionError"),
        ("class E(Exception):\n def __str__(self): 1 / 0\nraise E", "E"),
        ("raise ValueError('\\ud800')", "ValueError"),
        ("import sys; sys.stdout.close(); print()", "ValueError"),
        *(
            (f"raise SyntaxError('x', ('<cell 2>', {place}))", "SyntaxError: x")
            for place in ("'a', 1, 't'", "True, 1, 't'", "10**30, 1, 't'", "1, 'a', 't'", "1, 1, 5")
        ),
        ("class E(Exception):\n __notes__ = property(exit)\nraise E('x')", "E: x"),
        ("input()", "EOFError"),
    ],
)
async def test_a_failed_cell_leaves_the_interpreter_whole(repl, code, error):
    await value(repl, "x = 1")
    assert (await repl.execute(code))["error"].startswith(error)
    assert (await repl.execute("\ufeffimport sys\r\nprint(sys.stdin.read() or x)"))["stdout"] == "1\n"


@pytest.mark.contract
async def test_a_subprocess_streams_live(repl, tmp_path):
    script = "echo early; until [ -e go ]; do sleep 0.01; done; printf 'late\\\\377' >&2"
    task, recorder = await under_way(repl, f'import os; os.system("{script}")')
    assert (recorder.text(), task.done()) == ("early\n", False)
    (tmp_path / "go").touch()
    assert (await task)["stderr"] == recorder.text("kernel_stderr") == "late\ufffd"


async def test_endless_output_is_capped(repl):
    recorder = Recorder()
    code = "print('first')\nfor _ in range(500): print('x' * 100_000)\nprint('last')"
    stdout = (await repl.execute(code, event_emitter=recorder))["stdout"]
    assert (stdout[:6], stdout[-5:]) == ("first\n", "last\n")
    assert f"[... {500 * 100_001 + 11 - 2**20:,} bytes left out ...]" in stdout
    assert max(len(stdout), len(recorder.text())) < 2**20 + 100
    assert len(await value(repl, "'x' * 10**7")) < 2**20


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "while True: print('x' * 1000)",
        "time.sleep(99)",
        "await asyncio.sleep(99)",
        "await asyncio.sleep(0)\nwhile True: pass",
        "subprocess.run(['sleep', '99'])",
        "re.match('(a+)+$', 'a' * 99 + '!')",
    ],
)
@pytest.mark.contract
async def test_a_time_out_keeps_the_variables(repl, code):
    await value(repl, "import asyncio, re, subprocess, time; x = 1")
    result = await repl.execute(code, timeout_seconds=0.2)
    assert result["error"].startswith("TimeoutError: The cell timed out after 0.2 s. It was interrupted")
    assert (await repl.execute("await asyncio.sleep(0); x"))["return_value"] == "1"


@pytest.mark.contract
async def test_a_cell_that_ignores_the_interrupt_is_killed_with_its_group(repl, monkeypatch):
    monkeypatch.setattr(interpreter, "INTERRUPT_GRACE", 0.1)
    await value(repl, f"{NAMING}import signal, subprocess")
    pid = await value(
        repl, "signal.signal(2, signal.SIG_IGN); name_of(subprocess.Popen(['sleep', '99']).pid)"
    )
    assert alive(pid)
    result = await repl.execute(STUCK_IN_C, timeout_seconds=0.3)
    assert result["error"].endswith("was killed. All its variables are gone.")
    await eventually(lambda: not alive(pid))
    assert "are gone" in (await repl.execute("1"))["stderr"]
    assert (await repl.execute("1"))["stderr"] == ""


@pytest.mark.parametrize(
    ("code", "how"),
    [
        ("os._exit(3)", "exited with code 3"),
        ("os.fork() or time.sleep(999); os.kill(os.getpid(), 9)", "died of signal 9"),
        ("os.killpg(0, 15); time.sleep(999)", "ended unexpectedly"),
        ("os.write(runtime._host._descriptor, pickle.dumps(1) + b'\\n'); time.sleep(999)", "not a message"),
    ],
)
@pytest.mark.contract
async def test_a_crash_is_noticed(repl, sandbox, code, how):
    result = await repl.execute(f"import os, pickle, time; print('last words'); {code}")
    # A sandbox's keeper is immune to signals from inside, so it may live to name this one.
    assert how in result["error"] or (sandbox and "killpg" in code and "signal 15" in result["error"])
    assert result["error"].endswith("All its variables are gone.")
    assert result["stdout"] == "last words\n"
    assert await value(repl, "'os' in dir()") == "False"


CHANNEL = "import os, time; send = lambda data: os.write(runtime._host._descriptor, data)\n"
CALL = """b'{"type":"PrimitiveCall","id":%d,"name":"list_backends","arguments":"[[],{}]"}\\n'"""


@pytest.mark.parametrize(
    ("code", "how"),
    [
        ("send(bytes(range(256)))", "not a message"),
        ("send(b'{\"type\":\"Finished\",\"more\":' + b'[' * 10**6 + b'\\n')", "not a message"),
        ('send(b\'{"type":"Finished","images":[\' + b\'"",\' * 99 + b\'""]}\\n\')', "not a message"),
        ("while True: send(b'x' * 2**20)", "a message of over 256 MiB"),
        ('while True: send(b\'{"type":"Started"}\\n\')', "flooded"),
        (f"while True: send({CALL} % 1 * 100)", "flooded"),
        (f"for n in range(10**6): send(b''.join({CALL} % (n * 5000 + m) for m in range(5000)))", "flooded"),
    ],
)
async def test_garbage_or_a_flood_on_the_channel_ends_that_interpreter_alone(new_repl, sandbox, code, how):
    repl, other = new_repl(sandbox=sandbox), new_repl(sandbox=sandbox)
    await value(other, "x = 1")
    error = (await repl.execute(f"{CHANNEL}{code}\ntime.sleep(999)"))["error"]
    assert how in error
    assert error.endswith("All its variables are gone.")
    assert (await value(repl, "2"), await value(other, "x"), other_tasks()) == ("2", "1", set())


async def test_a_worker_that_asks_and_never_reads_is_ended(repl, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_HELD_BYTES", 2**22)
    pack = repl.pack("bulk")
    pack.primitive("get")(lambda ctx: "x" * 2**20)
    repl.install_pack(pack)
    asking = f"b''.join({CALL.replace('list_backends', 'bulk.get')} % n for n in range(99))"
    error = (await repl.execute(f"{CHANNEL}send({asking}); {STUCK_IN_C}"))["error"]
    assert "flooded" in error


async def test_a_death_between_cells_is_told_to_the_next(repl):
    pid = host_pid(await value(repl, f"{NAMING}name_of(os.getpid())"))
    leader = os.getpgid(pid)
    os.kill(pid, signal.SIGKILL)
    await eventually(lambda: subprocess.run(["ps", "-p", str(leader)], capture_output=True).returncode)
    result = await repl.execute("1")
    assert result["success"]
    assert "are gone" in result["stderr"]


async def test_cells_queue_and_a_cancellation_stops_only_its_own(repl, tmp_path):
    first, _ = await under_way(repl, "import os\nlog = [1]\nprint()\nwhile not os.path.exists('go'): pass")
    second, third = (asyncio.create_task(repl.execute(f"log.append({n})", 10)) for n in (2, 3))
    await asyncio.sleep(0)
    await skip_ahead(11)  # time in the queue does not count
    second.cancel()
    await asyncio.wait([second])
    (tmp_path / "go").touch()
    assert [(await task)["success"] for task in (first, third)] == [True, True]
    assert await value(repl, "log") == "[1, 3]"


async def test_a_cancellation_at_any_moment_never_hits_the_next_cell(repl):
    await value(repl, "x = 1")
    for step in range(60):
        task = asyncio.create_task(repl.execute("1" if step % 2 else "while True: pass"))
        await asyncio.sleep(0)
        time.sleep(step / 60_000)
        task.cancel()
        await asyncio.wait([task])
        assert await value(repl, "sum(range(9999)) and x") == "1"
    assert other_tasks() == set()


@pytest.mark.contract
async def test_input_is_answered_and_stops_the_clock(repl):
    repl.execution_timeout_seconds = 60
    task, recorder = await under_way(repl, "print(input('Name? '))\nwhile True: pass")
    [(name, request)] = recorder.events
    assert (name, request["prompt"]) == ("kernel_input_request", "Name? ")
    await skip_ahead(61)
    assert await asyncio.to_thread(PyRepl.submit_input, request["request_id"], "Ann")
    assert not PyRepl.submit_input(request["request_id"], "again")
    await eventually(lambda: recorder.text() == "Ann\n")
    await skip_ahead(61)
    result = await task
    assert (result["stdout"], result["error_details"]["line"]) == ("Ann\n", 2)


async def test_input_has_a_time_out_of_its_own(repl):
    repl.input_idle_timeout_seconds = 0.05
    task, recorder = await under_way(repl, "x = 1; input()")
    assert "nobody answered within 0.05 s" in (await task)["error"]
    assert not PyRepl.submit_input(recorder.events[0][1]["request_id"], "late")
    assert await value(repl, "x") == "1"


@pytest.mark.contract
async def test_secrets_stay_out_of_the_environment(monkeypatch, sandbox):
    secret = dict.fromkeys(
        ["OPENAI_API_KEY", "gh_token", "PGPASSWORD", "AWS_SECRET_X", "AGENTFN_MEMORY"], "1"
    )
    secret |= {"DATABASE_URL": "postgresql://ann:pw@db/x", "OTHER": "sk-abcdefghijklmnop"}
    plain = dict.fromkeys(["GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "MY_PATH", "PASSED_KEY"], "1")
    for name, text in (secret | plain).items():
        monkeypatch.setenv(name, text)
    repl = PyRepl(env={"PASSED_KEY": "2"}, sandbox=sandbox)
    seen = eval(await value(repl, "import os; dict(os.environ)"))
    repl.close()
    expected = ({} if sandbox else plain) | {"PASSED_KEY": "2"}
    assert {name: seen[name] for name in secret | plain if name in seen} == expected


async def test_bad_settings_are_named(repl, tmp_path):
    for name, bad in [("execution_timeout_seconds", 0), ("working_directory", "/no/such"), ("env", {"A": 1})]:
        with pytest.raises(ConfigError, match=name):
            PyRepl(**{name: bad})
    with pytest.raises(ConfigError, match="timeout_seconds"):
        await repl.execute("1", timeout_seconds=-1)
    tmp_path.rmdir()
    assert "could not start" in (await repl.execute("1"))["error"]


@pytest.mark.contract
async def test_close_ends_cells_and_processes(repl):
    pid = await value(repl, f"{NAMING}name_of(os.getpid())")
    assert alive(pid)
    running, _ = await under_way(repl, f"print(); {STUCK_IN_C}")
    waiting = asyncio.create_task(repl.execute("1"))
    await asyncio.sleep(0)
    repl.close()
    assert all("closed" in result["error"] for result in await asyncio.gather(running, waiting))
    await eventually(lambda: not alive(pid))
    assert await value(repl, "1") == "1"


@pytest.mark.contract
async def test_a_dropped_repl_ends_its_child(sandbox):
    pid = await value(repl := PyRepl(sandbox=sandbox), f"{NAMING}name_of(os.getpid())")
    assert alive(pid)
    del repl
    await eventually(lambda: not alive(pid))


def test_one_repl_serves_many_loops_and_threads_and_exits_quietly(sandbox):
    done = run_python(f"""
        import asyncio, concurrent.futures, os, socket, sys, warnings
        from agentfn import PyRepl

        print("script")
        socket.setdefaulttimeout(0.001)
        repl = PyRepl(sandbox={sandbox})
        run = lambda code: asyncio.run(repl.execute(code))["return_value"]
        run("n = 0")
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(run, ["n += 1"] * 40))
        sys.stdout.flush()
        warnings.filterwarnings("ignore", ".*fork")
        if not os.fork():
            print(run("'n' in dir()"))
            sys.exit()
        os.wait()
        print(run("n"))
    """)
    assert (done.stdout, done.stderr) == ("script\nFalse\n40\n", "")


@pytest.mark.parametrize("code", ["while True: pass", STUCK_IN_C])
@pytest.mark.contract
async def test_the_child_does_not_outlive_a_killed_host(tmp_path, code, sandbox):
    cell = f"""{NAMING}
import subprocess
sleeper = subprocess.Popen(['sleep', '99'])
with open('draft', 'w') as file: print(*map(name_of, (os.getpid(), os.getppid(), sleeper.pid)), file=file)
os.rename('draft', 'pids')
{code}"""
    make = f"agentfn.PyRepl(working_directory='.', sandbox={sandbox})"
    program = f"import asyncio, agentfn; repl = {make}; asyncio.run(repl.execute({cell!r}))"
    with subprocess.Popen([sys.executable, "-P", "-c", program], cwd=tmp_path) as host:
        try:
            await eventually((tmp_path / "pids").exists)
            pids = (tmp_path / "pids").read_text().split()
            assert all(map(alive, pids))
        finally:
            host.kill()
    await eventually(lambda: not any(map(alive, pids)))


async def test_what_a_cell_wrote_to_a_file_that_it_left_open_outlasts_the_interpreter(
    new_repl, sandbox, tmp_path
):
    repl = new_repl(working_directory=tmp_path, sandbox=sandbox)
    await repl.execute(
        "import csv; rows = csv.writer(open('a.csv', 'w')); data = open('b', 'wb'); data.write(b'b')"
    )
    await repl.execute("rows.writerow('a'); 1 / 0")
    repl.close()
    assert [(tmp_path / name).read_text() for name in ("a.csv", "b")] == ["a\n", "b"]


async def test_stdout_and_stderr_keep_their_order(new_repl):
    code = "import sys\nfor n in range(10): print(n, file=(sys.stdout, sys.stderr)[n % 2])"
    agent = make_agent(ScriptedModel(Call("execute_code", code=code), "ok"), *new_repl().toolset)
    events = (await collect(agent("go"))).of(CustomEvent)
    assert "".join(event.data["text"] for event in events).split() == [*"0123456789"]
