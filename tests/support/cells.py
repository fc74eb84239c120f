"""An agent that runs its message as a cell, and answers with the cell's result."""

import pytest

from agentfn import SelfReference
from agentfn.testing import Call, ScriptedModel
from support.helpers import make_agent
from support.stores import sql

# Each store and each kind of interpreter once, for tests that take long.
on_two_rigs = pytest.mark.parametrize(
    ("store", "sandbox"),
    [("sqlite", "plain"), pytest.param("postgres", "sandboxed", marks=pytest.mark.live)],
    indirect=True,
)


def obey(request):
    messages = [m for m in request.messages if isinstance(m["content"], str) and m["content"][:1] != "<"]
    if (last := messages[-1])["role"] == "tool":
        return last["content"]
    return Call("reset_repl") if last["content"] == "reset" else Call("execute_code", code=last["content"])


def coder(repl, store=None, *tools, **options):
    """With a `store` it has memory, through a connection of its own, as another process would."""
    memory = {"self_reference": SelfReference(store)} if store else {}
    return make_agent(ScriptedModel(obey, chunk_size=10**6), *repl.toolset, *tools, **memory, **options)


async def ask(agent, code, *history, **options):
    return (await agent.run(code, *history, **options)).response


async def value(agent, code, *history, **options):
    answer = await ask(agent, code, *history, **options)
    assert "value:\n" in answer, answer
    return answer.rpartition("value:\n")[2]


def stored_pieces(store):
    """The size of each piece of the saved states."""
    return dict(sql(store, "SELECT key || name || piece, length(data) FROM agentfn_state_pieces"))
