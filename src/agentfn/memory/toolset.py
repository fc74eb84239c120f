"""The tools by which a model uses its memory without a REPL."""

from typing import Any

from agentfn.errors import ConfigError, ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.plugin import Plugin
from agentfn.memory.searching import Passage
from agentfn.storage.experiences import Experience
from agentfn.tools.context import Context, call_context_of
from agentfn.tools.tool import Tool, tool_from


class Recall(Plugin):
    """What the tools need of a turn's memory."""

    @property
    def is_lasting(self) -> bool:
        """False for the key that a stored run has only for its steps."""
        raise NotImplementedError

    async def remember(self, text: str) -> Experience:
        raise NotImplementedError

    async def forget(self, experience_id: str) -> bool:
        raise NotImplementedError

    async def search(self, query: str) -> list[Passage]:
        raise NotImplementedError


def _recall(ctx: Context) -> Recall:
    call_context = call_context_of(ctx)
    for plugin in call_context.turn.plugins if isinstance(call_context, TurnCallContext) else ():
        if isinstance(plugin, Recall) and plugin.is_lasting:
            return plugin
    raise ConfigError(
        f"{ctx.agent_name or 'the caller'} has the tools of memory.toolset, but no memory: "
        "give it self_reference=memory as well"
    )


async def remember(text: str, ctx: Context) -> Experience:
    """Keep a fact or a lesson for later conversations. It then shows in your system prompt, with its id.

    Args:
        text: One sentence that stands alone.
    """
    try:
        return await _recall(ctx).remember(text)
    except ValueError as error:
        raise ToolError(str(error)) from None


async def forget(id: str, ctx: Context) -> str:
    """Drop something that you have remembered.

    Args:
        id: As your system prompt shows it, such as exp_3.
    """
    if not await _recall(ctx).forget(id):
        raise ToolError(f"nothing that you can forget has the id {id!r:.80}.")
    return "It is forgotten."


async def search_conversations(query: str, ctx: Context) -> Any:
    """Search what has been said in this and earlier conversations. Gives the best passages first.

    Args:
        query: Words that the passages may hold.
    """
    return await _recall(ctx).search(query) or "No passage has any of these words."


async def _has_memory(ctx: Context) -> bool:
    """Ends the turn at once if it has none, since a model would only apologise for a failing tool."""
    return bool(_recall(ctx))


def memory_tools() -> list[Tool]:
    tools = [
        tool_from(each, idempotent=True, when=_has_memory)
        for each in (remember, forget, search_conversations)
    ]
    tools[-1].is_private = True  # stored messages may hold what only the model was to see
    return tools
