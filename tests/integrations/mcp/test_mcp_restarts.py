"""MCP servers that restart, die, hang or forget a session."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlsplit

import pytest

from agentfn import AbortSignal, MCPToolset, SelfReference, ToolError
from agentfn.integrations.mcp import toolsets_from_config
from agentfn.testing import Call, ScriptedModel
from support.clock import skip_ahead
from support.helpers import collect, eventually, make_agent, other_tasks
from support.mcp_helpers import HEADERS, Scripted, config, listening, names, run, stdio
from support.providers.server import KEY

ADD = Call("add", a=1, b=1)


async def kill(tool):
    """End the scripted server's process while no call is under way."""
    pid = json.loads(await tool.run())["pid"]
    os.kill(pid, signal.SIGKILL)

    def is_gone():
        with suppress(ProcessLookupError):
            return os.kill(pid, 0)
        return True

    await eventually(is_gone)
    await eventually(lambda: not other_tasks())  # the session has seen the end, and has closed


@pytest.mark.parametrize("transport", ["http", "sessions", pytest.param("sse", marks=pytest.mark.long)])
@pytest.mark.slow
async def test_a_server_that_restarts_is_used_again(transport, tmp_path):
    log = tmp_path / "log"
    async with AsyncExitStack() as stack:
        with listening(transport) as url:
            path = config(tmp_path, s={"type": transport, "url": url, "headers": HEADERS})
            tools = await stack.enter_async_context(toolsets_from_config(path))
        with listening(transport, urlsplit(url).port):
            outputs = await run(tools, [ADD] * 3, Call("die", log=str(log)), ADD)
            assert outputs.results[:3] == ["2"] * 3
            assert "outcome is unknown" in outputs.results[3]
            assert outputs.results[4].startswith("Error: the connection to the MCP server s is lost")
        down = await run(tools, ADD)
        assert ("was not run" in down.results[0], down.text) == (True, "done")
        with listening(transport, urlsplit(url).port):
            assert await tools[0].run(a=1, b=2) == "3"
    assert log.read_text() == "called\n"
    await eventually(lambda: not other_tasks())


@pytest.mark.parametrize("lost", [[404], [400, "Bad Request: No valid session ID provided"]])
async def test_calls_that_find_the_session_lost_share_a_new_one_and_run_once(tmp_path, lost, caplog):
    scripted = Scripted(tmp_path, "echo")
    with scripted.listening() as url:
        async with MCPToolset.http(url) as mcp:
            (echo,) = mcp.toolset
            scripted.set("echo", session="2", lost=lost)
            results = await asyncio.gather(*(echo.run(n=n) for n in range(8)))
    assert [json.loads(result)["arguments"]["n"] for result in results] == list(range(8))
    assert (scripted.count("initialize"), scripted.count("tools/call")) == (2, 8)
    assert [record.name for record in caplog.records] == ["agentfn"]


async def test_any_other_failure_keeps_the_session_and_sends_nothing_again(tmp_path):
    scripted = Scripted(tmp_path, "echo")
    with scripted.listening() as url:
        async with MCPToolset.http(url) as mcp:
            scripted.set("echo", session="2", lost=[502, "Bad Gateway"])
            assert (await run(mcp.toolset, Call("echo"))).results[0].startswith("Error: ")
            scripted.set("echo")
            await mcp.toolset[0].run()
    assert (scripted.count("initialize"), scripted.count("tools/call")) == (1, 1)


