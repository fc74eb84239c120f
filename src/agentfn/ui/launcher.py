"""`@tui`. Importing it does not import Textual."""

import asyncio
import functools
from collections.abc import Callable, Iterable
from typing import Any

from agentfn.decorators.chat import HISTORY_PARAMS, ChatAgent
from agentfn.errors import ConfigError
from agentfn.ui.hooks import Hook


def tui(
    custom_event_hook: Hook | Iterable[Hook] | None = None, title: str | None = None
) -> Callable[..., Any]:
    """Turn an `@llm_chat` agent into a function that opens a terminal UI and returns when it is closed.

    The function's arguments supply the agent's parameters other than the message.

    Args:
        custom_event_hook: Functions that draw a tool's custom events. The first to answer wins.
        title: For the top line; the default is the agent's name.
    """
    if isinstance(custom_event_hook, ChatAgent):  # a bare @tui
        return tui()(custom_event_hook)
    hooks = [custom_event_hook] if callable(custom_event_hook) else list(custom_event_hook or ())

    def decorate(agent: ChatAgent[..., Any]) -> Callable[..., None]:
        message_parameter(agent)

        @functools.wraps(agent, updated=())
        def launch(*args: Any, **kwargs: Any) -> None:
            from agentfn.ui.app import run_tui

            if asyncio._get_running_loop() is not None:
                raise RuntimeError(
                    f"{agent.__name__}() blocks, and an event loop is running: "
                    "await agentfn.ui.app.run_tui(agent) instead"
                )
            bound = agent
            if agent._is_method and not agent._bound:
                bound, args = agent._bound_to(args[0]), args[1:]
            options = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith("_")}
            message = message_parameter(agent, kwargs)
            names = [name for name in agent._parameters if name not in (message, *HISTORY_PARAMS, *kwargs)]
            if len(args) > len(names):
                raise TypeError(f"{agent.__name__}() has more arguments than the agent has other parameters")
            arguments = dict(zip(names, args, strict=False)) | kwargs
            asyncio.run(run_tui(bound, title=title, hooks=hooks, arguments=arguments, call_options=options))

        return launch

    return decorate


def message_parameter(agent: object, supplied: Iterable[str] = ()) -> str:
    """The parameter that gets what the person types: the first that is not supplied or the history."""
    if not isinstance(agent, ChatAgent):
        raise TypeError("the terminal UI needs an @llm_chat agent: put @tui above @llm_chat")
    for name, parameter in agent._parameters.items():
        if name not in (*HISTORY_PARAMS, *supplied) and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            return name
    raise ConfigError(f"{agent.__name__} has no parameter left for the message that the person types")
