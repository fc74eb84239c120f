"""The sandbox's settings, the Pythons and users that it works for, and systems that cannot have one."""

import os
import platform
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

import agentfn
from agentfn import ConfigError, PyRepl, Sandbox
from agentfn.testing import ScriptedModel
from support.helpers import make_agent, run_python
from support.paths import ROOT

live = pytest.mark.live


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("read", "data"), ("read", Path("data")), ("write", [""]), ("write", [1]), ("network", "no")],
        *[("memory_mb", 10), ("memory_mb", 2**50), ("disk_mb", 1.5), ("processes", 0), ("processes", True)],
    ],
)
def test_a_bad_setting_is_named(option, value):
    with pytest.raises(ConfigError, match=f"Sandbox.{option} must be"):
        Sandbox(**{option: value})


def test_a_system_without_a_sandbox_is_told_what_to_do(monkeypatch):
    with pytest.raises(TypeError, match="True, False or a Sandbox"):
        PyRepl(sandbox="yes")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match="apt install bubblewrap"):
        PyRepl(sandbox=True)
    monkeypatch.setattr(platform, "release", lambda: "5.4.0-216-generic")
    with pytest.raises(ConfigError, match=r"Linux 5\.14 or later"):
        PyRepl(sandbox=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ConfigError, match=r"needs Linux\. Run the program in WSL 2"):
        PyRepl(sandbox=True)


