"""The Chat Completions model."""

from agentfn import APIKeyPool as APIKeyPool
from agentfn import OpenAICompatible as OpenAICompatible