async def test_a_refused_call_names_its_status_and_what_the_server_asks_for(tmp_path):
    scripted = Scripted(tmp_path, "echo")
    in_words = json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Slow down."}})
    scope = {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="files:write"'}
    cases = [
        ([401, KEY, {}], "HTTP 401.* not run.* credentials"),
        ([403, "", scope], "HTTP 403.* not run.* scope files:write"),
        ([429, in_words, {"Retry-After": "7"}], "HTTP 429.* not run.* 7 s.*Slow down"),
        ([503, "<html>", {}], "HTTP 503.* outcome is unknown"),
    ]
    with scripted.listening() as url:
        async with MCPToolset.http(url) as mcp:
            for refusal, words in cases:
                scripted.set("echo", refusal=refusal)
                with pytest.raises(ToolError, match=words) as raised:
                    await mcp.toolset[0].run()
                assert KEY not in str(raised.value)
        assert (scripted.count("initialize"), scripted.count("tools/call")) == (1, len(cases))
        async with toolsets_from_config(config(tmp_path, s={"type": "sse", "url": f"{url}/sse"})) as (echo,):
            scripted.set("echo", refusal=cases[0][0])
            with pytest.raises(ToolError, match=cases[0][1]):
                await echo.run()


async def test_a_process_that_hangs_fails_its_call_and_is_then_replaced(tmp_path):
    scripted = Scripted(tmp_path, "echo")
    async with scripted.stdio() as mcp:
        scripted.set("echo", on_call="hang")
        stuck = asyncio.create_task(run(mcp.toolset, Call("echo")))
        await eventually(lambda: scripted.count("tools/call"))

        async def turn_without_a_list():
            lists = scripted.count("tools/list")
            scripted.set("echo", on_list="hang")
            turn = asyncio.create_task(run(mcp.toolset))
            await eventually(lambda: scripted.count("tools/list") > lists)
            await skip_ahead(61)
            await turn
            scripted.set("echo")
            await mcp.toolset[0].run()
            return scripted.count("initialize")

        assert await turn_without_a_list() == 1  # it may only be busy with the call
        await skip_ahead(600)
        assert "timed out after 600 s" in (await asyncio.wait_for(stuck, 20)).results[0]
        assert await turn_without_a_list() == 2


async def test_an_sse_server_that_refuses_a_message_does_not_leave_the_call_waiting(tmp_path):
    scripted = Scripted(tmp_path, "echo")
    with scripted.listening() as url:
        async with toolsets_from_config(config(tmp_path, s={"type": "sse", "url": f"{url}/sse"})) as (echo,):
            scripted.set("echo", session="2")
            with pytest.raises(ToolError, match="is lost"):
                await asyncio.wait_for(echo.run(), 20)
            assert "pid" in await echo.run()


async def test_a_process_that_dies_in_a_call_is_started_again_without_that_call(tmp_path):
    log = tmp_path / "log"
    async with stdio() as mcp:
        outputs = await run(mcp.toolset, Call("die", log=str(log)), [Call("variable", name="pid")] * 3)
    died, *pids = outputs.results
    assert ("outcome is unknown" in died, log.read_text()) == (True, "called\n")
    assert pids == pids[:1] * 3
    with pytest.raises(ProcessLookupError):
        os.kill(int(pids[0]), 0)


async def test_a_process_that_died_while_idle_starts_in_the_same_directory(tmp_path, monkeypatch):
    scripted, first = Scripted(tmp_path, "echo"), os.getcwd()
    async with scripted.stdio() as mcp:
        await kill(mcp.toolset[0])
        monkeypatch.chdir(tmp_path)
        assert json.loads(await mcp.toolset[0].run())["cwd"] == first


async def test_a_process_that_cannot_start_again_fails_only_its_calls(tmp_path, caplog):
    scripted = Scripted(tmp_path, "echo")
    async with MCPToolset.stdio(sys.executable, *scripted.args, "--api-key", KEY) as mcp:
        tools = mcp.toolset
        await kill(tools[0])
        scripted.set("echo", on_start="exit")
        outputs = await run(tools, Call("echo"))
        assert ("cannot start" in outputs.results[0], outputs.text) == (True, "done")
        assert "cannot start" in caplog.text
        assert KEY not in caplog.text + outputs.results[0]
        scripted.set("echo")
        assert "pid" in (await run(tools, Call("echo"))).results[0]


@pytest.mark.parametrize("fault", ["hang", "fail"])
async def test_a_server_that_gives_no_list_keeps_its_tools_and_its_process(tmp_path, fault, caplog):
    scripted, model = Scripted(tmp_path, "echo"), ScriptedModel(Call("echo"), "one", "two")
    async with scripted.stdio(connect_timeout=None) as mcp:
        agent = make_agent(model, *mcp.toolset)
        scripted.set("echo", on_list=fault)
        assert "pid" in (await collect(agent("go"))).results[0]
        await agent.run("again")
    assert (names(model.requests[-1]), scripted.count("initialize")) == (["echo"], 1)
    assert "the last list stays" in caplog.text
    assert not other_tasks()


async def test_an_abort_while_a_turn_waits_for_the_list_frees_its_key(tmp_path):
    scripted, abort = Scripted(tmp_path, "echo"), AbortSignal()
    async with scripted.stdio() as mcp:
        agent = make_agent(ScriptedModel("ok"), *mcp.toolset, self_reference=SelfReference(":memory:"))
        scripted.set("echo", on_list="hang")
        turn = asyncio.create_task(collect(agent("go", _abort_signal=abort)))
        await eventually(lambda: scripted.count("tools/list") == 2)
        abort.abort()
        assert (await turn).end.extra["aborted"]
    assert (await agent.run("again")).response == "ok"


async def test_leaving_during_a_restart_ends_it(tmp_path):
    scripted = Scripted(tmp_path, "echo")
    async with scripted.stdio() as mcp:
        await kill(mcp.toolset[0])
        scripted.set("echo", on_start="hang")
        waiting = asyncio.create_task(mcp.toolset[0].run())
        await eventually(lambda: scripted.count("initialize") == 2)
    with pytest.raises(ToolError, match="was not run"):
        await waiting
    assert not other_tasks()


async def test_a_server_that_hangs_does_not_hold_up_leaving(tmp_path):
    with Scripted(tmp_path, "echo", on_leave="hang").listening() as url:
        async with MCPToolset.http(url):
            pass
        assert not other_tasks()
