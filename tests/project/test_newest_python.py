"""The script with which `.ci/run` picks its second Python."""

import subprocess
import sys

import pytest

from support.paths import ROOT

SCRIPT = ROOT / "scripts/newest_python.py"


@pytest.mark.parametrize("newest", ["bin/python3.100", "pyenv/versions/3.100.0/bin/python3"])
def test_it_picks_the_highest_version_that_runs(tmp_path, newest):
    programs = {
        "bin/python3": "echo 3 99 0",
        "bin/python3.101": "exit 127",  # as a shim does whose version is not selected
        "bin/python3.102-config": "echo 3 102 0",
        "pyenv/versions/3.9.0/bin/python3": "echo 3 9 0",
        newest: "echo 3 100 0",
    }
    for name, code in programs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "PYENV_ROOT": str(tmp_path / "pyenv")}
    assert (
        subprocess.check_output([sys.executable, SCRIPT], env=variables, text=True)
        == f"{tmp_path / newest}\n"
    )
