"""Where things are in the checkout."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests/formats"
PROGRAMS = ROOT / "tests/support/programs"


def program(name):
    """The command that runs one of `PROGRAMS` with warnings shown, and lets it import `support`."""
    start = f"import runpy, sys; sys.path.insert(0, {str(ROOT / 'tests')!r}); "
    start += f"runpy.run_module('support.programs.{name}', run_name='__main__', alter_sys=True)"
    return [sys.executable, "-W", "default", "-c", start]
