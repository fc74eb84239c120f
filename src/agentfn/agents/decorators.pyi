# Written by scripts/decorator_signatures.py from the options' declarations.
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Mapping
from typing import Any, Literal, Never, ParamSpec, Protocol, TypeVar, overload

from typing_extensions import TypeForm

from agentfn.agents.answers.typed_answer import OutputMode
from agentfn.agents.chat import ChatAgent
from agentfn.agents.function import FunctionAgent
from agentfn.agents.inbox import Inbox
from agentfn.agents.options import Instructions, ReturnMode
from agentfn.agents.quota import Quota
from agentfn.events.outputs import EventYield, Outputs, ReactOutput, ResponseYield
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.hooks import Hooks
from agentfn.loop.controls.limits import Limits
from agentfn.loop.controls.options import Approver, Count
from agentfn.memory.reference import SelfReference
from agentfn.messages.history import MessageList
from agentfn.models.base import LLM_Interface

P = ParamSpec("P")
T = TypeVar("T")

class _TypedFunction(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, func: Callable[P, Coroutine[Any, Any, T]], /
    ) -> FunctionAgent[P, Coroutine[Any, Any, T], AsyncGenerator[T]]: ...
    @overload
    def __call__(self, func: Callable[P, T], /) -> FunctionAgent[P, T, Generator[T]]: ...

