"""The checks of `make lint` on how the packages use each other can fail."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import private_names
import pytest

from support.paths import ROOT


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def append(path, text):
    path.write_text(f"{path.read_text()}\n{text}\n")


@pytest.mark.slow
def test_each_way_to_use_another_package_s_underscore_name_is_reported(copy, capsys):
    uses = {
        "_spec": "def peek(agent): return agent._spec",
        "_store": "def peek(reference): return getattr(reference, '_store')",
        "_CLASSES": "from agentfn.events.base import _CLASSES",
        "_holder": "class Mine(Lease):\n    def peek(self): return self._holder",
        "_part_named_by": "class Other(OpenAICompatible):\n    def _part_named_by(self): ...",
    }
    append(copy / "src/agentfn/cli/process.py", "\n".join(uses.values()))
    assert private_names.main(copy / "src") == 1
    reported = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "process.py" in line]
    assert sorted(reported) == sorted(uses)


@pytest.mark.slow
def test_a_circle_of_imports_and_an_import_of_turn_are_reported(copy):
    append(copy / "src/agentfn/models/reply/sse.py", "def late():\n    import agentfn.models.http.transport")
    append(copy / "src/agentfn/memory/lease.py", "from agentfn.loop.turn import Turn")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(copy / "src")}
    report = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True).stdout
    assert "in a circle BROKEN" in report
    assert "private to the loop BROKEN" in report


def test_the_core_can_be_read_in_2500_lines():
    section = (ROOT / "docs/internals/architecture.md").read_text().split("## Reading the core")[1]
    steps = re.findall(r"^(?:\d+\. |   ).*", section.split("\n## ")[0], re.MULTILINE)
    names = set(re.findall(r"`([\w/]+\.py)`", "\n".join(steps)))
    assert {"loop/react.py", "loop/model_calls/call.py", "loop/tool_calls/call.py"} <= names
    assert sum(len((ROOT / "src/agentfn" / name).read_text().splitlines()) for name in names) <= 2500


def imports_of_tests(folder):
    """The files under `folder` that import a test file or a conftest."""

    def imported(file):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (node.module or "").split(".")
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from (part for alias in node.names for part in alias.name.split("."))

    files = sorted(folder.rglob("*.py"))
    tests = {file.stem for file in files if file.stem.startswith(("test_", "conftest"))}
    return [file.name for file in files if tests.intersection(imported(file))]


def test_no_test_file_imports_another(tmp_path):
    assert imports_of_tests(ROOT / "tests") == []
    files = {
        "a": "import os",
        "b": "import test_a",
        "c": "from x.test_a import y",
        "d": "from . import test_a",
    }
    for name, code in files.items():
        (tmp_path / f"test_{name}.py").write_text(code)
    assert imports_of_tests(tmp_path) == ["test_b.py", "test_c.py", "test_d.py"]
