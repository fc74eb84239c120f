"""MCP, against servers built with the SDK."""

import asyncio
import os
import sys

import pytest

from agentfn import AbortSignal, ConfigError, CustomEvent, MCPToolset, ToolError
from agentfn.integrations.mcp import toolsets_from_config
from agentfn.testing import Call, ScriptedModel
from support.example_programs import run_example
from support.helpers import Outputs, collect, eventually, make_agent, other_tasks
from support.mcp_helpers import HEADERS, STDIO, config, listening, run, stdio
from support.providers.server import KEY, Say, call


@pytest.fixture(scope="module")
def url():
    with listening() as address:
        yield address


@pytest.fixture(params=["stdio", "http"])
def connection(request, url):
    return stdio() if request.param == "stdio" else MCPToolset.http(url, headers=HEADERS)


async def test_every_page_of_tools_reaches_a_strict_provider_and_can_be_called(connection, server):
    async with connection as mcp:
        names = [tool.name for tool in mcp.toolset]
        calls = [("add", {"a": 2, "b": 3}), *((name, {}) for name in names[1:4])]
        outputs = await collect(make_agent(server.script(Say(calls=calls), "ok").model(), *mcp.toolset)("go"))
    assert len(set(names)) == 12
    assert outputs.results == ["5", "dotted", "underscored", "long"]
    assert server.sent["messages"][0]["content"].count("Add with care.") == 1
    assert server.sent["tools"][0]["function"]["description"] == "Add two numbers."
    assert server.sent["tools"][0]["function"]["parameters"]["required"] == ["a", "b"]
    await eventually(lambda: not other_tasks())


