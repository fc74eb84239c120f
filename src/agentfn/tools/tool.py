"""`Tool` and the `@tool` decorator."""

import copy
import inspect
from collections.abc import AsyncIterable, Callable, Hashable, Iterable
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from itertools import takewhile
from typing import Any, Protocol, TypeVar, overload

from agentfn.errors import ConfigError
from agentfn.messages.history import TOOL_NAME
from agentfn.messages.jsontext import copy_data, decode, with_plain_numbers
from agentfn.tools.annotations import declared_type
from agentfn.tools.call_context import CallContext, Caller
from agentfn.tools.context import Context, context_at
from agentfn.tools.docstrings import read_docstring
from agentfn.tools.edits import Edit
from agentfn.tools.parameters import Parameters, context_names, parameters_of, takes_list
from agentfn.tools.results import Result, collected, read_result
from agentfn.tools.schemas.plain import Schema, simplify
from agentfn.tools.schemas.tool_schema import mended
from agentfn.user_code import call_user_function
from agentfn.user_ids import checked_role

F = TypeVar("F", bound=Callable[..., Any])
ApprovalRule = bool | Callable[[dict[str, Any]], Any]
Condition = Callable[[Context], Any]


class UnusableSchema(ConfigError):
    pass


def checked_tool_name(name: str) -> str:
    if not (isinstance(name, str) and TOOL_NAME.fullmatch(name)):
        raise ConfigError(
            f"{name!r} cannot be a tool's name: providers take 1 to 64 of A-Z, a-z, 0-9, _ and -. "
            "Set one with @tool(name=...)."
        )
    return name


class ProviderTool:
    """A tool that the model's provider runs itself, such as its web search. List it in a `toolkit`.

    Args:
        definition: The tool as the provider wants it, such as `{"type": "web_search"}`.
    """

    def __init__(self, definition: dict[str, Any]) -> None:
        if not (isinstance(definition, dict) and definition):
            raise TypeError(f"ProviderTool takes the provider's definition as a dict, not {definition!r:.80}")
        self.definition = copy_data(definition)

    def __repr__(self) -> str:
        return f"ProviderTool({self.definition.get('type')!r})"  # the rest may hold an MCP server's token


