"""Tools."""

from agentfn import Tool as Tool
from agentfn import tool as tool
