"""The interface of a model."""

from agentfn import LLM_Interface as LLM_Interface
