"""Checking a page of the manual in a process of its own."""

import os
import subprocess
import sys

from support.paths import PROGRAMS


def faults_of(page, directory, **variables):
    """What running the page reports, which is nothing if it passes."""
    keys = {"OPENAI_API_KEY": "unused", "ANTHROPIC_API_KEY": "unused", "PYTEST_ADDOPTS": "-p no:asyncio"}
    done = subprocess.run(
        [sys.executable, PROGRAMS / "run_page.py", page],
        cwd=directory,
        env=os.environ | keys | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return done.stderr + (f"exit status {done.returncode}" if done.returncode else "")
