"""Events, outputs, abort and the tool emitter."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

import agentfn
from agentfn import AgentError as AgentError
from SimpleLLMFunc.hooks.abort import *
from SimpleLLMFunc.hooks.event_emitter import *
from SimpleLLMFunc.hooks.events import *
from SimpleLLMFunc.hooks.stream import *

if not TYPE_CHECKING:  # without the modules' own names, which could hide a program's
    __all__ = [name for name in dir() if name in agentfn.__all__]
