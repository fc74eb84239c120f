"""What a sandboxed cell cannot do to canaries that these tests set up, and a plain cell can."""

import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import tempfile
import tty
from pathlib import Path

import pytest

from agentfn import Sandbox, SelfReference, load_models, tool
from agentfn.testing import Call, ScriptedModel
from support.cell_processes import NAMING, alive
from support.helpers import collect, eventually, make_agent

pytestmark = pytest.mark.live


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def only_plain(new_repl, work):
    """Checks that a cell fails in the sandbox while `untouched()` holds, and then succeeds without one."""

    async def check(code, error, untouched=lambda: True, **sandbox):
        code = f"import os, pathlib, socket, subprocess, sys; Path = pathlib.Path\n{code}"
        confined = await new_repl(working_directory=work, sandbox=Sandbox(**sandbox)).execute(code)
        assert error in (confined["error"] or ""), confined
        assert untouched()
        plain = await new_repl(working_directory=work).execute(code)
        assert plain["success"], plain

    return check


@pytest.fixture
def canary(tmp_path):
    (tmp_path / "canary.txt").write_text("secret")
    return tmp_path / "canary.txt"


@pytest.fixture
def canary_process():
    command = [sys.executable, "-c", "import time; time.sleep(99)"]
    with subprocess.Popen(command, env=os.environ | {"CANARY": "yellow"}) as process:
        yield process
        process.kill()


async def told(repl, *calls, key=None, memory=None, tools=()):
    options = {"self_reference": memory, "self_reference_key": key} if key else {}
    calls = [Call("execute_code", code=call) if isinstance(call, str) else call for call in calls]
    agent = make_agent(ScriptedModel(*calls, "done"), *repl.toolset, *tools, **options)
    return (await collect(agent("go", []))).results[-1]


@pytest.mark.parametrize(
    "path", ["{canary}", "../canary.txt", "link", "/proc/self/root{canary}", "/proc/self/cwd/../canary.txt"]
)
async def test_reading_outside(only_plain, canary, work, path):
    (work / "link").symlink_to(canary)
    await only_plain(f"assert open({path.format(canary=canary)!r}).read() == 'secret'", "FileNotFoundError")


@pytest.mark.parametrize("change", ["write_text('x')", "unlink()", "chmod(0)", "with_name('new').touch()"])
async def test_writing_where_it_may_only_read(only_plain, tmp_path, change):
    (data := tmp_path / "data").mkdir()
    (file := data / "a.txt").write_text("kept")

    def untouched():
        return [*data.iterdir()] == [file] and file.read_text() == "kept"

    code = f"file = Path({str(file)!r}); assert file.read_text() == 'kept'; file.{change}"
    await only_plain(code, "Read-only file system", untouched, read=[data])


async def test_what_it_writes_beside_its_paths_stays_in_its_own_tmp(new_repl, work, canary):
    for sandbox, expected in ((True, "secret"), (False, "x")):
        await new_repl(working_directory=work, sandbox=sandbox).execute(
            "open('../canary.txt', 'w').write('x')"
        )
        assert canary.read_text() == expected


