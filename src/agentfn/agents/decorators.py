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
    '''Make a function a chat agent. Its docstring is the system prompt, and its body never runs.

    ```python
    @llm_chat("openai/gpt-6-sol", toolkit=[get_weather])
    async def assistant(message: str, history: list | None = None) -> None:
        """Help with travel plans."""

    result = await assistant.run("Is it raining in Oslo?")
    print(result.response)  # result.messages is the history for the next call
    ```

    A call is one turn: the model answers, and calls tools as it needs to. `run` gives the result, and
    `async for output in assistant(...)` yields each event on the way. A parameter named `history` or
    `chat_history` takes the earlier messages, and the others make up the user's message.

    The keywords below are the common options. One that is no option, such as `max_tokens`, is sent to the
    provider as a request field.

    Args:
        llm_interface: A model, or a name such as "openai/gpt-6-sol".
        toolkit: The functions, tools and other agents that the model may call.
        max_tool_calls: How many tool calls one turn may make. It is 200 by default, and None is no limit.
        stream: Send the model's text as events while it is being written. It is off by default.
        output_type: The type of the answer, which is then a validated value in place of text.
        self_reference: A `SelfReference` that stores the conversation, so that calls need no history.
        self_reference_key: The conversation's name in that store. By default it is the agent's name.
        approve: A function that decides on calls which need approval, or `LATER` to pause the turn.
        handoffs: Other chat agents to which the model may pass the turn.
        hooks: `Hooks` objects, which check or change messages, requests, tool calls and answers.
        limits: The `Limits` on what one turn may spend.
        user_id: The user for whom the turn works, who has memory of their own. Usually `using` sets it.
        deps: Any object, which tools and hooks read as `ctx.deps`. It is never sent or stored.
        template_params: The values for `{name}` fields in the docstring.
    '''
    spec = _spec(ChatSpec, llm_interface, in_order, keywords)
    give_store_to_tools(spec)
    return lambda func: ChatAgent(func, spec)


def llm_function(llm_interface: LLM_Interface | str, *in_order: Any, **keywords: Any) -> Callable[[Any], Any]:
    '''Have a model compute a function. The docstring is the task, the return annotation the result's type.

    ```python
    @llm_function("openai/gpt-6-sol")
    async def keywords(text: str) -> list[str]:
        """Give the three main keywords of the text."""
        raise NotImplementedError  # for type checkers: the body never runs

    words = await keywords("Sales of bolts have doubled.")
    ```

    The return type is anything that Pydantic can validate. A plain `def` gives a blocking function. A call
    raises `OutputError` if the model gives no valid value, and `Aborted` if it is stopped first.

    The keywords below are the common options. One that is no option, such as `max_tokens`, is sent to the
    provider as a request field.

    Args:
        llm_interface: A model, or a name such as "openai/gpt-6-sol".
        toolkit: The functions, tools and other agents that the model may call.
        max_tool_calls: How many tool calls one call may make. It is 200 by default, and None is no limit.
        output_retries: How often an invalid answer goes back to the model. It is 2 by default.
        hooks: `Hooks` objects, which check or change messages, requests, tool calls and answers.
        limits: The `Limits` on what one call may spend.
        deps: Any object, which tools and hooks read as `ctx.deps`. It is never sent or stored.
        template_params: The values for `{name}` fields in the docstring.
    '''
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
