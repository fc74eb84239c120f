"""`@llm_chat` and `@llm_function`. Type checkers read their signatures from `decorators.pyi`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from agentfn.agents.chat import ChatAgent
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.function import FunctionAgent, FunctionSpec
from agentfn.agents.memory import give_store_to_tools
from agentfn.agents.options import CHAT_OPTIONS, FUNCTION_OPTIONS
from agentfn.agents.spec import AgentSpec
from agentfn.models.base import LLM_Interface
from agentfn.models.settings import checked_fields, not_json

S = TypeVar("S", bound=AgentSpec)

_ALL_OPTIONS = CHAT_OPTIONS.by_name | FUNCTION_OPTIONS.by_name
_ADVICE = {
    "retries max_retries num_retries": "Set max_retries on the model, or output_retries on the decorator.",
    "retry_delay context_window": "Set it on the model.",
    "deps_type": "Give tools what they need as deps=..., or with functools.partial.",
    "result_type response_model": "Give @llm_chat a type as output_type, or use @llm_function.",
    "system_prompt description": "Write a docstring, or give instructions=....",
    "hook middleware": "Give objects of Hooks subclasses as hooks=[...].",
    "handoff": "Give @llm_chat other chat agents as handoffs=[...].",
    "model_settings": "Give each setting as a keyword of its own.",
    "max_turns max_iterations max_steps usage_limits": "Use max_tool_calls, or limits=Limits(...).",
    "toolsets mcp_toolsets": "Put tools and other agents in toolkit=[...].",
    "memory checkpointer": "Use self_reference=SelfReference(...).",
    "callbacks verbose": "Read the call's events, or use with_event_observer.",
}
"""For keywords that are options in other agent libraries."""


def llm_chat(llm_interface: LLM_Interface | str, *in_order: Any, **keywords: Any) -> Callable[[Any], Any]:
    """Make a function a conversational agent. Its docstring is the system prompt; its body never runs.

    Args:
        llm_interface: A model, or a name such as "openai/gpt-6-sol".
        **keywords: The options that `using` takes too, such as `toolkit` and `stream`. Any other keyword
            is a request field, such as `max_tokens`, and must be JSON data.
    """
    spec = _spec(ChatSpec, llm_interface, in_order, keywords)
    give_store_to_tools(spec)
    return lambda func: ChatAgent(func, spec)


def llm_function(llm_interface: LLM_Interface | str, *in_order: Any, **keywords: Any) -> Callable[[Any], Any]:
    """Have a model compute a function. The docstring is the task, the return annotation the result's type.

    Args:
        llm_interface: A model, or a name such as "openai/gpt-6-sol".
        **keywords: The options that `using` takes too, such as `toolkit` and `output_retries`. Any other
            keyword is a request field, such as `max_tokens`, and must be JSON data.
    """
    spec = _spec(FunctionSpec, llm_interface, in_order, keywords)
    return lambda func: FunctionAgent(func, spec)


def _spec(kind: type[S], model: Any, in_order: tuple[Any, ...], keywords: dict[str, Any]) -> S:
    if inspect.isfunction(model):
        raise TypeError("the decorator needs a model, as in @llm_chat('openai/gpt-6-sol')")
    if len(in_order) > len(kind.POSITIONAL):
        raise TypeError(f"after the model, only {', '.join(kind.POSITIONAL)} can be given by position")
    options = dict(zip(kind.POSITIONAL, in_order, strict=False), llm_interface=model)
    fields = checked_fields(keywords.pop("fields", {}))
    for name, value in keywords.items():
        if name in options or (name in fields and name not in kind.OPTIONS.by_name):
            raise TypeError(f"{name} is given twice")
        if name in kind.OPTIONS.by_name:
            options[name] = value
        else:
            _check_request_keyword(name, value)
            fields[name] = value
    return kind.decorated(options | {"fields": fields})


def _check_request_keyword(name: str, value: Any) -> None:
    """A keyword that is no option is a request field, unless it looks like a mistake."""
    if name in _ALL_OPTIONS or name.startswith("_"):
        raise TypeError(f"{name} is not an option of this decorator")
    if value is None or not (advice := _advice(name)):
        return
    if not_json(value):
        raise TypeError(f"{name} is no option, and its value is not JSON data. {advice}")
    warnings.warn(
        f"{name} is sent to the provider. {advice} To send it on purpose, put it in fields=.", stacklevel=4
    )


def _advice(name: str) -> str | None:
    import difflib

    if known := next((advice for names, advice in _ADVICE.items() if name in names.split()), None):
        return known
    meant = difflib.get_close_matches(name, _ALL_OPTIONS, n=1, cutoff=0.8)
    return f"Did you mean {meant[0]}?" if meant else None
