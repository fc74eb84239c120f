"""The interface of a model."""

from agentfn import LLM_Interface

__all__ = ["LLM_Interface"]
