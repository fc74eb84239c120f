"""`agentfn worker` as a process: signals, failover and the example."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from agentfn import LLMCallErrorEvent
from agentfn.integrations.temporal import RemoteAgent
from support.example_programs import EXAMPLES, environment, run_example
from support.helpers import Outputs, collect, eventually, run_python
from support.paths import PROGRAMS, ROOT, program
from support.programs.run_page import blocks
from support.programs.shared_agent import echo
from support.programs.shop_agent import shop
from support.providers.server import HANG, Say, call
from support.rigs.cluster import Workers, assert_whole, sql
from support.rigs.postgres import PASSWORD, free_port

pytestmark = pytest.mark.live

SHOP = f"{PROGRAMS}/shop_agent.py:shop"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


@pytest.fixture
def workers(temporal, url, server, ledger):
    with Workers(SHOP, temporal, url, "--drain-seconds", 14, **environment(server), LEDGER=ledger) as workers:
        yield workers


@pytest.fixture
def remote(temporal, url):
    return RemoteAgent(shop, temporal=temporal, memory=url, heartbeat_timeout=3)


async def test_sigterm_lets_a_short_turn_finish_and_hands_a_long_one_over(server, workers, remote, ledger):
    def reply(request):
        _, order, *rest = request.json["messages"]
        return "done" if rest else call("charge", seconds=float(order["content"]))

    server.script(reply)
    worker = workers.start()
    # Turns are handed over from 7 s after the signal, and cut off at 14 s.
    short, long = (asyncio.create_task(collect(remote(seconds))) for seconds in ("1", "10"))
    await eventually(lambda: len(ledger.read_text().splitlines()) == 2)
    worker.terminate()
    assert (await asyncio.to_thread(worker.wait), (await short).text, long.done()) == (0, "done", False)
    workers.start()
    assert_whole(outputs := await long)
    assert (outputs.results, outputs.of(LLMCallErrorEvent)) == (["charged in attempt 1"], [])
    assert "Traceback" not in worker.log.read_text()


def test_sigterm_gets_through_while_the_event_loop_sleeps(temporal, url, server, tmp_path):
    # On another thread, the signal does not itself interrupt the loop's wait.
    (tmp_path / "mine.py").write_text(
        "import os, signal, threading, time\n"
        "from agentfn import llm_chat\n"
        "def stop_when_told():\n"
        "    while not os.path.exists(__file__ + '.stop'):\n"
        "        time.sleep(0.5)\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
        "threading.Thread(target=stop_when_told, daemon=True).start()\n"
        "@llm_chat('openai/x')\n"
        "def helper(message: str, history=None):\n"
        "    'Help.'\n"
    )
    with Workers(f"{tmp_path}/mine.py:helper", temporal, url, **environment(server)) as workers:
        worker = workers.start()
        (tmp_path / "mine.py.stop").touch()
        assert worker.wait() == 0


async def test_a_frozen_worker_cannot_write_when_it_wakes(server, workers, remote, ledger, url):
    server.script(call("price", item=1, seconds=1), "done")
    frozen = workers.start()
    turn = asyncio.create_task(collect(remote("go")))
    await eventually(ledger.read_text)
    frozen.send_signal(signal.SIGSTOP)
    workers.start()
    await eventually(lambda: len(ledger.read_text().splitlines()) == 2)
    frozen.send_signal(signal.SIGCONT)  # its tool returns first
    assert_whole(outputs := await turn)
    frozen.terminate()
    assert await asyncio.to_thread(frozen.wait) == 0
    assert "attempt 1" not in outputs.results[0]
    assert sql(url, "SELECT count(*) FROM agentfn_steps WHERE step LIKE '%tool_finished%'") == [(1,)]
    assert len(server.requests) == 2


async def test_a_kill_in_mid_reply_shows_as_a_retried_model_call(server, workers, remote):
    server.script(Say("Half of it", stop_after=2, then=HANG), "All of it")
    doomed, outputs = workers.start(), Outputs()
    turn = asyncio.create_task(collect(remote("go"), outputs))
    await eventually(lambda: "llm_chunk_arrive" in outputs.types)
    doomed.kill()
    workers.start()
    assert_whole(await turn)
    (retry,) = outputs.of(LLMCallErrorEvent)
    assert (retry.extra["failover"], outputs.text) == (True, "All of it")


async def test_a_client_and_a_worker_that_import_one_agent_agree_on_its_hooks(temporal, url):
    with Workers(f"{PROGRAMS}/shared_agent.py:echo", temporal, url) as workers:
        workers.start()
        assert (await RemoteAgent(echo, temporal=temporal, memory=url).run("go")).response == "go (seen)"


def test_the_example(temporal, url, server):
    server.script(call("stock", item="bolt"), "There are 120.")
    with Workers(f"{EXAMPLES}/remote_agent.py:clerk", temporal, url, **environment(server)) as workers:
        workers.start()
        printed = run_example("remote_agent.py", server, TEMPORAL_ADDRESS=temporal, AGENTFN_MEMORY=url)
    assert printed == "stock({'item': 'bolt'}) -> 120\nThere are 120.\n"


def test_the_guide_to_production(temporal, url, server, tmp_path):
    code = {directive: text for directive, _, _, text in blocks(ROOT / "docs/guides/production.md")}
    (tmp_path / "support.py").write_text(code["file"])
    server.script(call("refund", order=42), lambda request: request.json["input"][-1]["output"])
    variables = os.environ | {"TEMPORAL_ADDRESS": temporal, "AGENTFN_MEMORY": url, "OPENAI_API_KEY": ""}
    file = tmp_path / "support.py"
    with Workers(f"{file}:support", temporal, url, f"--setup={file}:setup", **environment(server)) as workers:
        workers.start()
        done = run_python(code["live"], cwd=tmp_path, env=variables)
    assert (done.stdout, done.stderr) == ("Order 42 is refunded to ann.\n", "")


def test_a_worker_that_cannot_start_says_why_in_one_line(temporal, url):
    nowhere = f"127.0.0.1:{free_port()}"
    for arguments, words in [
        (["--temporal", "", "--memory", url], "needs --temporal"),
        (["--temporal", nowhere, "--memory", url], f"cannot be reached at {nowhere}"),
        (["--temporal", temporal, "--memory", "memory.db"], "postgresql://"),
        (["--temporal", temporal, "--memory", url + "_missing"], "does not exist"),
        (["--temporal", temporal, "--memory", url, "--concurrency", "0"], "concurrency"),
        (["--temporal", temporal, "--memory", url, "--setup", f"{SHOP}s"], "has no function shops"),
    ]:
        command = [sys.executable, "-m", "agentfn", "worker", SHOP, *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (1, 1, True), done.stderr
        assert PASSWORD not in done.stderr


def test_the_command_loads_without_the_extra_and_names_it():
    done = run_python(
        "import sys; sys.modules['temporalio'] = None; from agentfn.cli import main; main()",
        "worker",
        "a.py:b",
    )
    assert 'pip install ".[temporal]"' in done.stderr


@pytest.mark.timeout(240)
@pytest.mark.long
def test_failover_in_short():
    options = ["--turns=36", "--kills=2", "--heartbeat=3", "--concurrency=3"]
    done = subprocess.run([*program("failover"), *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
