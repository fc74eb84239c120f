"""`@llm_chat` and `@llm_function`. Type checkers read their signatures from `decorators.pyi`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from agentfn.agents.chat import ChatAgent
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.function import FunctionAgent
from agentfn.agents.function_spec import FunctionSpec
from agentfn.agents.memory import give_store_to_tools
from agentfn.agents.request_keywords import check_request_keyword
from agentfn.agents.spec import AgentSpec
from agentfn.models.base import LLM_Interface
from agentfn.models.settings import checked_fields

S = TypeVar("S", bound=AgentSpec)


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
            check_request_keyword(name, value)
            fields[name] = value
    return kind.decorated(options | {"fields": fields})