async def test_results_errors_and_progress(connection):
    calls = [Call("mixed"), Call("structured"), Call("fail"), Call("add", a="x"), Call("count")]
    async with connection as mcp:
        outputs = await run(mcp.toolset, calls, Call("picture", padding=2 * 2**20))
    mixed, structured, failed, invalid, counted, picture = outputs.results
    assert mixed.splitlines() == [
        "笔记",
        "[Resource report: note://2]",
        "[Left out: audio/wav content that cannot be passed on: Audio(...) is not audio in one of these "
        "formats: wav, aac, mp3, flac, ogg, m4a]",
        "[Left out: image/svg+xml content, which the model cannot read]",
    ]
    assert (structured, counted, picture) == ('{"n":1}', "counted", "a pixel")
    assert failed.startswith("Error: ") and failed.endswith("no such city")
    assert invalid.startswith("Error: ") and "valid integer" in invalid
    assert outputs.history[-2]["content"][-1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    assert [(e.event_name, e.tool_name, e.data) for e in outputs.of(CustomEvent)] == [
        ("mcp_progress", "count", {"progress": n, "total": 3, "message": f"step {n}"}) for n in (1, 2, 3)
    ]


async def test_an_abort_cancels_the_call_on_the_server(connection, tmp_path):
    marker, signal, outputs = tmp_path / "cancelled", AbortSignal(), Outputs()
    async with connection as mcp:
        agent = make_agent(ScriptedModel(Call("hang", marker=str(marker))), *mcp.toolset)
        turn = asyncio.create_task(collect(agent("go", _abort_signal=signal), outputs))
        await eventually(lambda: outputs.of(CustomEvent))
        assert not marker.exists()
        signal.abort()
        assert (await turn).end.extra["aborted"]
        await eventually(marker.exists)
        assert (await run(mcp.toolset, Call("add", a=1, b=1))).results == ["2"]


async def test_prefix_approval_and_timeout(url, tmp_path):
    async with MCPToolset.http(url, HEADERS, prefix="m_", requires_approval=True, timeout=0.05) as mcp:
        calls = [Call("m_add", a=1, b=1), Call("m_hang", marker=str(tmp_path / "x"))]
        outputs = await run(mcp.toolset, calls, _approve=lambda pending: pending.tool_name == "m_hang")
    assert "refused" in outputs.results[0]
    assert "timed out" in outputs.results[1]


async def test_leaving_by_an_exception_keeps_it_and_ends_the_process(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    with pytest.raises(KeyError):
        async with stdio(env={"GIVEN": "yes"}) as mcp:
            variable = mcp.toolset[-1]
            pid, given, secret = [await variable.run(name=name) for name in ("pid", "GIVEN", "HOST_SECRET")]
            raise KeyError
    assert (given, secret) == ("yes", "unset")
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)
    with pytest.raises(ToolError, match="is closed"):
        await variable.run(name="pid")
    with pytest.raises(ConfigError, match="async with"):
        _ = mcp.toolset


async def test_cancelling_the_start_ends_the_process(tmp_path):
    pid = tmp_path / "pid"
    code = f"import os, sys; open({str(pid)!r}, 'w').write(str(os.getpid())); sys.stdin.read()"
    starting = asyncio.create_task(MCPToolset.stdio(sys.executable, "-c", code).__aenter__())
    await eventually(lambda: pid.exists() and pid.read_text())
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not other_tasks()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


async def test_run_sync_inside_the_block_is_an_error_and_not_a_deadlock(url):
    async with MCPToolset.http(url, HEADERS) as mcp:
        with pytest.raises(ConfigError, match="another event loop"):
            make_agent(model := ScriptedModel(Call("add", a=1, b=1), "done"), *mcp.toolset).run_sync("go")
    assert model.requests == []


@pytest.mark.slow
async def test_a_server_that_does_not_start_says_why(url):
    crash = "import os, sys; sys.exit('bad key ' + os.environ['KEY'])"
    with listening() as gone:
        pass
    for connection, cause in [
        (MCPToolset.stdio("no-such-program"), "No such file"),
        (MCPToolset.stdio(sys.executable, "-c", crash, env={"KEY": KEY}), r"It wrote:\nbad key \*\*\*"),
        (MCPToolset.stdio(sys.executable, "-c", "open(0).read()", connect_timeout=0.2), "connect_timeout"),
        (stdio(env={"ENDLESS": "1"}), "limit of 1000 pages"),
        (MCPToolset.http(f"{url}?key={KEY}", {"Authorization": KEY}), "HTTP 401"),
        (MCPToolset.http(f"{gone}?key={KEY}"), "onnect"),
    ]:
        with pytest.raises(ConfigError, match=f"(?s)did not start: .*{cause}") as raised:
            async with connection:
                pass
        assert KEY not in f"{raised.value} {connection!r}"


@pytest.mark.slow
async def test_a_config_file_gives_one_list_with_distinct_names(url, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "token")
    headers = {"Authorization": "Bearer ${TOKEN}"}
    with listening("sse") as old:
        path = config(
            tmp_path,
            local=STDIO | {"env": {"MODE": "${UNSET_MODE:-快}"}, "autoApprove": []},
            remote={"type": "http", "url": url, "headers": headers},
            old={"type": "sse", "url": old, "headers": headers},
            off={"command": "no-such-program", "disabled": True},
        )
        async with toolsets_from_config(path) as tools:
            calls = [Call("local_variable", name="MODE"), Call("remote_add", a=1, b=2), Call("old_count")]
            assert (await run(tools, calls)).results == ["快", "3", "counted"]
    assert len({tool.name for tool in tools}) == 36


async def test_names_are_kept_unless_they_clash(url, tmp_path):
    path = config(tmp_path, s={"url": url, "headers": HEADERS})
    async with toolsets_from_config(path, taken=["add", "fail", "s_fail"]) as tools:
        assert {"s_add", "s_s_fail", "count"} <= {tool.name for tool in tools}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, "bad: a server needs a command or a url"),
        ({"command": "x", "args": "a b"}, r"bad: Expected `array`, got `str` - at `\$.args`"),
        ({"command": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"url": "mcp.invalid"}, "http:// or https://"),
        ({"url": "http://mcp.invalid", "headers": {"X-Key": f"{KEY}\n"}}, "X-Key must be ASCII on one line"),
        ({"command": "no-such-program"}, "server bad did not start"),
    ],
)
async def test_a_bad_entry_is_named(url, tmp_path, entry, cause):
    with pytest.raises(ConfigError, match=cause):
        async with toolsets_from_config(config(tmp_path, good={"url": url, "headers": HEADERS}, bad=entry)):
            pass
    await eventually(lambda: not other_tasks())


async def test_a_file_without_servers_is_an_error(tmp_path):
    (tmp_path / "mcp.json").write_text("[]")
    with pytest.raises(ConfigError, match="mcpServers"):
        async with toolsets_from_config(tmp_path / "mcp.json"):
            pass


@pytest.mark.slow
def test_the_example(server):
    server.script(call("stock", item="bolt"), "There are 120.")
    assert "There are 120." in run_example("mcp_agent.py", server)
    assert server.sent["messages"][-1]["content"] == "120"