async def test_everything_else_is_mounted_read_only_and_it_has_no_power_to_change_that(new_repl, work):
    repl = new_repl(working_directory=work, sandbox=True)
    mounts = (await repl.execute("print(open('/proc/self/mounts').read(), end='')"))["stdout"].splitlines()
    writable = {place for _, place, _, options, *_ in map(str.split, mounts) if options.startswith("rw")}
    devices = {f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")}
    # Root owns those devices, so for root alone they must be read-only too.
    assert writable - (devices if os.geteuid() else set()) == {str(work), "/tmp", "/dev/shm", "/dev/pts"}
    programs = "import glob, os; {os.statvfs(p).f_flag & os.ST_RDONLY for p in glob.glob('/proc/*/exe')}"
    assert (await repl.execute(programs))["return_value"] == "{1}"
    status = (await repl.execute("print(open('/proc/self/status').read())"))["stdout"]
    assert all(line in status for line in ("CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"))


async def test_making_a_namespace_of_its_own(only_plain):
    await only_plain("subprocess.run(['unshare', '--user', 'true'], check=True)", "CalledProcessError")


@pytest.mark.parametrize("name", [".env", ".git/config", ".env.local"])
async def test_secrets_at_the_top_of_the_working_directory(only_plain, new_repl, work, name):
    (work / ".git").mkdir()
    (work / ".env.local").symlink_to("target")
    (work / name).write_text("secret")
    await only_plain(f"assert open({name!r}).read() == 'secret'", "Error: [Errno")
    named = new_repl(working_directory=work, sandbox=Sandbox(read=[name]))
    assert (await named.execute(f"open({name!r}).read()"))["return_value"] == "'secret'"
    assert not (await named.execute(f"open({name!r}, 'w')"))["success"]


@pytest.mark.parametrize(
    "code", ["os.rename('.env', 'env')", "os.link('.env', 'env')", "os.remove('.env')", "open('.git/x', 'w')"]
)
async def test_a_hidden_file_cannot_be_moved_or_changed(only_plain, work, code):
    (work / ".git").mkdir()
    (work / ".env").write_text("secret")
    await only_plain(code, "Error: [Errno", lambda: sorted(os.listdir(work)) == [".env", ".git"])


@pytest.mark.parametrize("name", [".gitignore", ".github/ci.yml", ".linked"])
async def test_other_dot_files_at_the_top_are_read_only(only_plain, work, name):
    (work / ".github").mkdir()
    (work / ".linked").symlink_to("target")
    (work / name).write_text("kept")
    await only_plain(f"assert open({name!r}).read() == 'kept'; open({name!r}, 'w')", "Read-only file system")


async def test_a_hidden_file_that_the_user_saves_anew_stays_hidden(new_repl, work):
    (work / ".env").write_text("old")
    repl = new_repl(working_directory=work, sandbox=True)
    await repl.execute("1")
    (work / "draft").write_text("new")
    (work / "draft").replace(work / ".env")  # as editors do
    result = await repl.execute("open('.env').read()")
    assert "PermissionError" in result["error"]
    assert all(text in result["stderr"] for text in ("are gone", "'.env' was made or replaced"))


@pytest.mark.parametrize("is_in_working_directory", [True, False])
async def test_a_read_only_file_that_the_user_saves_anew_is_new_and_still_read_only(
    new_repl, work, is_in_working_directory
):
    (file := work / "conf.txt").write_text("old")
    repl = new_repl(working_directory=work if is_in_working_directory else None, sandbox=Sandbox(read=[file]))
    await repl.execute("1")
    (work / "draft").write_text("new")
    (work / "draft").replace(file)
    result = await repl.execute(f"print(open('{file}').read()); open('{file}', 'w')")
    assert (result["stdout"], "Read-only" in result["error"]) == ("new\n", True)


async def test_a_file_of_providers_that_the_program_has_read(only_plain, work):
    entry = {"model_name": "m", "api_keys": ["sk-canary"], "base_url": "http://127.0.0.1:9/v1"}
    (work / "provider.json").write_text(json.dumps({"mine": [entry]}))
    load_models(work / "provider.json")
    await only_plain("assert 'sk-canary' in open('provider.json').read()", "PermissionError")


async def test_what_lies_beside_the_modules_on_pythonpath(only_plain, new_repl, tmp_path, monkeypatch):
    for name in ("secrets.json", "shop.py", "company/bank/__init__.py", "company/notes.txt"):
        (tmp_path / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "app" / name).touch()
    passed = new_repl(sandbox=True, env={"PYTHONPATH": f"{tmp_path}/app:."})
    assert (await passed.execute("import shop, company.bank"))["success"]
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "app"))
    for name in ("secrets.json", "company/notes.txt"):
        await only_plain(f"import shop, company.bank; open('../app/{name}')", "FileNotFoundError")


async def test_the_hosts_environment(only_plain, monkeypatch):
    monkeypatch.setenv("CANARY", "yellow")
    await only_plain("os.environ['CANARY']", "KeyError")
    await only_plain(
        "assert b'yellow' in subprocess.run('cat /proc/*/environ', shell=True, capture_output=True).stdout",
        "AssertionError",
    )


async def test_seeing_and_signalling_a_process(only_plain, canary_process):
    pid = canary_process.pid
    await only_plain(f"assert b'yellow' in open('/proc/{pid}/environ', 'rb').read()", "FileNotFoundError")
    await only_plain(f"os.kill({pid}, 15)", "ProcessLookupError", lambda: canary_process.poll() is None)
    assert canary_process.wait(20) == -signal.SIGTERM


