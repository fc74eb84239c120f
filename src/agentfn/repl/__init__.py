"""A Python interpreter in a child process, as a tool."""

from agentfn.repl.packs import PrimitiveContext, PrimitivePack
from agentfn.repl.pyrepl import PyRepl

__all__ = ["PrimitiveContext", "PrimitivePack", "PyRepl"]
