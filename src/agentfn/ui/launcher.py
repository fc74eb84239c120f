"""`@tui`. Importing it does not import Textual."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, cast
from weakref import WeakKeyDictionary

from agentfn.agents.chat import ChatAgent
from agentfn.ui.chat.speakers import is_wrapper, message_parameter, own_parameters, parameters_of
from agentfn.ui.rendering import Hook
from agentfn.user_code import running_loop

_launched: "WeakKeyDictionary[Callable[..., None], Any]" = WeakKeyDictionary()


def tui(
    custom_event_hook: Hook | Iterable[Hook] | None = None, title: str | None = None
) -> Callable[..., Any]:
    """Turn an `@llm_chat` agent into a function that opens a chat in the terminal, until the person quits.

    Put it above `@llm_chat`, or above an async generator that calls an agent and yields its outputs. The
    function's arguments supply the agent's parameters other than the message. It needs the `tui` extra.

    Args:
        custom_event_hook: Functions that draw a tool's `CustomEvent`s. Each gets the event and a
            `ToolRenderSnapshot`, and the first to give a `ToolEventRenderUpdate` wins.
        title: The text of the top line. By default it is the agent's name.
    """
    if isinstance(custom_event_hook, ChatAgent) or is_wrapper(custom_event_hook):  # a bare @tui
        return cast(Callable[..., None], tui()(custom_event_hook))
    hooks = [custom_event_hook] if callable(custom_event_hook) else list(custom_event_hook or ())

    def decorate(agent: Any) -> Callable[..., None]:
        message_parameter(agent)

        @functools.wraps(agent, updated=())
        def launch(*args: Any, **kwargs: Any) -> None:
            from agentfn.ui.app import run_tui

            if running_loop():
                raise RuntimeError(
                    f"{agent.__name__}() blocks, and an event loop is running: "
                    "await agentfn.ui.app.run_tui(agent) instead"
                )
            bound = agent
            if next(iter(parameters_of(agent))) in ("self", "cls"):
                bound, args = agent.__get__(args[0]), args[1:]
            options = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith("_")}
            message = message_parameter(agent, kwargs)
            names = [name for name in own_parameters(agent) if name not in (message, *kwargs)]
            if len(args) > len(names):
                raise TypeError(f"{agent.__name__}() has more arguments than the agent has other parameters")
            arguments = dict(zip(names, args, strict=False)) | kwargs
            asyncio.run(run_tui(bound, title=title, hooks=hooks, arguments=arguments, call_options=options))

        _launched[launch] = agent
        return launch

    return decorate


def without_launcher(value: Any) -> Any:
    """What `@tui` has decorated, or else the value itself."""
    return _launched.get(value, value) if inspect.isfunction(value) else value
