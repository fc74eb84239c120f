"""An agent's tools, by name and as a provider is told of them."""

import warnings
from collections.abc import Iterable
from typing import Any

from agentfn.errors import ConfigError
from agentfn.tools.tool import ProviderTool, Tool, UnusableSchema


class Toolkit:
    """An agent's tools by name, checked once."""

    def __init__(self, tools: Iterable[Tool | ProviderTool] = ()) -> None:
        self.by_name: dict[str, Tool] = {}
        self.provider_tools: list[dict[str, Any]] = []
        """Their definitions."""
        self.definitions: list[dict[str, Any]] = []
        """Of the tools in `by_name`."""
        for item in tools:
            if isinstance(item, ProviderTool):
                self.provider_tools.append(item.definition)
                continue
            if item.name in self.by_name:
                raise ConfigError(f"two tools are named {item.name}; rename one with @tool(name=...)")
            try:
                self.definitions.append(item.definition)
                self.by_name[item.name] = item
            except UnusableSchema as error:  # one odd tool of an MCP server must not take the others down
                warnings.warn(f"{error}. The tool is left out.", stacklevel=4)
