"""The checks of `make lint` on how the packages use each other can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import private_names
import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def append(path, text):
    path.write_text(f"{path.read_text()}\n{text}\n")


def test_each_way_to_use_another_package_s_underscore_name_is_reported(copy, capsys):
    uses = {
        "_spec": "def peek(agent): return agent._spec",
        "_store": "def peek(reference): return getattr(reference, '_store')",
        "_CLASSES": "from agentfn.events.base import _CLASSES",
        "_holder": "class Mine(Lease):\n    def peek(self): return self._holder",
        "_part_named_by": "class Other(OpenAICompatible):\n    def _part_named_by(self): ...",
    }
    append(copy / "src/agentfn/cli/failures.py", "\n".join(uses.values()))
    assert private_names.main(copy / "src") == 1
    reported = [line.split()[1] for line in capsys.readouterr().out.splitlines() if "failures.py" in line]
    assert sorted(reported) == sorted(uses)


def test_a_circle_of_imports_and_an_import_of_turn_are_reported(copy):
    append(copy / "src/agentfn/models/sse.py", "def late():\n    import agentfn.models.transport")
    append(copy / "src/agentfn/memory/lease.py", "from agentfn.loop.turn import Turn")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(copy / "src")}
    report = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True).stdout
    assert "in a circle BROKEN" in report
    assert "private to the loop BROKEN" in report
