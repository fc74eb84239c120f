"""The REPL, the file tools and memory."""

from agentfn import FileToolset, PyRepl, SelfReference, SelfRefSession

__all__ = ["FileToolset", "PyRepl", "SelfRefSession", "SelfReference"]
