"""`@llm_chat`: a function that holds a conversation."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    Unpack,
    overload,
)

from msgspec import UNSET
from msgspec.structs import replace
from typing_extensions import TypeForm, TypeVar

from agentfn.agents import modes
from agentfn.agents.agent import Agent, TypedCall, bare_spec, with_toolkit
from agentfn.agents.answers.typed_answer import OutputMode, OutputType
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.fields import is_field
from agentfn.agents.mapping import TypedMap
from agentfn.agents.memory import store_or_default
from agentfn.agents.options import CallKeywords, ChatOptions, checked_key, for_call, listed
from agentfn.agents.spec import ReturnMode
from agentfn.blocking import run_blocking
from agentfn.errors import ConfigError, ToolError, aborted
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, ReactOutput, ResponseYield
from agentfn.loop.handoffs import Transfer
from agentfn.loop.hooks import Hooks
from agentfn.loop.limits import Limits
from agentfn.loop.spec import Approver
from agentfn.messages.history import MessageList, adopt
from agentfn.models.base import LLM_Interface
from agentfn.tools.annotations import for_pydantic
from agentfn.tools.context import ToolEventEmitter
from agentfn.tools.stateful import owners_in

if TYPE_CHECKING:
    from agentfn.memory.reference import SelfReference

P = ParamSpec("P")
Q = ParamSpec("Q")
Y = TypeVar("Y")
T = TypeVar("T")
R = TypeVar("R", default=Any)

HISTORY_PARAMS = ("history", "chat_history")
MAX_OUTPUT_TYPES = 64
"""For how many of the types that `using` was given an agent keeps the schema."""


class ChatAgent(Agent[P, AsyncGenerator[Y, None]], Generic[P, Y, R]):
    """What `@llm_chat` gives. A call is one turn, which yields `Y` and has an answer of type `R`."""

    _spec: ChatSpec
    _options = frozenset({*ChatOptions.__annotations__, "enable_event", "output_type"})
    _hidden_from_tool = HISTORY_PARAMS

    def __init__(self, func: Callable[..., Any], spec: ChatSpec) -> None:
        super().__init__(func, spec)
        names = [name for name in HISTORY_PARAMS if name in self._parameters]
        if len(names) > 1:
            raise ConfigError(f"{self.__name__} has both history and chat_history; keep one")
        others = tuple(name for name in self._parameters if name not in names)
        self._spec = replace(self._spec, parameters=others, history_parameter=names[0] if names else None)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "ChatAgent[Concatenate[Any, Q], Y, R]", instance: object, owner: type | None = None
    ) -> "ChatAgent[Q, Y, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    @overload
    def using(self, **options: Unpack[ChatOptions]) -> Self: ...
    @overload
    def using(
        self, *, output_type: TypeForm[T], **options: Unpack[ChatOptions]
    ) -> "ChatAgent[P, ResponseYield[T] | EventYield, T]": ...
    @overload
    def using(
        self, *, enable_event: bool | None, output_type: Any = ..., **options: Unpack[ChatOptions]
    ) -> "ChatAgent[P, Any, Any]": ...
    def using(self, **options: Any) -> Any:
        """A copy with these options changed. It is cheap enough to make one for each request."""
        return self._using(options, _with_options)

    if TYPE_CHECKING:

        @property
        def run(self) -> TypedCall[P, Coroutine[Any, Any, ResponseYield[R]]]: ...
        @property
        def run_sync(self) -> TypedCall[P, ResponseYield[R]]: ...

        @property
        def _as_function(self) -> Callable[P, ResponseYield[R]]: ...

        map: ClassVar[TypedMap]

    else:

        async def run(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
            """Run a turn to its end, and give the answer with its history, status and cost."""
            return await modes.final(self._spec_for(args, kwargs).outputs())

        def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
            """`run`, blocking. It also works where an event loop is running, as in a notebook."""
            return run_blocking(self.run(*args, **kwargs))

        def map(
            self,
            inputs: Iterable[Any] | AsyncIterable[Any],
            concurrency: int = 8,
            return_exceptions: bool = False,
            **kwargs: Any,
        ) -> AsyncGenerator[Any, None]:
            """The result of a turn for each input, in order. `kwargs` go to every call."""
            return self._map(self._unless_aborted, inputs, concurrency, return_exceptions, kwargs)

    def resume(
        self, history: MessageList | None = None, **keywords: Unpack[CallKeywords]
    ) -> AsyncGenerator[Y, None]:
        """Continue a paused or unfinished turn, from memory or from `history`, with call-time keywords."""
        if others := [name for name in keywords if not name.startswith("_")]:
            raise TypeError(f"resume() takes a history and call-time keywords, not {', '.join(others)}")
        spec = for_call(self._spec, keywords)
        if history is None and spec.memory_key is None:
            raise TypeError(f"{self.__name__} has no memory, so resume() needs a history")
        return replace(spec, history=None if history is None else adopt(history)).in_mode()

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._spec_for(args, kwargs).in_mode()

    async def _unless_aborted(self, kwargs: dict[str, Any]) -> ResponseYield:
        spec = self._spec_for((), kwargs)
        result = await modes.final(spec.outputs())
        if result.status == "aborted":  # so would the turns of all the remaining inputs be
            raise aborted(spec.name, spec.abort_signal.reason if spec.abort_signal else "", result.messages)
        return result

    async def _answer_as_tool(self, spec: ChatSpec, emitter: ToolEventEmitter) -> Any:
        ended: list[Outcome] = []
        await emitter.forward(spec.outputs(lambda outcome, _: ended.append(outcome)))
        (outcome,) = ended
        if outcome.stop and (limit := outcome.stop.limit):
            raise ToolError(
                f"{spec.name} stopped unfinished: the limit on {limit} is spent. {outcome.text}".strip()
            )
        return outcome.text if outcome.stop else spec.answer(outcome)


def spec_of(agent: ChatAgent[..., Any]) -> ChatSpec:
    """For the command, the terminal UI and workers, which must know how an agent is set up."""
    return agent._spec


def spec_of_call(agent: ChatAgent[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> ChatSpec:
    """What calling the agent with these arguments would run."""
    spec: ChatSpec = agent._spec_for(args, dict(kwargs))
    return spec


def _with_options(spec: ChatSpec, options: dict[str, Any]) -> ChatSpec:
    if "handoffs" in options:
        targets = listed("handoffs", options["handoffs"])
        if odd := [each for each in targets if not isinstance(each, ChatAgent)]:
            raise TypeError(f"handoffs takes @llm_chat agents, not {odd[0]!r:.80}")
        options["handoffs"] = tuple(map(spec_of, targets))
    if "output_type" in options:
        options["output"] = _output_type(spec, options.pop("output_type"))
    spec = with_toolkit(spec, options)
    if spec.output and spec.mode != "text":
        raise ConfigError(f"return_mode={spec.mode!r} has no place for the value of an output_type")
    if spec.handoffs and options.keys() & {"handoffs", "toolkit"}:
        spec.toolkit.plus(map(Transfer, spec.handoffs))  # raises if two have one name
    return spec


def _output_type(spec: ChatSpec, annotation: Any) -> OutputType | None:
    if annotation is None or annotation is str:
        return None
    output, known = OutputType(lambda: for_pydantic(annotation, {}), in_chat=True), spec.shared.outputs
    with suppress(TypeError):  # it cannot be hashed
        if annotation in known or len(known) < MAX_OUTPUT_TYPES:
            return known.setdefault(annotation, output)
    return output


@overload
def llm_chat(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    stream: bool = False,
    return_mode: ReturnMode | None = None,
    *,
    enable_event: Literal[False],
    **llm_kwargs: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, tuple[Any, MessageList]]]: ...
@overload
def llm_chat(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    stream: bool = False,
    *,
    output_type: TypeForm[T],
    **llm_kwargs: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, ResponseYield[T] | EventYield, T]]: ...
@overload
def llm_chat(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    stream: bool = False,
    return_mode: ReturnMode | None = None,
    enable_event: bool | None = None,
    self_reference: "SelfReference | None" = None,
    self_reference_key: str | None = None,
    *,
    auto_compact: bool | None = None,
    limits: Limits | None = None,
    approve: Approver | None = None,
    hooks: Iterable[Hooks] | None = ...,
    handoffs: Iterable[Any] | None = ...,
    output_type: str | dict[str, Any] | None = ...,
    output_retries: int = 2,
    **llm_kwargs: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, ReactOutput, str]]: ...
def llm_chat(
    llm_interface: LLM_Interface | str,
    toolkit: Iterable[Any] | None = None,
    max_tool_calls: int | None = 200,
    stream: bool = False,
    return_mode: ReturnMode | None = None,
    enable_event: bool | None = None,
    self_reference: "SelfReference | None" = None,
    self_reference_key: str | None = None,
    *,
    auto_compact: bool | None = None,
    limits: Limits | None = None,
    approve: Approver | None = None,
    hooks: Any = UNSET,
    handoffs: Any = UNSET,
    output_type: Any = UNSET,
    output_mode: OutputMode = "auto",
    output_retries: int = 2,
    strict_signature: bool = False,
    **llm_kwargs: Any,
) -> Any:
    """Make a function a conversational agent. Its docstring is the system prompt; its body never runs.

    Args:
        llm_interface: A model, or a name such as "openai/gpt-6-sol".
        toolkit: Tools, plain functions, bound methods and other agents.
        max_tool_calls: Single calls in one turn; None is no limit.
        return_mode: What a `ResponseYield` holds: the final "text", the last "raw" message, or
            each "native" chunk or reply.
        enable_event: False gives `(text, history)` tuples; True makes "native" the default mode.
        self_reference: The memory store. With it or a key, memory is on.
        self_reference_key: The conversation in the store; by default the function's name.
        auto_compact: Summarise when the context window is nearly full; by default, if memory is on.
        approve: Decides on calls to tools that require approval.
        hooks: Objects of `Hooks` subclasses, the first outermost.
        handoffs: Chat agents to which the model may pass the turn.
        output_type: The final response is a validated value of this type, as an `llm_function`'s is.
        output_retries: How often an answer that is invalid, or that a hook rejects, goes back to the model.
        strict_signature: Accepted for compatibility; it has no effect.
        **llm_kwargs: Request fields, such as `max_tokens`.
    """
    options: dict[str, Any] = {"hooks": hooks, "handoffs": handoffs, "output_type": output_type}
    options = {name: value for name, value in options.items() if value is not UNSET}
    llm_kwargs |= {name: options.pop(name) for name in [*options] if is_field(options[name])}
    options |= {
        "model": llm_interface,
        "toolkit": toolkit,
        "max_tool_calls": max_tool_calls,
        "stream": stream,
        "return_mode": return_mode,
        "enable_event": enable_event,
        "limits": limits,
        "approve": approve,
        "self_reference": self_reference,
        "own_key": checked_key(self_reference_key),
        "auto_compact": auto_compact,
        "output_mode": output_mode,
        "output_retries": output_retries,
        "fields": llm_kwargs,
    }
    spec = _with_options(bare_spec(ChatSpec), options)
    if spec.self_reference or spec.own_key:
        for owner in owners_in(spec.toolkit):
            owner.adopt_store(store_or_default(spec.self_reference))
    return lambda func: ChatAgent(func, spec)
