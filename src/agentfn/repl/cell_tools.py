"""The host's side of a cell's `tools`."""

from typing import Any

from agentfn.errors import ConfigError, ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.tool_calls.inner_call import InnerCall
from agentfn.loop.tool_calls.wrapping import run_in_time
from agentfn.messages.jsontext import decode
from agentfn.repl.signatures import Signatures
from agentfn.tools.call_context import CallContext
from agentfn.tools.context import ToolEventEmitter, call_context_of, context_at
from agentfn.tools.tool import Tool, needs_approval
from agentfn.tools.toolkit import OuterTool, Toolkit, toolkit_of


def checked_toolkit(given: Any) -> Toolkit:
    toolkit = toolkit_of(given, "tools")
    if toolkit.provider_tools:
        raise ConfigError("a cell cannot call a ProviderTool: put it in the agent's toolkit")
    if external := [name for name, tool in toolkit.by_name.items() if tool.external]:
        raise ConfigError(
            f"a cell cannot pause for the external tool {external[0]}: put it in the agent's toolkit"
        )
    return toolkit


class CodeTool(OuterTool):
    """`execute_code`, where cells have tools."""

    def guidance(self) -> list[str]:
        return [*super().guidance(), *Signatures(self.inner).prompt_lines()]


async def offered_tools(toolkit: Toolkit, owner: object, call_context: CallContext) -> Signatures:
    """A cell's tools: those that the turn offered its model. If it offered none, they are worked out now."""
    offered = call_context.turn.toolkit.by_name if isinstance(call_context, TurnCallContext) else {}
    for tool in offered.values():
        if isinstance(tool, CodeTool) and getattr(tool.func, "__self__", None) is owner:
            return Signatures(tool.inner)
    return Signatures(await toolkit.offered(lambda: context_at(call_context)))


async def call_tool(
    tools: Signatures, name: str, args: list[Any], kwargs: dict[str, Any], emitter: ToolEventEmitter
) -> Any:
    """Gives what a model would get, but with JSON decoded."""
    if name == tools.finder:
        return tools.search([*args, *kwargs.values()])
    tool, arguments = tools.bind(name, args, kwargs)
    if isinstance(call_context := call_context_of(emitter), TurnCallContext):
        result = await InnerCall(call_context, tool, arguments).result()
    else:
        arguments = tool.validate(arguments)
        if await needs_approval(tool.requires_approval, arguments):
            raise ToolError("this call needs approval, and outside a turn there is nobody to ask.")
        result = await run_in_time(tool, arguments, _OutsideTurn(emitter, tool))
    if result.files:
        return {"text": result.text, "files": result.files}
    return decode(result.text) if result.is_json else result.text


class _OutsideTurn(CallContext):
    is_inner = True

    def __init__(self, emitter: ToolEventEmitter, tool: Tool) -> None:
        given = call_context_of(emitter)
        self.deps, self.agent_name, self.memory_key = given.deps, given.agent_name, given.memory_key
        self.tool_name, self._emitter = tool.name, emitter

    async def emit(self, event_name: str, data: Any = None) -> None:
        await self._emitter.emit(event_name, data)

    def emit_sync(self, event_name: str, data: Any = None) -> None:
        self._emitter.emit_sync(event_name, data)