# fmt: off
@overload
def llm_chat(
    llm_interface: LLM_Interface | str, toolkit: Iterable[Any] | None = ...,
    max_tool_calls: Count | None = ..., stream: bool = ..., return_mode: ReturnMode | None = ..., *,
    enable_event: Literal[False], name: str = ..., fields: Mapping[str, Any] = ...,
    too_long_to_file: bool = ..., output_retries: Count = ..., deps: Any = ...,
    user_id: str | int | None = ..., hooks: Iterable[Hooks] | None = ..., limits: Limits | None = ...,
    approve: Approver | None = ..., ask: Approver | None = ..., answers: Mapping[str, Any] | None = ...,
    abort_signal: AbortSignal | None = ..., instructions: Instructions | None = ...,
    template_params: Mapping[str, Any] | None = ..., output_mode: OutputMode = ...,
    self_reference_key: str | None = ..., quota: Quota | None = ..., inbox: Inbox | None = ...,
    self_reference: SelfReference | None = ..., auto_compact: bool | None = ...,
    handoffs: Iterable[Any] | None = ..., strict_signature: bool = ..., output_type: Any = ...,
    model: Never = ..., system_prompt_template: Never = ..., user_prompt_template: Never = ...,
    **request_fields: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, tuple[Any, MessageList]]]:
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
@overload
def llm_chat(
    llm_interface: LLM_Interface | str, toolkit: Iterable[Any] | None = ...,
    max_tool_calls: Count | None = ..., stream: bool = ..., return_mode: ReturnMode | None = ...,
    enable_event: bool | None = ..., self_reference: SelfReference | None = ...,
    self_reference_key: str | None = ..., *, output_type: TypeForm[T], name: str = ...,
    fields: Mapping[str, Any] = ..., too_long_to_file: bool = ..., output_retries: Count = ...,
    deps: Any = ..., user_id: str | int | None = ..., hooks: Iterable[Hooks] | None = ...,
    limits: Limits | None = ..., approve: Approver | None = ..., ask: Approver | None = ...,
    answers: Mapping[str, Any] | None = ..., abort_signal: AbortSignal | None = ...,
    instructions: Instructions | None = ..., template_params: Mapping[str, Any] | None = ...,
    output_mode: OutputMode = ..., quota: Quota | None = ..., inbox: Inbox | None = ...,
    auto_compact: bool | None = ..., handoffs: Iterable[Any] | None = ..., strict_signature: bool = ...,
    model: Never = ..., system_prompt_template: Never = ..., user_prompt_template: Never = ...,
    **request_fields: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, ResponseYield[T] | EventYield, T]]:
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
@overload
def llm_chat(
    llm_interface: LLM_Interface | str, toolkit: Iterable[Any] | None = ...,
    max_tool_calls: Count | None = ..., stream: bool = ..., return_mode: ReturnMode | None = ...,
    enable_event: bool | None = ..., self_reference: SelfReference | None = ...,
    self_reference_key: str | None = ..., *, output_type: None = ..., name: str = ...,
    fields: Mapping[str, Any] = ..., too_long_to_file: bool = ..., output_retries: Count = ...,
    deps: Any = ..., user_id: str | int | None = ..., hooks: Iterable[Hooks] | None = ...,
    limits: Limits | None = ..., approve: Approver | None = ..., ask: Approver | None = ...,
    answers: Mapping[str, Any] | None = ..., abort_signal: AbortSignal | None = ...,
    instructions: Instructions | None = ..., template_params: Mapping[str, Any] | None = ...,
    output_mode: OutputMode = ..., quota: Quota | None = ..., inbox: Inbox | None = ...,
    auto_compact: bool | None = ..., handoffs: Iterable[Any] | None = ..., strict_signature: bool = ...,
    model: Never = ..., system_prompt_template: Never = ..., user_prompt_template: Never = ...,
    **request_fields: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, ReactOutput, str]]:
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
@overload
def llm_function(
    llm_interface: LLM_Interface | str, toolkit: Iterable[Any] | None = ...,
    max_tool_calls: Count | None = ..., *, enable_event: Literal[True], name: str = ...,
    fields: Mapping[str, Any] = ..., stream: bool = ..., too_long_to_file: bool = ...,
    output_retries: Count = ..., deps: Any = ..., user_id: str | int | None = ...,
    hooks: Iterable[Hooks] | None = ..., limits: Limits | None = ..., approve: Approver | None = ...,
    ask: Approver | None = ..., answers: Mapping[str, Any] | None = ...,
    abort_signal: AbortSignal | None = ..., instructions: Instructions | None = ...,
    template_params: Mapping[str, Any] | None = ..., output_mode: OutputMode = ...,
    self_reference_key: str | None = ..., quota: Quota | None = ..., inbox: Inbox | None = ...,
    system_prompt_template: str | None = ..., user_prompt_template: str | None = ..., model: Never = ...,
    self_reference: Never = ..., auto_compact: Never = ..., handoffs: Never = ..., return_mode: Never = ...,
    strict_signature: Never = ..., output_type: Never = ..., **request_fields: Any,
) -> Callable[[Callable[P, Any]], FunctionAgent[P, Outputs, Any]]:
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
@overload
def llm_function(
    llm_interface: LLM_Interface | str, toolkit: Iterable[Any] | None = ...,
    max_tool_calls: Count | None = ..., enable_event: bool | None = ...,
    system_prompt_template: str | None = ..., user_prompt_template: str | None = ..., *, name: str = ...,
    fields: Mapping[str, Any] = ..., stream: bool = ..., too_long_to_file: bool = ...,
    output_retries: Count = ..., deps: Any = ..., user_id: str | int | None = ...,
    hooks: Iterable[Hooks] | None = ..., limits: Limits | None = ..., approve: Approver | None = ...,
    ask: Approver | None = ..., answers: Mapping[str, Any] | None = ...,
    abort_signal: AbortSignal | None = ..., instructions: Instructions | None = ...,
    template_params: Mapping[str, Any] | None = ..., output_mode: OutputMode = ...,
    self_reference_key: str | None = ..., quota: Quota | None = ..., inbox: Inbox | None = ...,
    model: Never = ..., self_reference: Never = ..., auto_compact: Never = ..., handoffs: Never = ...,
    return_mode: Never = ..., strict_signature: Never = ..., output_type: Never = ..., **request_fields: Any,
) -> _TypedFunction:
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
