"""Running the programs in examples/ against the scripted server."""

import os
import subprocess
import sys

from support.paths import ROOT
from support.providers.server import KEY

EXAMPLES = ROOT / "examples"


def environment(server):
    return os.environ | {"AGENTFN_MODEL": "openai/x", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}


def run_example(name, server, **variables):
    """What the example printed."""
    command = [sys.executable, EXAMPLES / name]
    done = subprocess.run(command, env=environment(server) | variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
