"""Models."""

from agentfn import AnthropicCompatible as AnthropicCompatible
from agentfn import APIKeyPool as APIKeyPool
from agentfn import LLM_Interface as LLM_Interface
from agentfn import OpenAICompatible as OpenAICompatible
from agentfn import OpenAIResponsesCompatible as OpenAIResponsesCompatible