class Tool:
    """A tool that a model may call. Give it a function, or subclass it and override `run`.

    Most tools need only a plain function or `@tool`. Use this class for a ready schema or an external tool.

    Args:
        name: What the model calls it: 1 to 64 of A-Z, a-z, 0-9, _ and -.
        description: Tells the model what the tool does.
        func: The sync or async function to run. Its annotations give the schema.
        best_practices: Lines of advice on the tool, for the system prompt.
        prompt_injection_builder: A function that gives more such text. It may take a dict with `tool_name`.
        too_long_to_file: Save a long result to a file, and give the model its start and the path.
        timeout: Seconds after which the model gets an error in place of the result.
        requires_approval: True, or a predicate on the dict of validated arguments.
        approved_by: The role of somebody else who must approve a call. The turn goes on meanwhile.
            A predicate in `requires_approval` narrows this to some calls.
        idempotent: The tool may be run again when a resumed turn finds it under way.
        parameters: A JSON schema to use in place of the signature. Arguments then arrive unvalidated.
        when: A predicate on the `Context`, asked once a turn. Unless it holds, the tool is not offered.
        external: It has no function, because someone else runs it. A call pauses the turn until its answer.
    """

    approved_by: str | None = None
    is_private = False
    """Web users are not shown its result."""
    has_foreign_guidance = False
    """Its guidance has text that the program's author has not written, which must not close our tags."""
    shows_itself = False
    """It sends a diff or a plan, which a person reads in place of its arguments."""
    nested: Any = None
    """The spec of the agent that the tool runs, if it runs one."""

    def __init__(
        self,
        name: str,
        description: str,
        func: Callable[..., Any] | None = None,
        best_practices: str | Iterable[str] | None = None,
        prompt_injection_builder: Callable[..., str | None] | None = None,
        too_long_to_file: bool = False,
        timeout: float | None = None,
        *,
        requires_approval: ApprovalRule = False,
        approved_by: str | None = None,
        idempotent: bool = False,
        parameters: Schema | None = None,
        when: Condition | None = None,
        external: bool = False,
    ) -> None:
        self.name = checked_tool_name(name)
        if external:
            if func is not None or type(self).run is not Tool.run:
                raise ConfigError(f"the tool {name} is external, so it takes parameters= and no function")
            if approved_by is not None:
                raise ConfigError(
                    f"the tool {name} is external, so it cannot run when somebody else approves"
                )
            parameters = parameters or {"type": "object", "properties": {}}
        elif func is None and type(self).run is Tool.run:
            raise ConfigError(f"the tool {name} needs a function, or a subclass that overrides run()")
        if timeout is not None and not timeout > 0:
            raise ConfigError(f"the timeout of the tool {name} must be above zero, not {timeout!r}")
        if not (when is None or callable(when)):
            raise TypeError(f"when must be a function of the Context, not {type(when).__name__}")
        self.when = when
        self.external = external
        self.description = description
        self.func = func
        practices = [best_practices] if isinstance(best_practices, str) else best_practices
        self.best_practices = list(practices or ())
        self.prompt_injection_builder = prompt_injection_builder
        self.too_long_to_file = too_long_to_file
        self.timeout = timeout
        self.requires_approval = requires_approval
        self.approved_by = None if approved_by is None else checked_role(approved_by, "approved_by")
        self.idempotent = idempotent
        self._given_schema = parameters

    async def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the tool's function with these arguments, and give its result. Subclasses may override it."""
        return await call_user_function(self._bound(args, kwargs))

    def _run_and_read(self, arguments: dict[str, Any]) -> Any:
        """Run the tool and read its result in one thread: an iterator may block, or be tied to its thread."""
        value = self._bound((), arguments)()
        return value if inspect.isawaitable(value) or _is_stream(value) else self.read_result(value)

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
        if self.func is None:
            raise ConfigError(f"the tool {self.name} is external, so it cannot be run here")
        positional = [] if args else self._positional
        if positional and takes_list(positional[-1]) and not kwargs.get(positional[-1].name):
            kwargs.pop(positional[-1].name, None)  # the others can then go by name, as a wrapper may need
            positional = [p for p in positional if p.kind is p.POSITIONAL_ONLY]
        for parameter in takewhile(lambda p: p.name in kwargs, positional):
            value = kwargs.pop(parameter.name)
            args += tuple(value) if parameter.kind is parameter.VAR_POSITIONAL else (value,)
        return partial(self.func, *args, **kwargs)

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The tool's name, description and JSON schema as the model gets them, in OpenAI's chat form."""
        if self._given_schema is None:
            parameters = mended(self._parameters.schema)
        else:
            try:
                parameters = mended(simplify(self._given_schema))
            except (ValueError, TypeError, RecursionError) as error:
                raise UnusableSchema(
                    f"no provider takes the schema of the tool {self.name}: {error}"
                ) from None
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Give a call's arguments as their annotated types, or raise `ToolError` if they do not fit."""
        if self._given_schema is None:
            return self._parameters.validate(arguments)
        return {name: value for name, value in arguments.items() if name not in self._unlisted}

    def read_arguments(self, text: str) -> dict[str, Any]:
        """Give the validated arguments of a call, from the JSON text that the model wrote."""
        given = decode(text, exact=True)
        return self.validate(given if self._given_schema is None else with_plain_numbers(given))

    def arguments_as_data(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Turn validated arguments into JSON data, from which `validate` makes the same again."""
        if self._given_schema is None:
            return self._parameters.as_data(arguments)
        return copy_data(arguments)

    def read_result(self, value: Any) -> Result:
        """Turn what the tool has returned into the text and the files that the model gets."""
        return read_result(value, Any if isinstance(value, str) else self._result_type)

    def guidance(self, has_memory: bool | None = None) -> list[str]:
        """Give the lines that this tool adds to the system prompt. `has_memory` is None outside a turn."""
        lines = [f"- {practice}" for practice in self.best_practices]
        if builder := self.prompt_injection_builder:
            about = {"tool_name": self.name, "has_memory": has_memory}
            lines += filter(None, [builder(about) if inspect.signature(builder).parameters else builder()])
        return lines

    @property
    def _target(self) -> Callable[..., Any]:
        return self.func or self.run

    @cached_property
    def _parameters(self) -> Parameters:
        return parameters_of(self._target)

    @cached_property
    def _unlisted(self) -> set[str]:
        """The function's parameters that a given schema leaves out, which a model must not set."""
        bound = self.func.keywords if isinstance(self.func, partial) else {}
        listed = {}
        with suppress(UnusableSchema):  # a cell can call the tool even so
            listed = self.definition["function"]["parameters"]["properties"]
        declared = inspect.signature(self._target).parameters.values() if listed else ()
        return {*bound, *(p.name for p in declared if p.default is not p.empty)} - listed.keys()

    @cached_property
    def _result_type(self) -> Any:
        return declared_type(self._target)

    @cached_property
    def _context_names(self) -> list[str]:
        return context_names(self._target)

    @cached_property
    def _positional(self) -> list[inspect.Parameter]:
        """The parameters that cannot be given by name."""
        declared = [*inspect.signature(self._target).parameters.values()]
        spread = next((place for place, p in enumerate(declared) if takes_list(p)), -1)
        return [p for place, p in enumerate(declared) if place <= spread or p.kind is p.POSITIONAL_ONLY]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


_PLAIN_RUN = Tool.run
"""The original `Tool.run`. A turn bypasses `run` only if no subclass or test has replaced it."""


async def needs_approval(tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether a call needs approval. A predicate gets a copy of the arguments, so it cannot alter them."""
    rule = tool.requires_approval or bool(tool.approved_by)
    return bool(await call_user_function(rule, copy_data(arguments)) if callable(rule) else rule)


class Memo(Protocol):
    """Saves the state that a waiting call relies on with the pause, since another process may resume it."""

    def save(self, caller: Caller, arguments: dict[str, Any]) -> Any: ...
    def restore(self, caller: Caller, saved: Any) -> None: ...


class OrderedTool(Tool):
    """A tool whose calls on one `subject` run in the reply's order. Idempotent calls may run concurrently."""

    subject: Hashable = None
    memo: Memo | None = None
    preview: Callable[..., Edit] | None = None
    """Takes a `Caller` and a call's arguments, and returns the edit to show when asking for approval."""


async def run_tool(tool: Tool, arguments: dict[str, Any], call_context: CallContext) -> Result:
    """Run a tool for a turn, and read what it returns."""
    if tool._context_names:
        arguments |= dict.fromkeys(tool._context_names, context_at(call_context))
    if getattr(tool.run, "__func__", None) is not _PLAIN_RUN:
        value = await tool.run(**arguments)
    elif inspect.iscoroutinefunction(tool.func):
        value = await tool._bound((), arguments)()
    else:
        value = await call_user_function(tool._run_and_read, arguments)
    if type(value) is not str and _is_stream(value):
        value = await collected(value, call_context)
    return value if isinstance(value, Result) else tool.read_result(value)


def _is_stream(value: Any) -> bool:
    return isinstance(value, AsyncIterable) and not isinstance(value, Iterable)


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    description: str | None = None,
    best_practices: str | Iterable[str] | None = None,
    prompt_injection_builder: Callable[..., str | None] | None = None,
    too_long_to_file: bool = False,
    timeout: float | None = None,
    *,
    requires_approval: ApprovalRule = False,
    approved_by: str | None = None,
    idempotent: bool = False,
    when: Condition | None = None,
) -> Callable[[F], F]: ...
def tool(name: Any = None, description: str | None = None, *args: Any, **options: Any) -> Any:
    '''Mark a function as a tool that a model may call, and give it options. You can still call it yourself.

    ```python
    @tool(timeout=10, requires_approval=True)
    async def refund(order: int) -> str:
        """Refund an order."""
        return await shop.refund(order)
    ```

    List it in an agent's `toolkit`, which takes plain functions too. The model sees the docstring and the
    annotations. If the function raises, the model gets the error and the turn goes on.

    Args:
        name: What the model calls the tool. By default it is the function's name.
        description: Tells the model what the tool does, in place of the docstring.
        best_practices: Lines of advice on the tool, for the system prompt.
        prompt_injection_builder: A function that gives more such text. It may take a dict with `tool_name`.
        too_long_to_file: Save a long result to a file, and give the model its start and the path.
        timeout: Seconds after which the model gets an error in place of the result.
        requires_approval: A call runs only once approved. It is True, or a predicate on a dict of arguments.
        approved_by: The role of somebody else who must approve a call. The turn goes on meanwhile.
        idempotent: The tool may be run again when a resumed turn finds it under way.
        when: A predicate on the `Context`, asked once a turn. Unless it holds, the tool is not offered.
    '''
    if callable(name):
        return tool()(name)

    def mark(func: F) -> F:
        if inspect.isroutine(func) and (hasattr(func, "_tool") or not inspect.isfunction(func)):
            func = update_wrapper(partial(func), func)  # type: ignore[assignment]  # its own mark must stay
        func._tool = tool_from(func, name, description, *args, **options)  # type: ignore[attr-defined]
        return func

    return mark


def tool_from(
    func: Callable[..., Any], name: str | None = None, description: str | None = None, *args: Any, **rest: Any
) -> Tool:
    named = func.func if isinstance(func, partial) and not hasattr(func, "__name__") else func
    name = name or getattr(named, "__name__", type(named).__name__)
    return Tool(name, read_docstring(func)[0] if description is None else description, func, *args, **rest)


def mark_of(entry: Any) -> Tool | None:
    """The `Tool` that `@tool` attached to a function, if any."""
    marked: Tool | None = getattr(entry, "_tool", None)
    return getattr(entry.func, "_tool", None) if marked is None and isinstance(entry, partial) else marked


def with_function(tool: Tool, func: Callable[..., Any]) -> Tool:
    """A tool of the same name and options, with the parameters of `func`."""
    rebound = copy.copy(tool)
    rebound.func = func
    for name in ("definition", "_context_names", "_parameters", "_positional", "_result_type", "_unlisted"):
        vars(rebound).pop(name, None)
    return rebound
