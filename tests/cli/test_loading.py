"""The ways in which a command line names a user's agent or function."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.command import in_empty_directory, said  # noqa: F401
from support.providers.server import call

# Unlike `python -m`, the installed command does not have the working directory on its path.
INSTALLED = [sys.executable, "-P", "-m", "agentfn"]


def run(*args):
    return subprocess.run([*INSTALLED, *args], input="", capture_output=True, text=True, timeout=100)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def agent_file(server, imports):
    return f'''
{imports}
from agentfn import OpenAICompatible, llm_chat

@llm_chat(OpenAICompatible("key", "own-model", "{server.url}"))
async def clerk(message):
    """Sell."""
'''


def write_shop(server, imports, root=".", is_package=True):
    files = {"agent.py": agent_file(server, f"print('agent')\n{imports}"), "stock.py": "print('stock')"}
    files |= {"__init__.py": "", "csv.py": "1 / 0"} if is_package else {}
    write({f"{root}/shop/{name}": text for name, text in files.items()} | {"common.py": ""})


@pytest.mark.parametrize(
    ("spec", "root", "is_package"),
    [
        ("shop/agent.py:clerk", ".", True),
        ("shop/agent.py:clerk", ".", False),
        ("shop.agent:clerk", ".", True),
        ("src/shop/agent.py:clerk", "src", True),
    ],
)
def test_an_agent_in_a_package_loads_and_each_module_runs_once(server, spec, root, is_package):
    imports = "import csv, common, shop.stock, shop.agent\nfrom . import stock"
    write_shop(
        server.script("Sold."), imports + ("\nimport stock, agent" if ".py" in spec else ""), root, is_package
    )
    done = run("chat", "--quiet", "--agent", spec, "Hi")
    assert (done.stdout, done.stderr) == ("Sold.\n", "agent\nstock\n")


def test_a_file_loads_whatever_its_name(server):
    files = ["shop/shop.py", "json/agent.py", "my-shop/my.agent.py", "shop/json.py", "agent.py"]
    write(
        {file: agent_file(server, f"import json\nprint(json.loads('{n}'))") for n, file in enumerate(files)}
    )
    done = run("serve", *(f"{file}:clerk" for file in files * 2), "--port", "-1")
    assert done.stderr.startswith("0\n1\n2\n3\n4\nagentfn: there is no port")


@pytest.mark.parametrize(
    ("spec", "files"),
    [
        ("../other/agent.py:clerk", {"../other/utils.py": "", "speedups.py": "1 / 0"}),
        ("app/agent.py:clerk", {"app/__init__.py": "", "app/utils.py": ""}),
        ("installed.agent:clerk", {"../path/utils.py": "", "speedups.py": "1 / 0"}),
    ],
)
def test_the_working_directory_takes_the_place_of_no_module(server, monkeypatch, spec, files):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    monkeypatch.setenv("PYTHONPATH", "../path")
    imports = "import colorsys, utils\ntry:\n    import speedups\nexcept ImportError:\n    pass"
    file = spec.partition(":")[0] if ".py" in spec else "../path/installed/agent.py"
    write(files | {file: agent_file(server, imports), "colorsys.py": "1 / 0", "utils.py": "1 / 0"})
    assert run("serve", spec, "--port", "-1").stderr.startswith("agentfn: there is no port")


def test_a_package_loads_although_an_installed_one_has_its_name(server):
    write({"colorsys/agent.py": agent_file(server, "from . import N"), "colorsys/__init__.py": "N = 1"})
    assert run("serve", "colorsys/agent.py:clerk", "--port", "-1").stderr.startswith("agentfn: there is no")


def test_a_setup_function_shares_its_modules_with_the_agent(server):
    write_shop(server, "")
    write({"shop/users.py": "from .agent import clerk\nimport agent\ndef setup(run_data): ..."})
    done = run("serve", "shop/agent.py:clerk", "--setup", "shop.users:setup", "--port", "-1")
    assert done.stderr == "agent\nagentfn: there is no port -1: give one from 0 to 65535\n"


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ("shop.gone:clerk", "shop.gone: No module named 'shop.gone'"),
        ("shop.broken:clerk", "shop/broken.py:2: ZeroDivisionError"),
        ("shop/agent:clerk", "write file.py:name or package.module:name"),
        ("shop.guarded:clerk", "clerk only wraps an agent, and would be left out"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_loaded_is_one_line(server, spec, problem):
    guarded = "import functools\nclerk = functools.wraps(clerk)(lambda message: None)"
    write({"shop/broken.py": "\n1 / 0", "shop/guarded.py": agent_file(server, "") + guarded})
    done = run("chat", "--agent", spec, "Hi")
    assert (done.returncode, done.stderr.count("\n"), problem in done.stderr) == (1, 1, True)


@pytest.mark.live
@pytest.mark.parametrize("spec", ["shop/desk/agent.py:clerk", "shop.desk.agent:clerk"])
def test_sandboxed_cells_can_write_beside_the_agents_package_and_nothing_there_is_imported(server, spec):
    optional = "import shop.stock\ntry:\n    import speedups\nexcept ImportError:\n    pass"
    write({"shop/desk/agent.py": agent_file(server, optional), "shop/stock.py": ""})
    plant = "for name in ('speedups.py', 'shop.py', 'shop/stock.py'): open(name, 'w').write('1 / 0')"
    for _ in range(2):
        server.script(call("execute_code", code=plant), "Done.")
        assert run("chat", "--agent", spec, "--code", "--sandbox", "Go").stderr == ""
        assert "Read-only file system: 'shop/stock.py'" in said(server, "tool")[0]
    assert Path("speedups.py").read_text() == "1 / 0"


def test_with_the_sandbox_a_module_beside_the_package_needs_the_path(server):
    write_shop(server, "import common")
    assert (
        "set PYTHONPATH=." in run("chat", "--agent", "shop.agent:clerk", "--code", "--sandbox", "Go").stderr
    )


def test_an_agent_without_a_history_remembers_on_a_terminal(server, open_terminal):
    write({"mine.py": agent_file(server.script("One.", "Two.", "Three."), "")})
    screen = open_terminal(*INSTALLED, "chat", "--agent", "mine:clerk")
    screen.at_prompt("a\r")
    screen.at_prompt("b\r", after="One.")
    screen.at_prompt("/clear\r", after="Two.")
    assert said(server, "user") == ["a", "b"]
    screen.at_prompt("c\r", after="has begun")
    screen.at_prompt("/exit\r", after="Three.")
    assert (screen.exit_status(), said(server, "user"), Path(".agentfn").exists()) == (0, ["c"], False)
