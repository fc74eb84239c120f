"""`@tui`. Importing it does not import Textual."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from agentfn.decorators.chat import ChatAgent, spec_of
from agentfn.threads import loop_is_running
from agentfn.ui.conversation import message_parameter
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

            if loop_is_running():
                raise RuntimeError(
                    f"{agent.__name__}() blocks, and an event loop is running: "
                    "await agentfn.ui.app.run_tui(agent) instead"
                )
            bound = agent
            if next(iter(inspect.signature(agent).parameters)) in ("self", "cls"):
                bound, args = agent.__get__(args[0]), args[1:]
            options = {name: kwargs.pop(name) for name in list(kwargs) if name.startswith("_")}
            message = message_parameter(agent, kwargs)
            names = [name for name in spec_of(agent).parameters if name not in (message, *kwargs)]
            if len(args) > len(names):
                raise TypeError(f"{agent.__name__}() has more arguments than the agent has other parameters")
            arguments = dict(zip(names, args, strict=False)) | kwargs
            asyncio.run(run_tui(bound, title=title, hooks=hooks, arguments=arguments, call_options=options))

        return launch

    return decorate
