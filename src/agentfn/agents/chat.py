"""What `@llm_chat` gives: a function that holds a conversation."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, Self, Unpack, overload

from msgspec.structs import replace
from typing_extensions import TypeForm, TypeVar

from agentfn.agents.agent import Agent, TypedCall
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.jobs.signatures import TypedMap
from agentfn.agents.options import CallKeywords, ChatOptions, HandoffTarget
from agentfn.agents.return_modes import in_mode
from agentfn.errors import ConfigError, ToolError
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, ResponseYield, final
from agentfn.messages.history import MessageList, adopt
from agentfn.user_code import run_blocking

P = ParamSpec("P")
Q = ParamSpec("Q")
Y = TypeVar("Y")
T = TypeVar("T")
R = TypeVar("R", default=Any)

HISTORY_PARAMS = ("history", "chat_history")


class ChatAgent(Agent[P, AsyncGenerator[Y, None], AsyncGenerator[R, None]], HandoffTarget, Generic[P, Y, R]):
    """A chat agent, as `@llm_chat` gives it. A call is one turn, which yields events and then the answer.

    Read a call with `async for`, or get only its result from `run` or `run_sync`.
    """

    _spec: ChatSpec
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
        """Give a copy of the agent with other options, as in `agent.using(user_id="ann", deps=database)`.

        It takes `model` and the options of `@llm_chat`. Request fields, such as `max_tokens`, go in `fields`.
        A copy is cheap enough to make one for each request.
        """
        return self._using(options)

    # pyright shows an attribute's docstring only if it is declared outside any `if`.
    run: TypedCall[P, Coroutine[Any, Any, ResponseYield[R]]]
    """Run one turn to its end, and give the result. It takes the decorated function's arguments.

    The result has the answer as `response`, the history as `messages`, and `status`, `usage` and `cost`.
    A turn that is aborted, paused or over its budget says so in `status`. One that fails raises.
    """
    run_sync: TypedCall[P, ResponseYield[R]]
    """Run one turn as `run` does, but block until it ends. It also works in a notebook."""
    map: ClassVar[TypedMap]  # type: ignore[assignment]  # unlike `job`, it gives whole results
    """Run a turn for each input, `concurrency` at a time, and yield the results in the inputs' order.

    If the agent has several parameters, a tuple gives them by position and a dict by name. Other keywords
    go to every call. The first error is raised, unless `return_exceptions` yields it instead.
    With memory, each turn starts from the same stored conversation, and none changes it.
    """

    if TYPE_CHECKING:

        @property
        def _as_function(self) -> Callable[P, ResponseYield[R]]: ...

    else:

        async def run(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
            """Run a turn to its end, and give the answer with its history, status and cost."""
            return await final(self._spec_for(args, kwargs).outputs())

        def run_sync(self, /, *args: Any, **kwargs: Any) -> ResponseYield:
            """Run one turn as `run` does, but block until it ends. It also works in a notebook."""
            return run_blocking(self.run(*args, **kwargs))

    def resume(
        self, history: MessageList | None = None, **keywords: Unpack[CallKeywords]
    ) -> AsyncGenerator[Y, None]:
        """Continue a paused or interrupted turn, and yield its outputs as a call of the agent does.

        The turn comes from the agent's memory, or from `history`. Answer the calls that a paused one waits
        for by their ids, as in `agent.resume(_answers={call.id: True})`.
        """
        spec = self._spec.for_call(keywords)
        if history is None and spec.memory_key is None:
            raise TypeError(f"{self.__name__} has no memory, so resume() needs a history")
        return in_mode(spec.with_call(history=None if history is None else adopt(history)))

    async def decide(
        self, call_id: str, approved: bool, *, by: str | int, reason: str = ""
    ) -> ResponseYield[R] | None:
        """Approve or refuse a call to a tool with `approved_by`, and run the turn that tells its user.

        An approved call runs first. This gives that turn's result, or None if a server or a worker takes the
        turn. It raises `AlreadyDecidedError` if the call has had another answer.

        Args:
            call_id: The `id` of a `DeferredCall`, as `SelfReference.approvals` lists them.
            by: The id of the user who decides, who must not be the call's own user.
        """
        from agentfn.agents.deferred.deciding import decide_here

        return await decide_here(self._spec.for_call({}), call_id, approved, by, reason)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return in_mode(self._spec_for(args, kwargs))

    def _answer_type(self) -> Any:
        return self._spec.options["output_type"] or Any

    def _answer_as_tool(self, spec: ChatSpec, outcome: Outcome) -> Any:
        if outcome.stop and outcome.stop.limit:
            raise ToolError(f"{spec.name} stopped unfinished: {outcome.stop.why}. {outcome.text}".strip())
        if outcome.limit == "max_tokens":
            raise ToolError(f"{spec.name}'s answer was cut off by the token limit. So far: {outcome.text}")
        return outcome.text if outcome.stop else spec.answer(outcome)


def spec_of(agent: ChatAgent[..., Any]) -> ChatSpec:
    """The agent's spec, for the command, the terminal UI and workers."""
    return agent._spec


def spec_of_call(agent: ChatAgent[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> ChatSpec:
    """What calling the agent with these arguments would run."""
    spec: ChatSpec = agent._spec_for(args, dict(kwargs))
    return spec
