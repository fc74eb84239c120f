"""The official npm clients of both protocols against a real server. `make web-clients` installs them."""

import json
import subprocess
from pathlib import Path

import page_libraries
import pytest
from helpers import PNG

pytestmark = pytest.mark.live

CLIENTS = {"ag-ui": ("ag-ui.js", ""), "ai 7": ("ai-sdk.js", "ai"), "ai 6": ("ai-sdk.js", "ai-6")}
SCENES = [
    "text",
    "tools",
    "nested",
    "approval",
    "refusal",
    "nested approval",
    "client's tool",
    "approval and client's tool",
    "attachment",
    "edit",
    "retry",
    "error",
    "reconnect",
    "reconnect after the end",
    "steer and abort",
]


@pytest.mark.timeout(60)
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_carries_out(stage, served, client, scene):
    stage.picture = PNG
    orders = {
        "restart": served.restart,
        "drop connections": served.drop_connections,
        "release": stage.released.set,
        "refunds": lambda: stage.refunds,
        "seen": lambda: stage.seen,
        "request": lambda: stage.model.requests[-1].messages,
        "model calls": lambda: len(stage.model.requests),
    }
    script, variant = CLIENTS[client]
    command = ["node", Path(__file__).with_name("web_clients") / script, f"{served.url}/desk", scene, variant]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        try:
            for line in node.stdout:
                print(json.dumps(orders[line.strip()]()), file=node.stdin, flush=True)
            assert node.wait() == 0
        finally:
            node.kill()


def test_the_page_s_libraries_are_those_of_their_packages():
    shipped = {file.name: file.read_bytes() for file in page_libraries.PAGE.glob("vendor-*")}
    assert shipped == page_libraries.files()
