"""`@llm_chat`: a function that holds a conversation."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar, overload

from agentfn.decorators import modes
from agentfn.decorators.agent import Agent, CallOptions, make_settings
from agentfn.decorators.blocking import run_blocking
from agentfn.decorators.memory import MemoryOptions, Resumption
from agentfn.decorators.prompt import fill, template_values, user_content
from agentfn.errors import ConfigError, ToolError
from agentfn.events.outputs import Outputs, ReactOutput, ResponseYield
from agentfn.loop.limits import Limits
from agentfn.loop.stream import stream_turn
from agentfn.loop.turn import Approver, Settings, Turn
from agentfn.messages.history import MessageList, adopt
from agentfn.messages.steps import Transcript, TurnStarted, steps_of
from agentfn.models.base import LLM_Interface
from agentfn.tools.emitter import ToolEventEmitter

if TYPE_CHECKING:
    from agentfn.memory.lease import Lease, Scratch
    from agentfn.memory.reference import SelfReference

P = ParamSpec("P")
Q = ParamSpec("Q")
Y = TypeVar("Y")
ReturnMode = Literal["text", "raw", "native"]

HISTORY_PARAMS = ("history", "chat_history")


class ChatAgent(Agent[P, AsyncGenerator[Y, None]]):
    """What `@llm_chat` gives. A call is one turn."""

    _hidden_from_tool = HISTORY_PARAMS

    def __init__(
        self,
        func: Callable[..., Any],
        settings: Settings,
        mode: ReturnMode,
        events: bool,
        memory: MemoryOptions,
    ) -> None:
        super().__init__(func, settings)
        self._mode, self._events, self._memory = mode, events, memory
        names = [name for name in HISTORY_PARAMS if name in self._parameters]
        if len(names) > 1:
            raise ConfigError(f"{self.__name__} has both history and chat_history; keep one")
        self._history_param = names[0] if names else None

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "ChatAgent[Concatenate[Any, Q], Y]", instance: object, owner: type | None = None
    ) -> "ChatAgent[Q, Y]": ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._bound_to(instance)

    async def run(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
        """Run a turn to its end, and give the final text with the whole history."""
        return await modes.final(self._outputs(self._start(*self._bind(args, kwargs))))

    def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
        """`run`, blocking. It also works where an event loop is running, as in a notebook."""
        return run_blocking(self.run(*args, **kwargs))

    def resume(self, history: MessageList | None = None, **keywords: Any) -> AsyncGenerator[Y, None]:
        """Continue an unfinished turn, from memory or from `history`. It takes the call-time keywords."""
        options = self._options(keywords)
        if keywords:
            raise TypeError(f"resume() takes a history and call-time keywords, not {', '.join(keywords)}")
        if history is None and self._memory.key_for(self.__name__, options) is None:
            raise TypeError(f"{self.__name__} has no memory, so resume() needs a history")
        return self._in_mode(self._assemble({}, None if history is None else adopt(history), None, options))

    def _call(self, arguments: dict[str, Any], options: CallOptions) -> AsyncGenerator[Any, None]:
        return self._in_mode(self._start(arguments, options))

    async def _answer_as_tool(
        self, arguments: dict[str, Any], options: CallOptions, emitter: ToolEventEmitter
    ) -> str:
        turn = self._start(arguments, options)
        text = await emitter.forward(self._outputs(turn))
        if turn.limit is not None:
            raise ToolError(
                f"{self.__name__} stopped unfinished: the limit on {turn.limit} is spent. {text}".strip()
            )
        return text

    def _start(
        self, arguments: dict[str, Any], options: CallOptions, scratch: "Scratch | None" = None
    ) -> Turn:
        arguments = dict(arguments)
        given = (
            arguments.pop(self._history_param or "history", None) if self._history_param or scratch else None
        )
        history = None if given is None else adopt(given)
        if not arguments and history and history[-1]["role"] == "user":
            message = history.pop()
        else:
            message = {"role": "user", "content": user_content(arguments) if arguments else "Go on."}
        params = options.template_params
        values = None if params is None else template_values(self._docstring, params, self._template_owner)
        return self._assemble(arguments, history, TurnStarted(message, values), options, scratch)

    def _assemble(
        self,
        arguments: dict[str, Any],
        history: MessageList | None,
        start: TurnStarted | None,
        options: CallOptions,
        hold: "Lease | Scratch | None" = None,
    ) -> Turn:
        def respawn(message: Any, given: dict[str, Any], history: MessageList, scratch: "Scratch") -> Outputs:
            first, *others = [name for name in self._parameters if name != self._history_param] or ["message"]
            if unknown := given.keys() - {*others, *arguments}.difference([first]):
                raise TypeError(f"a fork of {self.__name__} takes no {', '.join(sorted(unknown))}")
            forked = arguments | {first: message, **given, self._history_param or "history": history}
            started = turn.transcript.turn
            params = started.template_params if started else options.template_params
            inherited = replace(options, template_params=params, abort_signal=None)
            return stream_turn(self._start(forked, inherited, scratch), lambda _: None)

        key = self._memory.key_for(self.__name__, options)
        plugins = self._memory.plugins(key, history is not None, respawn, hold)
        turn = self._turn(self._instructions(options.template_params), Transcript(history), start, options)
        turn.plugins += plugins
        if start is None and key is None:
            turn.transcript.apply(*steps_of(history or []))
        if start is None or key is not None:
            turn.plugins.append(
                Resumption(None if options.template_params is not None else self._instructions)
            )
        return turn

    @property
    def _template_owner(self) -> str:
        return f"the docstring of {self.__name__}"

    def _instructions(self, params: Mapping[str, Any] | None) -> str:
        return self._docstring if params is None else fill(self._docstring, params, self._template_owner)

    def _outputs(self, turn: Turn, respond: Callable[[Turn], Any] = lambda turn: turn.final_text) -> Outputs:
        return self._observed(stream_turn(turn, respond))

    def _in_mode(self, turn: Turn) -> AsyncGenerator[Any, None]:
        if self._mode == "raw":
            outputs = self._outputs(turn, lambda turn: modes.raw_message(turn.reply, turn.final_text))
        elif self._mode == "text" and self._events:
            outputs = self._outputs(turn)
        else:
            turn.text_is_final = True
            outputs = modes.native(self._outputs(turn), turn.settings.stream)
        return outputs if self._events else modes.pairs(outputs, as_text=self._mode == "text")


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
    return_mode: ReturnMode | None = None,
    enable_event: bool | None = None,
    self_reference: "SelfReference | None" = None,
    self_reference_key: str | None = None,
    *,
    auto_compact: bool | None = None,
    limits: Limits | None = None,
    approve: Approver | None = None,
    **llm_kwargs: Any,
) -> Callable[[Callable[P, Any]], ChatAgent[P, ReactOutput]]: ...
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
        strict_signature: Accepted for compatibility; it has no effect.
        **llm_kwargs: Request fields, such as `max_tokens`.
    """
    if return_mode not in (None, "text", "raw", "native"):
        raise ConfigError(f"return_mode must be 'text', 'raw' or 'native', not {return_mode!r}")
    settings = make_settings(llm_interface, toolkit, max_tool_calls, stream, limits, approve, llm_kwargs)
    mode = return_mode or ("native" if enable_event else "text")
    memory = MemoryOptions(self_reference, self_reference_key, auto_compact, settings.toolkit)
    return lambda func: ChatAgent(func, settings, mode, enable_event is not False, memory)
