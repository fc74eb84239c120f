"""Every name and signature that a release had is still there. The listings are never regenerated."""

import os
import shutil
from pathlib import Path

import pytest
from helpers import run_python
from public_api import breaks, listing, read

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests/released"


@pytest.mark.parametrize("file", sorted(RELEASED.iterdir()), ids=lambda file: file.stem)
def test_nothing_that_was_released_is_broken(file):
    assert list(breaks(read(file.read_text()), listing())) == []


# The text to replace, its replacement, the files in a copy of the source, and the report that must follow.
BREAKS = [
    ("load_models", "read_models", "**/*.py", "agentfn.load_models function: is gone"),
    ("root_only", "roots", "**/*.py", "agentfn.events_only function: root_only is gone"),
    ("is_aborted", "stopped", "**/*.py", "agentfn.AbortSignal attributes: is_aborted is gone"),
    ("self.requests", "self.seen", "**/*.py", "agentfn.testing.ScriptedModel attributes: requests is gone"),
    ("fork_seq", "fork_number", "**/*.py", "agentfn.EventOrigin attributes: fork_seq is gone"),
    ("def close(", "async def close(", "**/pyrepl.py", "agentfn.PyRepl.close method: is gone"),
    ("AgentError, ValueError", "AgentError", "**/*.py", "agentfn.ConfigError bases: ValueError is gone"),
    ("REACT_END = auto()", "REACT_END = 'end'", "**/*.py", "enum: REACT_END='react_end' is gone"),
    ("concurrency: int = 8", "concurrency: int = 9", "**/*.py", "the default of concurrency is now 9"),
    ("run_sync", "run_blocked", "**/*.py", "@llm_chat.run_sync method: is gone"),
    ("too_long_to_file", "spill", "**/*.py", "@llm_function keywords: _too_long_to_file is gone"),
    ('"--yes"', '"--always"', "**/*.py", "agentfn chat flags: --yes is gone"),
    ('"--store",', '"--store", required=True,', "**/*.py", "memory list command: store is now required"),
    ('("export",', '("dump",', "**/*.py", "agentfn memory export command: is gone"),
    ('"SelfRefSession", ', "", "**/builtin.py", "SimpleLLMFunc.builtin.SelfRefSession is: is gone"),
    ("\notel = ", "\ntracing = ", "pyproject.toml", "pip extras: otel is gone"),
]


def test_each_kind_of_break_is_found_in_the_source(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for old, new, files, _ in BREAKS:
        for file in tmp_path.glob(files):
            file.write_text(file.read_text().replace(old, new))
    program = """
        import pathlib, sys
        from public_api import breaks, listing, read
        print(*breaks(read(pathlib.Path(sys.argv[1]).read_text()), listing()), sep="\\n")
    """
    path = os.pathsep.join([str(tmp_path / "src"), str(ROOT / "scripts")])
    done = run_python(program, RELEASED / "0.1.0.txt", env=os.environ | {"PYTHONPATH": path})
    assert [report for *_, report in BREAKS if report not in done.stdout] == [], done.stderr


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(a, b=1)", "(a=0, b=1, c=2, *more, d=3, **rest)", []),
        ("(a, /, *, b, c=1)", "(renamed, c=1, b=2)", []),
        ("(a, b=1, **rest)", "(a, **rest)", ["b is gone"]),
        ("(a)", "(b)", ["a is gone", "b is now required"]),
        ("(a, b)", "(b, a)", ["a has lost its position", "b has lost its position"]),
        ("(a, b=1)", "(a, c=0, b=1)", ["b has lost its position"]),
        ("(a, b=1)", "(a, *, b=1)", ["b has lost its position"]),
        ("(a)", "(a, /)", ["a is gone", "a is now required"]),
        ("(a=1)", "(a)", ["a is now required"]),
        ("(a)", "(a, *, b)", ["b is now required"]),
        ("(a=1)", "(a=None)", ["the default of a is now None"]),
        ("(*more, **rest)", "()", ["more is gone", "rest is gone"]),
        ("one two", "one three two", []),
    ],
)
def test_additions_pass_and_other_changes_do_not(old, new, expected):
    assert list(breaks({"f": old}, {"f": new, "added": "()"})) == [f"f: {each}" for each in expected]