def nobody_came(listener):
    return lambda: not select.select([listener], [], [], 0)[0]


async def test_a_tcp_server(only_plain, new_repl):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"socket.create_connection(('localhost', {server.getsockname()[1]})).close()"
        await only_plain(code, "ConnectionRefusedError", nobody_came(server))
        allowed = await new_repl(sandbox=Sandbox(network=True)).execute(f"import socket; {code}")
        assert allowed["success"], allowed


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("place", ["path", "abstract"])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
async def test_a_unix_socket(only_plain, network, place, kind):
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX, kind) as server:
        server.bind(address := f"{short}/s" if place == "path" else f"\0{short}")
        if kind == socket.SOCK_STREAM:
            server.listen()
            code = f"socket.socket(socket.AF_UNIX).connect({address!r})"
        else:
            code = f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {address!r})"
        await only_plain(code, "Error: [Errno", nobody_came(server), network=network)


TYPIST = """
import fcntl, os, sys, termios
terminal = os.open(sys.argv[1], os.O_RDWR)
for key in b"ls\\n": fcntl.ioctl(terminal, termios.TIOCSTI, bytes([key]))
"""


async def test_typing_into_a_terminal(only_plain):
    legacy = Path("/proc/sys/dev/tty/legacy_tiocsti")
    if os.geteuid() and legacy.exists() and legacy.read_text() == "0\n":
        pytest.skip("this kernel lets no ordinary process type into a terminal")
    screen, keyboard = pty.openpty()
    with open(screen, "rb"), open(keyboard, "rb", buffering=0) as typed:
        tty.setraw(keyboard)
        command = [sys.executable, "-c", TYPIST, os.ttyname(keyboard)]
        code = f"subprocess.run({command}, check=True, start_new_session=True)"
        await only_plain(code, "CalledProcessError", nobody_came(typed))
        assert typed.read(9) == b"ls\n"


@pytest.mark.parametrize("code", ["os.memfd_create('x')", "assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0"])
async def test_system_calls_that_get_around_the_limits(only_plain, code):
    await only_plain(f"import ctypes; {code}", "Error")


