"""A credential in a request field or a provider's tool goes only to the host that it was written for."""

from contextlib import closing

import pytest

from agentfn import Fallback, Hooks, ProviderTool
from support.helpers import collect, make_agent
from support.providers.server import Server, error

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