@live
def test_a_system_that_forbids_user_namespaces_is_told_what_to_do():
    forbidding = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    program = [sys.executable, "-c", "import agentfn; agentfn.PyRepl(sandbox=True)"]
    error = subprocess.run([*forbidding, *program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert all(text in error for text in ("ConfigError", "user namespaces", "AppArmor", "sysctl", "Docker"))


@live
def test_without_proc_the_file_tools_work_and_there_is_no_sandbox(tmp_path):
    program = """
from agentfn import FileToolset, PyRepl, llm_chat
from agentfn.testing import Call, ScriptedModel

calls = Call("echo_into", path="a/b", content="x"), Call("grep", pattern="x", path_pattern="*")
model = ScriptedModel(*calls, Call("read_file", path="a/b"), "ok")

@llm_chat(model, toolkit=FileToolset(".").toolset)
async def agent(message: str, history=None):
    "Help."

print([m["content"] for m in agent.run_sync("go").messages if m["role"] == "tool"])
PyRepl(sandbox=True)"""
    command = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/proc", sys.executable, "-Pc", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "['Wrote 1 bytes to a/b.', 'a/b:1: x', '1 | x']\n"
    assert "ConfigError: no sandbox can be made" in done.stderr


@live
def test_paths_that_cannot_be_given_are_named(tmp_path):
    with pytest.raises(ConfigError, match=rf"Sandbox\.read names {tmp_path}/none, which does not exist"):
        PyRepl(working_directory=tmp_path, sandbox=Sandbox(read=["none"]))
    for path in ("/", "/tmp", "/proc/self", "/dev"):
        with pytest.raises(ConfigError, match="a sandbox has its own"):
            PyRepl(sandbox=Sandbox(write=[path]))


@live
async def test_the_hosts_own_code_is_read_only_unless_it_is_named(new_repl, tmp_path, monkeypatch):
    for name in ("app/hosts_package", "app/out"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "app/hosts_package/__init__.py").touch()
    monkeypatch.syspath_prepend(app := tmp_path / "app")
    __import__("hosts_package")
    for directory, can_write in ((app, False), (app / "hosts_package", False), (app / "out", True)):
        result = await new_repl(working_directory=directory, sandbox=True).execute("open('json.py', 'w')")
        assert (result["success"], (directory / "json.py").exists()) == (can_write, can_write)
    with pytest.warns(UserWarning, match="from which this program imports modules") as caught:
        named = PyRepl(working_directory=app, sandbox=Sandbox(write=["."]))
    assert caught[0].filename == __file__
    assert (await named.execute("open('notes.txt', 'w'), open('hosts_package/a.py', 'w')"))["success"]
    named.close()


@live
async def test_named_paths_are_there_by_any_name_and_the_model_is_told(new_repl, tmp_path):
    (odd := tmp_path / "--中 a\n'$x").mkdir()
    (tmp_path / "link").symlink_to(odd.name)
    (file := tmp_path / "in.txt").write_text("data")
    repl = new_repl(sandbox=Sandbox(read=[file], write=[tmp_path / "link"]), env={"A": "--b c", "E": ""})
    code = f"import os; open('{tmp_path}/link/out', 'w').write(open('{file}').read() + os.environ['A'])"
    assert (await repl.execute(code))["success"]
    assert (odd / "out").read_text() == "data--b c"
    assert "--b c" not in subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    await make_agent(model := ScriptedModel("ok"), *repl.toolset).run("go")
    prompt = model.requests[0].messages[0]["content"]
    assert all(text in prompt for text in ("sandbox without a network", "2048 MB", f"can read {file}."))


@live
@pytest.mark.parametrize(
    "code",
    [
        "import pandas; pandas.Timestamp('2026-01-01', tz='Europe/Oslo')",
        "import os; assert os.system('echo import numpy | awk 1 | python') == 0",
        "import concurrent.futures as f; assert [*f.ProcessPoolExecutor(2).map(abs, [-1])] == [1]",
        "from socket import *; s = create_server(('localhost', 0)); create_connection(s.getsockname())",
        "import os, pwd, socket; pwd.getpwuid(os.getuid()), socket.getprotobyname('tcp')",
        "import getpass, pathlib, sqlite3; sqlite3.connect(pathlib.Path.home() / getpass.getuser())",
    ],
)
async def test_everyday_code_works(new_repl, code):
    result = await new_repl(sandbox=True).execute(code)
    assert (result["error"], result["stderr"]) == (None, "")


@live
@pytest.mark.parametrize("symlinks", [True, False])
def test_a_venv_in_the_working_directory_with_editable_installs(tmp_path, symlinks):
    (tmp_path / "python").symlink_to(sys.base_prefix)  # uv reaches its Pythons through a link
    venv.create(home := tmp_path / "work/.venv", symlinks=symlinks)
    if symlinks:
        for link in home.glob("bin/python*"):
            link.unlink()
            link.symlink_to(tmp_path / "python/bin/python3")
    for name in ("flat/.env", "flat/data.csv", "flat/shop/__init__.py", "mapped/.env", "mapped/bank.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    [packages] = home.glob("lib/*/site-packages")
    (packages / "__editable___bank_finder.py").write_text(f"""
import sys, importlib.util
MAPPING = {{"bank": "{tmp_path}/mapped/bank"}}
def find_spec(name, *_):
    return importlib.util.spec_from_file_location(name, MAPPING[name] + ".py") if name in MAPPING else None
sys.meta_path.append(sys.modules[__name__])
""")
    ours = sysconfig.get_path("purelib"), Path(agentfn.__file__).parent.parent
    lines = (*ours, tmp_path / "flat", "import __editable___bank_finder")
    (packages / "editable.pth").write_text("\n".join(map(str, lines)))
    cell = """
import sys; sys.dont_write_bytecode = True
import bank, msgspec, os, shop
print(sys.prefix, os.access(sys.prefix + "/lib", os.W_OK), *map(os.listdir, ("../flat", "../mapped")))"""
    run = f"print(asyncio.run(agentfn.PyRepl(9, 9, '.', sandbox=True).execute({cell!r}))['stdout'], end='')"
    command = [home / "bin/python", "-PBc", f"import agentfn, asyncio; {run}"]
    done = subprocess.run(command, cwd=home.parent, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{home} False ['shop'] ['bank.py']\n", "")


@live
def test_a_sandbox_outlasts_the_thread_that_began_it_and_leaves_no_file(tmp_path):
    done = run_python(
        """
        import asyncio, threading, time
        from agentfn import PyRepl

        repl = PyRepl(sandbox=True)
        run = lambda code: print(asyncio.run(repl.execute(code))["return_value"])
        (thread := threading.Thread(target=run, args=("x = 1",))).start()
        thread.join()
        run("import time; time.sleep(0.2); x")
        """,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert (done.stdout, done.stderr, [*tmp_path.iterdir()]) == ("None\n1\n", "", [])


@live
async def test_it_makes_no_file_where_cells_cannot_write_and_needs_no_current_directory(
    new_repl, tmp_path, monkeypatch
):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    repl = new_repl(sandbox=Sandbox(read=[tmp_path]))
    await repl.execute("x = 1")
    here.rmdir()
    assert (await repl.execute("x"))["success"]
    assert (await new_repl(sandbox=True).execute("1"))["success"]


def as_nobody():
    """A command's start. Directories that only root can enter give way to ones with just what is needed."""
    needed = sorted({Path(path).resolve() for path in (sys.prefix, sys.base_prefix, ROOT)})
    closed = {
        parent for path in needed for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH
    }
    mounts = [part for path in sorted(closed) for part in ("--tmpfs", path)]
    for path in needed:
        mounts += [part for parent in reversed(path.parents) for part in ("--dir", parent)]
        mounts += ["--ro-bind", path, path]
    user = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
    return ["bwrap", "--dev-bind", "/", "/", *mounts, "--cap-add", "ALL", "--die-with-parent", *user]


@live
@pytest.mark.timeout(900)
@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests have run as an ordinary user")
@pytest.mark.long
def test_all_of_it_holds_for_an_ordinary_user_too():
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, 65534, 65534)
        suites = [*ROOT.glob("tests/repl/test_sandbox_*.py"), *ROOT.glob("tests/repl/test_repl*.py")]
        suites += [ROOT / "tests/coding/test_secret_files.py", ROOT / "tests/coding/kit"]
        command = [sys.executable, "-m", "pytest", "-q", "-m", "live", "-p", "no:cacheprovider", *suites]
        env = {"PATH": "/usr/bin:/bin", "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8"}
        env["LONG_TESTS"] = os.environ.get("LONG_TESTS", "")
        done = subprocess.run([*as_nobody(), *command], cwd=home, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
