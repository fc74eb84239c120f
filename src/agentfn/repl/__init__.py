"""A Python interpreter in a child process, as a tool."""

from agentfn.repl.packs import PrimitiveContext, PrimitivePack
from agentfn.repl.pyrepl import PyRepl
from agentfn.repl.sandbox.settings import Sandbox

__all__ = ["PrimitiveContext", "PrimitivePack", "PyRepl", "Sandbox"]
