"""A credential goes only to the host that it was written for."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentfn import Fallback, Hooks, ProviderTool
from support.helpers import collect, make_agent
from support.providers.server import KEY, Server, error

SECRET = "made-up-secret-1234"
FIELDS = {
    "extra_headers": {"Gateway-Auth": SECRET, "X-Title": "Shop"},
    "extra_query": {"key": SECRET},
    "extra_body": {"api_key": SECRET},
}
MCP = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.example", "authorization": SECRET}


@pytest.fixture
def other():
    with closing(Server()) as running:
        yield running.script(lambda _: "ok")


def agent_of(model, **options):
    return make_agent(model, ProviderTool(MCP), ProviderTool({"type": "web_search"}), **FIELDS, **options)


async def test_a_fallback_at_another_host_gets_no_credential(server, other):
    server.script(lambda _: error(500))
    at_home = server.model("responses", max_retries=1), server.model("responses", max_retries=1)
    model = Fallback(*at_home, other.model("responses"))
    outputs = await collect(agent_of(model)("go"))
    assert [str(request).count(SECRET) for request in server.requests] == [4, 4]
    assert (other.requests[0].headers["x-title"], other.sent["tools"]) == ("Shop", [{"type": "web_search"}])
    assert [each["name"] for each in outputs.left_out] == ["Gateway-Auth", "key", "api_key", "mcp"]

    await model.chat(messages=[{"role": "user", "content": "go"}], tools=[MCP], **FIELDS)
    assert SECRET not in str(other.requests)


async def test_a_hook_s_model_gets_only_the_hook_s_credentials(server, other):
    class Reroute(Hooks):
        def before_model(self, ctx, request):
            request.model = other.model("responses")
            request.fields["extra_headers"] = request.fields["extra_headers"] | {"Other-Auth": "its-own-key"}

    await agent_of(server.model("responses"), hooks=[Reroute()]).run("go")
    assert (SECRET in str(other.requests), other.requests[0].headers["other-auth"]) == (False, "its-own-key")


async def test_threads_never_send_parts_of_each_other_s_requests(server, other):
    """A garbage collection lets another thread run, even in the middle of writing a request's headers."""
    ours = make_agent(server.script("ok", "ok").model())
    theirs = make_agent(other.model("anthropic", keys=["their-own-key"]))
    our_thread, thresholds, kept = threading.current_thread(), gc.get_threshold(), []

    def interrupt(phase, _):
        if phase == "stop" and threading.current_thread() is our_thread:
            if sys._getframe(1).f_globals.get("__package__") == "aiohttp":
                pool.submit(theirs.run_sync, "go").result()
            kept.extend([set(), set()])  # so that the next new object starts another collection

    await ours.run("go")  # connected already, so that few collections fall inside aiohttp
    with ThreadPoolExecutor(1) as pool:
        gc.callbacks.append(interrupt)
        gc.set_threshold(1, 10**9)
        try:
            await ours.run("go")
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(interrupt)
    assert [(each.path, each.key) for each in server.requests] == [("/v1/chat/completions", KEY)] * 2
    assert {(each.path, each.key) for each in other.requests} == {("/v1/messages", "their-own-key")}
