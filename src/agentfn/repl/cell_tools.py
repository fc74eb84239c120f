"""The host's side of a cell's `tools`."""

from functools import cached_property
from typing import Any

from agentfn.errors import ConfigError, ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.tool_calls.inner_call import InnerCall
from agentfn.loop.tool_calls.wrapping import run_in_time
from agentfn.messages.jsontext import decode
from agentfn.repl.signatures import Signatures
from agentfn.tools.call_context import CallContext
from agentfn.tools.context import ToolEventEmitter, call_context_of, context_at
from agentfn.tools.results import Result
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


class CellTools:
    """The tools that one cell can call."""

    def __init__(self, toolkit: Toolkit, emitter: ToolEventEmitter) -> None:
        self._toolkit, self._emitter = toolkit, emitter
        self._call_context = call_context_of(emitter)

    async def choose(self, owner: object) -> None:
        """Use the tools that the turn offered its model. If it offered none, work them out now."""
        call_context = self._call_context
        offered = call_context.turn.toolkit.by_name if isinstance(call_context, TurnCallContext) else {}
        for tool in offered.values():
            if isinstance(tool, CodeTool) and getattr(tool.func, "__self__", None) is owner:
                self._toolkit = tool.inner
                return
        self._toolkit = await self._toolkit.offered(lambda: context_at(call_context))

    @cached_property
    def _signatures(self) -> Signatures:
        return Signatures(self._toolkit)

    async def call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name == self._signatures.finder:
            return self._signatures.search([*args, *kwargs.values()])
        tool, arguments = self._signatures.bind(name, args, kwargs)
        if isinstance(self._call_context, TurnCallContext):
            return _as_data(await InnerCall(self._call_context, tool, arguments).result())
        arguments = tool.validate(arguments)
        if await needs_approval(tool.requires_approval, arguments):
            raise ToolError("this call needs approval, and outside a turn there is nobody to ask.")
        return _as_data(await run_in_time(tool, arguments, _OutsideTurn(self._emitter, tool)))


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


def _as_data(result: Result) -> Any:
    """A tool's result as data: what a model would get, but with JSON decoded."""
    if result.files:
        return {"text": result.text, "files": result.files}
    return decode(result.text) if result.is_json else result.text
