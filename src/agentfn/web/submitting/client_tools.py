"""Checks the tools that a client declares, and runs itself."""

from collections.abc import Iterator
from typing import Any

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import ConfigError
from agentfn.loop.detours.handoffs import Transfer
from agentfn.runs.stored.stored_call import ClientTool
from agentfn.tools.schemas.plain import target_of
from agentfn.web.errors import bad_field

MAX_CLIENT_TOOLS = 128
MAX_SCHEMA_CHARACTERS = 1_000_000
"""For all of a client's tools together, with each `$ref` written out as it is for the model."""


def checked_tools(declared: dict[str, ClientTool]) -> list[ClientTool]:
    """`declared` has each tool under its field in the request."""
    if len(declared) > MAX_CLIENT_TOOLS:
        raise bad_field("tools", f"a client has at most {MAX_CLIENT_TOOLS} tools")
    tools: dict[str, ClientTool] = {}
    total = 0
    for field, tool in declared.items():
        if tool.name in tools:
            raise bad_field(f"{field}.name", "two tools have this name")
        tools[tool.name] = tool
        for size in _sizes(tool.parameters or {}):
            if (total := total + size) > MAX_SCHEMA_CHARACTERS:
                raise bad_field(field, f"the schemas come to over {MAX_SCHEMA_CHARACTERS:,} characters")
        try:
            _ = tool.as_tool().definition
        except ConfigError as error:
            raise bad_field(field, str(error).partition(" Set one with")[0][:300]) from None
    return [*tools.values()]


def check_names(tools: list[ClientTool], spec: ChatSpec) -> None:
    own = {*spec.toolkit.by_name, *(Transfer(target).name for target in spec.handoffs)}
    if taken := [tool.name for tool in tools if tool.name in own]:
        raise bad_field("tools", f"the agent has a tool of its own named {taken[0]}")


def _sizes(root: dict[str, Any]) -> Iterator[int]:
    """Roughly the characters of each value in a schema, as references multiply them."""
    left: list[tuple[Any, tuple[str, ...]]] = [(root, ())]
    while left:
        value, inside = left.pop()
        if isinstance(value, dict):
            yield sum(len(name) + 4 for name in value) + len(inside)
            left += [(item, inside) for item in value.values()]
            if (target := target_of(root, reference := value.get("$ref", ""))) and reference not in inside:
                left.append((target, (*inside, reference)))
        elif isinstance(value, list):
            yield len(value) ** 2 // 10  # the items of some lists are compared with each other
            left += [(item, inside) for item in value]
        else:
            yield len(str(value)) + 1
