"""The options of the decorators and of `using`, beyond those in `loop/controls/options.py`."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from agentfn.agents.answers.typed_answer import OutputMode
from agentfn.agents.inbox import Inbox
from agentfn.agents.quota import Quota
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.declaring import Declared, Option, list_of, wrong
from agentfn.loop.controls.options import Approver, TurnOptions
from agentfn.loop.spec import Spec
from agentfn.models.base import LLM_Interface
from agentfn.tools.context import Context
from agentfn.tools.toolkit import toolkit_of

if TYPE_CHECKING:
    from agentfn.memory.reference import SelfReference

Instructions = str | Callable[[Context], Any]
ReturnMode = Literal["text", "raw", "native"]


class HandoffTarget:
    """An agent to which a turn can be handed: one made by `@llm_chat`."""

    _spec: Spec


def _handoffs(given: Any) -> tuple[Any, ...]:
    entries = list_of(object, "handoffs", "@llm_chat agents", given)
    return tuple(each if _names_an_agent(each) else target_of(each) for each in entries)


def _names_an_agent(entry: Any) -> bool:
    """Whether this is like `lambda: agent`, for an agent that is defined further down."""
    return inspect.isfunction(entry) and not inspect.signature(entry).parameters


def target_of(agent: Any) -> Spec:
    if not isinstance(agent, HandoffTarget):
        raise wrong("each of handoffs", "one of the @llm_chat agents, or a lambda that gives one", agent)
    return agent._spec


def _key(key: str | None) -> str | None:
    if key is None:
        return None
    from agentfn.storage.keys import check_key  # memory is imported only if it is used

    return check_key(key)


def _store(store: Any) -> Any:
    if store is not None:
        from agentfn.memory.reference import SelfReference

        if not isinstance(store, SelfReference):
            raise wrong("self_reference", "a SelfReference", store)
    return store


def _output_type(annotation: Any) -> Any:
    if isinstance(annotation, str | int | float | list | tuple | Mapping):
        raise wrong("output_type", "a type", annotation)
    return None if annotation is str else annotation


def _copied(values: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return None if values is None else dict(values)


class Options(TurnOptions, total=False):
    """What both kinds of agent take."""

    llm_interface: Annotated[LLM_Interface | str, Option(None)]
    """This is SimpleLLMFunc's name for `model`."""
    instructions: Annotated[Instructions | None, Option(None, "text or a function of the Context")]
    """Text, or a function of the `Context` that gives text, to use in place of the docstring."""
    template_params: Annotated[Mapping[str, Any] | None, Option(None, "a dict of values", _copied)]
    """The values for `{name}` fields in the docstring, which nested agents get too."""
    output_mode: Annotated[OutputMode, Option("auto", "'auto', 'schema' or 'prompt'")]
    """Whether the provider enforces a typed answer: always ("schema"), never ("prompt") or where it can."""
    self_reference_key: Annotated[str | None, Option(None, "text", _key)]
    """The conversation's name in the memory store. By default it is the agent's name."""
    quota: Annotated[Quota | None, Option(None, "a Quota")]
    """What the user may spend in an hour, a day or a month."""
    inbox: Annotated[Inbox | None, Option(None, "an Inbox", in_setup=False)]
    """An `Inbox`, by which you send further messages to the turn while it is under way."""


class ChatOptions(Options, total=False):
    self_reference: Annotated["SelfReference | None", Option(None, read=_store, in_setup=False)]
    """The store that keeps the agent's conversations. With it or with a key, memory is on."""
    auto_compact: Annotated[bool | None, Option(None, "True, False or None")]
    """Summarise when the context window is nearly full. By default that is done if memory is on."""
    handoffs: Annotated[Iterable[Any] | None, Option((), read=_handoffs)]
    """Chat agents to which the model may pass the turn. `lambda: agent` names one that is defined later."""
    return_mode: Annotated[ReturnMode | None, Option(None, "'text', 'raw' or 'native'", in_setup=False)]
    """What a `ResponseYield` holds: the final text, the last message, or each chunk or reply."""
    strict_signature: Annotated[bool, Option(False, "True or False")]
    """SimpleLLMFunc's option. It has no effect."""


class FunctionOptions(Options, total=False):
    system_prompt_template: Annotated[str | None, Option(None, "text")]
    """Your own system prompt, with fields such as `{function_description}`."""
    user_prompt_template: Annotated[str | None, Option(None, "text")]
    """Your own form for the user's message, in which `{parameters}` stands for the arguments."""


# These two options change the type of what an agent gives. The overloads of `using` must name them beside
# its `**options`, so they cannot be in the classes above.


class AllChatOptions(ChatOptions, total=False):
    enable_event: Annotated[bool | None, Option(None, "True, False or None", in_setup=False)]
    """With False, a call yields `(text, history)` tuples and no events."""
    output_type: Annotated[Any, Option(None, read=_output_type, in_setup=False)]
    """The final response is a validated value of this type."""


class AllFunctionOptions(FunctionOptions, total=False):
    enable_event: Annotated[bool | None, Option(None, "True, False or None", in_setup=False)]
    """With True, a call yields its events and then its result, as `stream` does."""


CHAT_OPTIONS, FUNCTION_OPTIONS = Declared(AllChatOptions), Declared(AllFunctionOptions)


class CallKeywords(TypedDict, total=False):
    """The options that a single call takes too, each with an underscore before its name."""

    _template_params: Mapping[str, Any] | None
    _abort_signal: AbortSignal | None
    _too_long_to_file: bool
    _self_reference_key: str | None
    _approve: Approver | None
    _ask: Approver | None
    _answers: Mapping[str, Any] | None
    """The answers to the calls that a paused turn waits for, by the `id` of each `PendingCall`."""
    _inbox: Inbox | None


TOOLKIT_PARAM = "__self_reference_toolkit_override"
"""SimpleLLMFunc's programs give a call its toolkit as this entry of the template's values."""


def in_own_terms(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with SimpleLLMFunc's other ways to give one turned into ours."""
    options = dict(given)
    if "llm_interface" in options:
        if "model" in options:
            raise TypeError("the model is given twice: as llm_interface, the first argument, and as model")
        options["model"] = options.pop("llm_interface")
    if isinstance(params := options.get("template_params"), Mapping) and TOOLKIT_PARAM in params:
        params = options["template_params"] = dict(params)
        if (tools := params.pop(TOOLKIT_PARAM)) is not None:
            options["toolkit"] = toolkit_of(tools, TOOLKIT_PARAM)
    return options
