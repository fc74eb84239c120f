"""The official npm clients of both protocols against a real server. `make web-clients` installs them."""

import json
import subprocess

import page_libraries
import pytest

from support.helpers import PNG
from support.mcp_helpers import Hotel, hotel_desk
from support.paths import ROOT
from support.programs.run_page import blocks
from support.rigs.stage import Managed, coding_scene, serving
from support.rigs.typed import Planner

pytestmark = pytest.mark.live

SCRIPTS = ROOT / "tests/support/web_clients"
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
    "coding",
    "attachment",
    "edit",
    "retry",
    "error",
    "reconnect",
    "reconnect after the end",
    "sent again",
    "steer and abort",
    "a manager's decisions",
    "a message that crosses news",
]


@pytest.fixture
def stage(tmp_path):
    tools, scene = coding_scene(tmp_path / "shop")
    (tmp_path / "shop/go").touch()
    (stage := Managed(*tools)).scenes["code"] = scene
    return stage


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("client", ["ag-ui", "ai 7", pytest.param("ai 6", marks=pytest.mark.long)])
def test_a_client_carries_out(stage, served, client, scene):
    stage.picture = PNG
    play(stage, served, client, scene)


@pytest.mark.parametrize("scene", ["grows", "is withdrawn", "outlasts its connection"])
@pytest.mark.parametrize("is_function", [True, False])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_gets_a_typed_value(tmp_path, client, is_function, scene):
    with serving(stage := Planner(is_function), tmp_path / "web.db") as served:
        play(stage, served, client, f"a value {scene}")


def play(stage, served, client, scene):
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
    command = ["node", SCRIPTS / script, f"{served.url}/desk", scene, variant]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:
        try:
            for line in node.stdout:
                print(json.dumps(orders[line.strip()]()), file=node.stdin, flush=True)
            assert node.wait() == 0
        finally:
            node.kill()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_fills_in_an_mcp_server_s_forms(tmp_path, client):
    script, variant = CLIENTS[client]
    with Hotel(tmp_path).listening() as url, hotel_desk(tmp_path / "desk.db", url) as served:
        command = ["node", SCRIPTS / script, f"{served.url}/desk", "forms", variant]
        subprocess.run(command, check=True, stdin=subprocess.DEVNULL, timeout=100)


def test_the_manual_s_javascript_runs(stage, tmp_path):
    ag_ui, ai_sdk = (code for *_, language, code in blocks(ROOT / "docs/guides/web.md") if language == "js")
    without_react = """
        import * as sdk from "ai";
        import { State } from "./stage.js";
        Object.assign(globalThis, sdk);
        const useChat = ({ messages, ...options }) =>
          new sdk.AbstractChat({ ...options, state: Object.assign(new State(), { messages }) });
    """
    stage.scenes["Cancel order 7."] = stage.scenes["refund"]
    with serving(stage, tmp_path / "web.db", authenticate=lambda request: "ann") as served:
        for program in (ag_ui, f"{without_react}{ai_sdk}await chat.sendMessage({{ text: 'Thanks.' }});"):
            program = program.replace("/agents/support", f"{served.url}/desk") + "process.exit(0);"
            command = ["node", "--input-type=module", "--eval", program]
            subprocess.run(command, cwd=SCRIPTS, check=True, stdin=subprocess.DEVNULL)
    assert (stage.refunds, stage.seen[-2:]) == ([(7, "ann")], ["That is settled.", "Thanks."])


def test_the_page_s_libraries_are_those_of_their_packages():
    shipped = {file.name: file.read_bytes() for file in page_libraries.VENDOR.iterdir()}
    assert shipped == page_libraries.files()
