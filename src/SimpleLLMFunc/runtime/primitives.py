"""Packs of functions that cells call."""

from agentfn.repl import PrimitiveContext as PrimitiveCallContext
from agentfn.repl import PrimitivePack

__all__ = ["PrimitiveCallContext", "PrimitivePack"]