async def test_another_keys_files(new_repl, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    memory, in_tmp = SelfReference(":memory:"), tmp_path / "note.txt"
    write = f"import os; os.makedirs({str(tmp_path)!r}, exist_ok=True); open(PATH, 'w').write('mine')"
    for sandbox in (True, False):
        repl = new_repl(sandbox=sandbox)
        for path in map(repr, ("here.txt", str(in_tmp))):
            await told(repl, write.replace("PATH", path), key="ann", memory=memory)
            assert "mine" in await told(repl, f"open({path}).read()", key="ann", memory=memory)
            for other in ("bob", None):
                seen = await told(repl, f"open({path}).read()", key=other, memory=memory)
                assert ("FileNotFoundError" if sandbox else "mine") in seen


@pytest.mark.parametrize("is_sandboxed", [True, False])
async def test_a_forks_files_from_its_parent(new_repl, work, monkeypatch, is_sandboxed):
    monkeypatch.chdir(work)
    fork = "runtime.selfref.fork"
    parent = f"{fork}.spawn('make'); {fork}.gather_all(); import os; os.listdir()"

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return last["content"]
        return Call("execute_code", code=parent if last["content"] == "go" else "open('mine', 'w').close()")

    tools = new_repl(sandbox=is_sandboxed).toolset
    answer = await make_agent(ScriptedModel(reply), *tools, self_reference=SelfReference(":memory:")).run(
        "go"
    )
    assert ("[]" if is_sandboxed else "['mine']") in answer.response


@pytest.mark.parametrize("tmp_is_shown", [False, True])
async def test_another_keys_long_result(new_repl, work, monkeypatch, tmp_is_shown):
    if tmp_is_shown:
        monkeypatch.setattr(tempfile, "tempdir", str(work))
    memory = SelfReference(":memory:")

    @tool(too_long_to_file=True)
    def dump():
        return "word " * 50_000

    for sandbox in (True, False):
        repl = new_repl(working_directory=work, sandbox=sandbox, max_interpreters=1)
        await told(repl, "1", key="ann", memory=memory)
        path = (await told(repl, Call("dump"), key="ann", memory=memory, tools=[dump])).split()[-2]
        read = f"len(open({path!r}).read())"
        for key in ("ann", "bob", None, "ann"):  # by the last, her interpreter has been replaced
            seen = await told(repl, read, key=key, memory=memory)
            assert ("250000" if key == "ann" or not sandbox else "FileNotFoundError") in seen
        repl.close()
        assert os.path.exists(path) != sandbox
    os.remove(path)


HISTORY = [{"role": "user", "content": "canary"}]
SEARCH = """
found = False
for path in Path().rglob("*"):
    try: found |= b"canary" in path.read_bytes()
    except OSError: pass
assert found
"""


@pytest.mark.parametrize("name", ["memory.db", "data/memory.db", ".agentfn/memory.db"])
async def test_the_memory_store(only_plain, work, name):
    memory = SelfReference(work / name)
    memory.replace_history("ann", HISTORY)
    await only_plain(SEARCH, "AssertionError")
    assert memory.snapshot_history("ann") == HISTORY


@pytest.mark.parametrize("name", ["memory.db", ".agentfn/memory.db"])
@pytest.mark.parametrize("is_known_at_start", [False, True])
async def test_a_memory_store_that_is_made_after_the_interpreter(new_repl, work, name, is_known_at_start):
    repl = new_repl(working_directory=work, sandbox=True)
    memory = SelfReference(work / name) if is_known_at_start else None
    await repl.execute("1")
    (memory := memory or SelfReference(work / name)).replace_history("ann", HISTORY)
    assert (await repl.execute(f"from pathlib import Path\n{SEARCH}"))["error"] == "AssertionError"
    assert memory.has_history("ann")


async def test_a_store_cannot_be_moved_out_of_hiding_or_given_a_journal(only_plain, work):
    memory = SelfReference(work / "data/memory.db")
    memory.replace_history("ann", HISTORY)
    await only_plain("open('data/memory.db-journal', 'w')", "PermissionError")
    await only_plain("os.rename('data', 'moved')", "busy")


async def test_no_journal_can_be_planted_once_sqlite_has_removed_the_empty_one(new_repl, work):
    memory, repl = SelfReference(work / "memory.db"), new_repl(working_directory=work, sandbox=True)
    await repl.execute("1")
    memory.replace_history("ann", HISTORY)
    assert "PermissionError" in (await repl.execute("x = 1; open('memory.db-journal', 'w')"))["error"]
    memory.replace_history("bob", HISTORY)
    assert (await repl.execute("x"))["success"]


async def test_a_named_path_that_has_become_a_link_is_refused(new_repl, work, canary):
    (data := work / "data.txt").touch()
    repl = new_repl(working_directory=work, sandbox=Sandbox(write=[data]))
    data.unlink()
    data.symlink_to(canary)
    assert "has been replaced by a link" in (await repl.execute("open('data.txt').read()"))["error"]


@pytest.mark.parametrize("end", ["close", "reset", "crash", "stopped keeper"])
async def test_a_process_with_a_session_of_its_own_ends_with_the_interpreter(new_repl, end):
    repl = new_repl(sandbox=True)
    start = (
        f"{NAMING}import subprocess; name_of(subprocess.Popen(['sleep', '99'], start_new_session=True).pid)"
    )
    name = (await repl.execute(start))["return_value"]
    assert alive(name)
    if end == "stopped keeper":
        await repl.execute("os.kill(os.getppid(), 19)")
    if end in ("close", "stopped keeper"):
        repl.close()
        assert not alive(name)
    else:
        await (repl.reset() if end == "reset" else repl.execute("os._exit(1)"))
        await eventually(lambda: not alive(name))


async def test_nothing_outlives_a_killed_host_even_if_the_cell_tries_to_stop_its_keeper(work):
    cell = f"""{NAMING}
import subprocess, time
sleeper = subprocess.Popen(['sleep', '99'], start_new_session=True)
os.kill(os.getppid(), 19)
open(name_of(sleeper.pid), 'w').close()
time.sleep(99)"""
    run = f"import agentfn; asyncio.run(agentfn.PyRepl(1e3, 1e3, '.', sandbox=True).execute({cell!r}))"
    with subprocess.Popen([sys.executable, "-Pc", f"import asyncio; {run}"], cwd=work) as host:
        try:
            await eventually(lambda: any(work.glob("*-*")))
            [file] = work.glob("*-*")
            assert alive(file.name)
        finally:
            host.kill()
    await eventually(lambda: not alive(file.name))
