"""What `@llm_chat` and `@llm_function` share: a decorated function that holds a spec."""

import copy
import functools
import inspect
import os
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, ParamSpec, Self, overload

from msgspec.structs import replace
from typing_extensions import TypeVar

from agentfn.agents.inbox import Inbox
from agentfn.agents.jobs.row import Row
from agentfn.agents.jobs.signatures import keywords_for
from agentfn.agents.spec import AgentSpec, Shared
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import observed
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.controls.abort import AbortSignal
from agentfn.loop.controls.limits import Limits
from agentfn.loop.controls.options import Approver
from agentfn.tools.annotations import declared_type, resolve_annotation
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.docstrings import read_docstring
from agentfn.tools.parameters import EMITTER_PARAM
from agentfn.tools.tool import Tool, checked_tool_name, mark_of, with_function
from agentfn.tools.toolkit import tool_for

if TYPE_CHECKING:
    from agentfn.memory.reference import SelfReference

P = ParamSpec("P")
Out = TypeVar("Out", covariant=True)
Mapped = TypeVar("Mapped", default=Any, covariant=True)
In = TypeVar("In")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class TypedCall(Generic[P, Out]):
    """A ParamSpec cannot be extended with keywords, so each call-time keyword has an overload."""

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Out:
        """Call the agent with the arguments of the decorated function."""

    @overload
    def __call__(self, *args: Any, _abort_signal: AbortSignal | None, **kwargs: Any) -> Out:
        """Call the agent with an `AbortSignal`, whose `abort()` stops it."""

    @overload
    def __call__(self, *args: Any, _template_params: Mapping[str, Any] | None, **kwargs: Any) -> Out:
        """Call the agent with values for the `{name}` fields in its docstring."""

    @overload
    def __call__(self, *args: Any, _too_long_to_file: bool, **kwargs: Any) -> Out:
        """Call the agent, and have each long result of a tool saved to a file."""

    @overload
    def __call__(self, *args: Any, _self_reference_key: str | None, **kwargs: Any) -> Out:
        """Call the agent in the stored conversation that has this key."""

    @overload
    def __call__(self, *args: Any, _approve: Approver | None, **kwargs: Any) -> Out:
        """Call the agent with a function that decides on tool calls which need approval."""

    @overload
    def __call__(self, *args: Any, _ask: Approver | None, **kwargs: Any) -> Out:
        """Call the agent with a function that answers the forms of MCP servers."""

    @overload
    def __call__(self, *args: Any, _answers: Mapping[str, Any] | None, **kwargs: Any) -> Out:
        """Call the agent with answers to the calls that its paused turn waits for, by their ids."""

    @overload
    def __call__(self, *args: Any, _inbox: Inbox | None, **kwargs: Any) -> Out:
        """Call the agent with an `Inbox`, by which you send it further messages meanwhile."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:  # type: ignore[misc]
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class Agent(TypedCall[P, Out], Generic[P, Out, Mapped]):
    """A decorated function. It keeps the function's name, docstring and signature."""

    __name__: str
    _spec: Any
    _hidden_from_tool: ClassVar[tuple[str, ...]] = ()
    _blocks = False

    def __init__(self, func: Callable[..., Any], spec: AgentSpec) -> None:
        functools.update_wrapper(self, func)
        self._func = func
        self._signature = inspect.signature(func)
        self._parameters = dict(self._signature.parameters)
        """The parameters that make up the user's message."""
        first = next(iter(self._parameters), None)
        self._is_method = first in ("self", "cls")
        if self._is_method:
            del self._parameters[str(first)]
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in self._parameters.values())
        self._positional_count = len(self._parameters) if plain and not self._is_method else None
        self._bound: tuple[Any, ...] = ()
        docstring = inspect.cleandoc(func.__doc__ or "")
        spec = spec.with_options(name=spec.name or self.__name__)
        self._spec = replace(spec, docstring=docstring, func=func, shared=Shared())
        self._take_name()
        self._nested_forms: dict[tuple[Any, ...], Callable[..., Any]] = {}
        """Its signatures as a tool, by hidden parameters, docstring and output. Copies share them."""

    def _answer_as_tool(self, spec: Any, outcome: Outcome) -> Any:
        return spec.answer(outcome)

    def _answer_type(self) -> Any:
        return declared_type(self._func)

    def _using(self, options: dict[str, Any]) -> Self:
        twin = copy.copy(self)
        twin._spec = self._spec.using(options)
        if "name" in options:
            twin._take_name()
        return twin

    def _take_name(self) -> None:
        """Runs, routes and toolkits know an agent by `__name__`, so that follows the option `name`."""
        before, self.__name__ = self.__name__, self._spec.name
        if (marked := mark_of(self)) and marked.name == before != self.__name__:  # `@tool` gave no other name
            vars(self)["_tool"] = renamed = copy.copy(marked)
            renamed.name = checked_tool_name(self.__name__)

    def _bound_to(self, instance: object) -> Self:
        if instance is None or not self._is_method or self._bound:
            return self
        bound = copy.copy(self)
        bound._bound = (instance,)
        bound.__signature__ = self._signature.replace(parameters=list(self._parameters.values()))  # type: ignore[attr-defined]
        return bound

    def _take_keywords(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Move the call-time keywords out of `kwargs`."""
        names = [name for name in kwargs if name.startswith("_") and name not in self._parameters]
        return {name: kwargs.pop(name) for name in names}

    def _spec_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The spec of one call. Whatever is wrong with the arguments is raised here, before any turn."""
        return self._called(self._spec.for_call(self._take_keywords(kwargs)), args, kwargs).begun()

    def _called(self, spec: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(args) + len(kwargs) == self._positional_count:  # `Signature.bind` costs 1% of a turn
            given = dict(zip(self._parameters, args, strict=False)) | kwargs
            if given.keys() == self._parameters.keys():
                return spec.called({name: given[name] for name in self._parameters})
        try:
            bound = self._signature.bind(*self._bound, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        # A default is no history given, or it would replace the stored one at every turn.
        not_given = {*self._hidden_from_tool} - bound.arguments.keys() if spec.memory_key else ()
        bound.apply_defaults()
        bound.arguments.update(dict.fromkeys(not_given))
        arguments: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= bound.arguments[name]
            elif parameter.kind is not parameter.VAR_POSITIONAL or bound.arguments[name]:
                arguments[name] = bound.arguments[name]
        return spec.called(arguments)

    def map(
        self,
        inputs: Iterable[Any] | AsyncIterable[Any],
        concurrency: int = 8,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> Mapped:
        """Call the agent for each input, `concurrency` at a time, and yield the results in the inputs' order.

        If the agent has several parameters, a tuple gives them by position and a dict by name. `kwargs` go to
        every call. The first error is raised, unless `return_exceptions` yields it in its result's place.
        """
        from agentfn.agents.jobs.batch import Map

        batch = Map(*self._for_batch(kwargs), inputs, concurrency, return_exceptions)
        return batch.results(self._blocks)  # type: ignore[no-any-return]

    @overload
    def job(
        self: "Agent[..., Any, AsyncGenerator[T, None]]",
        inputs: Iterable[In] | AsyncIterable[In],
        *,
        name: str | None = None,
        store: "str | os.PathLike[str] | SelfReference | None" = None,
        concurrency: int = 8,
        budget: Limits | None = None,
        **kwargs: Any,
    ) -> AsyncGenerator[Row[In, T], None]: ...
    @overload
    def job(
        self: "Agent[..., Any, Generator[T, None, None]]",
        inputs: Iterable[In] | AsyncIterable[In],
        *,
        name: str | None = None,
        store: "str | os.PathLike[str] | SelfReference | None" = None,
        concurrency: int = 8,
        budget: Limits | None = None,
        **kwargs: Any,
    ) -> Generator[Row[In, T], None, None]: ...
    def job(
        self,
        inputs: Iterable[Any] | AsyncIterable[Any],
        *,
        name: str | None = None,
        store: "str | os.PathLike[str] | SelfReference | None" = None,
        concurrency: int = 8,
        budget: Limits | None = None,
        **kwargs: Any,
    ) -> Any:
        """Run the agent on many inputs, and yield a `Row` with the value or the error of each as it ends.

        Args:
            inputs: One for each call. For several parameters, each is a tuple or a dict of arguments.
            name: With one, each row is saved, and a later run does only the missing and the failed ones.
            store: Where rows are saved: a SQLite path, a `postgresql://` URL or a `SelfReference`. By default
                it is the default memory store.
            concurrency: How many calls run at once.
            budget: What the whole job may spend, across its runs. Once it is spent, `JobStopped` is raised.
                A call without reported usage counts with an estimate, and a crash can lose the count of
                one call for each row under way.
            **kwargs: Arguments for every call.
        """
        from agentfn.agents.jobs.job import Job

        if "store" in self._parameters and isinstance(store, str):
            raise TypeError(
                f"{self.__name__} has a parameter store: give that in each input, and the job a SelfReference"
            )
        return Job(*self._for_batch(kwargs), inputs, concurrency, name, store, budget).results(self._blocks)

    def _for_batch(self, kwargs: dict[str, Any]) -> tuple[Any, Callable[[Any], Any]]:
        """The spec that all the calls share, and a function from an input to the spec with its message."""
        spec = self._spec.for_call(self._take_keywords(kwargs))
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())
        if not takes_any and (unknown := kwargs.keys() - self._parameters.keys()):
            raise TypeError(f"{self.__name__}() has no parameter {min(unknown)!r}")
        open_names = [name for name in self._parameters if name not in kwargs]
        return spec, lambda item: self._called(
            spec, (), keywords_for(item, open_names, self.__name__) | kwargs
        )

    def _as_tool(self, entry: "functools.partial[Any]") -> Tool:
        """This agent as a tool of another. The model does not see the arguments that `entry` binds."""
        kwargs = dict(entry.keywords)
        as_called = self._spec.for_call(keywords := self._take_keywords(kwargs))
        fixed = self._signature.bind_partial(*self._bound, *entry.args, **kwargs).arguments

        async def nested(event_emitter: ToolEventEmitter, **given: Any) -> Any:
            given |= fixed
            arguments = {name: given[name] for name in self._parameters if name in given}
            # The first step is made later, in `child`, once the parent's template values are known.
            caller = call_context_of(event_emitter)
            way = caller.way if isinstance(caller, TurnCallContext) else None
            spec = self._spec.for_call(keywords).called(arguments).with_call(is_tool=True, way=way)
            outcomes: list[Outcome] = []
            await event_emitter.forward(spec.outputs(outcomes.append))
            return self._answer_as_tool(spec, outcomes[0])

        hidden = frozenset((*self._hidden_from_tool, *fixed))
        own = vars(self) | vars(entry)
        if (form := self._nested_forms.get(key := (hidden, own["__doc__"], self._spec.output))) is None:
            form = self._nested_forms[key] = self._form_without(hidden, own["__doc__"])
        marked = mark_of(entry)
        tool = with_function(marked, form) if marked else Tool(own["__name__"], read_docstring(form)[0], form)
        tool.run = nested  # type: ignore[method-assign]
        tool.nested = as_called
        return tool

    def _form_without(self, hidden: frozenset[str], docstring: str | None) -> Callable[..., Any]:
        """A function that is never called, with the parameters that a model fills in."""

        def form() -> None: ...

        shown = [
            p.replace(kind=p.KEYWORD_ONLY, annotation=resolve_annotation(self._func, p.annotation))
            for p in self._parameters.values()
            if p.name not in hidden and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        shown.append(inspect.Parameter(EMITTER_PARAM, inspect.Parameter.KEYWORD_ONLY))
        form.__name__, form.__doc__ = self.__name__, docstring
        vars(form)["__signature__"] = inspect.Signature(shown, return_annotation=self._answer_type())
        return form

    def __repr__(self) -> str:
        return f"<agent {self.__name__}{self._signature}>"


@tool_for.register(Agent)
def _nested(agent: Agent[..., Any], entry: Any) -> Tool:
    return agent._as_tool(functools.partial(agent) if entry is agent else entry)


def with_event_observer(observer: Callable[[Any], Any]) -> Callable[[F], F]:
    """Make a decorator that shows each of an agent's events to `observer`, a sync or async function.

    Put it above `@llm_chat` or `@llm_function`. The observer's errors are logged, not raised.
    """

    def decorate(agent: Any) -> Any:
        if isinstance(agent, Agent):
            twin = copy.copy(agent)
            twin._spec = replace(agent._spec, observers=(*agent._spec.observers, observer))
            return twin
        return functools.wraps(agent)(lambda *args, **kwargs: observed(agent(*args, **kwargs), observer))

    return decorate
