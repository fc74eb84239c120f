"""A tool's line to the event stream."""

from agentfn import ToolEventEmitter as ToolEventEmitter
