"""From the spec of a call to what is stored of it, for whichever process runs it."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.options import CHAT_OPTIONS
from agentfn.errors import ConfigError
from agentfn.loop.hooks import having, hook_name, screened
from agentfn.loop.mailbox import SteeringMessage
from agentfn.messages.history import Message, MessageList
from agentfn.messages.jsontext import decode, to_data
from agentfn.messages.steps import TurnStarted
from agentfn.pending import LATER
from agentfn.runs.answers import stored_answer
from agentfn.tools.context import Context
from agentfn.tools.tool import Tool
from agentfn.user_code import call_user_function

OWN_KEY = "agentfn-run:"
"""Starts the memory key of a run that was given none. Such a key is pruned with its run."""

Setup = Callable[[Any], Any]


class ClientTool(Struct):
    """A tool that a web client has declared, and runs itself. This is a stored format."""

    name: str
    description: str
    parameters: dict[str, Any] | None

    def as_tool(self) -> Tool:
        return Tool(self.name, self.description, parameters=self.parameters, external=True)


class StoredCall(Struct, omit_defaults=True):
    """A call, as an attempt needs it. This is a stored format."""

    agent: str
    key: str
    start: TurnStarted
    """Its `run_id` is random, since the caller's may be used again once the run is pruned."""
    history: MessageList | None
    arguments: dict[str, Any]
    """The call's arguments, which forks inherit."""
    too_long_to_file: bool
    client_approves: bool
    key_is_users: bool = False
    """The key came from the call or from `using`, so nested agents derive theirs from it."""
    shared_params: dict[str, str] = {}
    """The template values that nested agents get."""
    screened_by: list[str] = []
    """The classes of the hooks whose `on_message` the client has run."""
    has_approver: bool = False
    """The call has named its own approver, which takes precedence over one from `setup`."""
    pauses: bool = False
    """The client's approver is `LATER`."""
    answers: dict[str, Any] = {}
    """Answers to an earlier turn that is paused on the key."""
    run_data: Any = None
    in_thread: bool = False
    """The run is a web thread's turn: it is `kept`, its key overrides one from `setup`, and it can pause."""
    client_tools: list[ClientTool] = []


def request_for(spec: ChatSpec, run_data: Any, has_approver: bool, has_reader: bool) -> StoredCall:
    key, token = spec.memory_key, os.urandom(16).hex()
    if key is not None and key.startswith(OWN_KEY):
        raise ConfigError(f"memory keys that start with {OWN_KEY!r} are reserved")
    if spec.call.mailbox is not None:
        raise TypeError("a run takes no Inbox, because it may move to another process: use send(run_id, ...)")
    approver = spec.options["approve"]
    if not has_reader and (spec.options["abort_signal"] or (has_approver and approver is not LATER)):
        raise TypeError("start() does not stay to abort or approve: give those keywords to attach()")
    assert spec.call.start is not None
    return StoredCall(
        agent=spec.name,
        key=key or OWN_KEY + token,
        start=replace(spec.call.start, run_id=token),
        history=spec.call.history,
        arguments={name: to_data(value) for name, value in spec.call.arguments.items()},
        too_long_to_file=spec.options["too_long_to_file"],
        client_approves=has_approver if has_reader else approver is None,
        key_is_users=spec.key_is_users,
        shared_params={str(name): str(value) for name, value in spec.params_for_children.items()},
        has_approver=has_approver,
        pauses=approver is LATER,
        answers={call_id: stored_answer(answer) for call_id, answer in spec.answers.items()},
        run_data=run_data,
    )


def checked_run_data(run_data: Any) -> Any:
    """`run_data` after a JSON round trip, so that `setup` gets the same before and after a restart."""
    try:
        return decode(json.dumps(run_data, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"_run_data must be JSON data: {error}") from None


def checked_setup(setup: Setup | None) -> Setup | None:
    if not (setup is None or callable(setup)):
        raise TypeError(f"setup must be a function of a run's _run_data, not {type(setup).__name__}")
    return setup


async def options_from(setup: Setup | None, run_data: Any) -> dict[str, Any]:
    options = await call_user_function(setup, run_data) if setup else None
    if not isinstance(options, Mapping | None):
        raise TypeError(f"setup must give a dict of options for using(), not {type(options).__name__}")
    given = dict(options or {})
    if fixed := [name for name, each in CHAT_OPTIONS.by_name.items() if name in given and not each.in_setup]:
        names = ", ".join(sorted(fixed))
        raise ConfigError(f"setup cannot give {names}, on which the run and its readers depend")
    return given


async def screened_message(message: Message, spec: ChatSpec, key: str | None) -> SteeringMessage:
    """Run the `on_message` hooks here, because a message is stored before any attempt sees it."""
    hooks = having("on_message", spec.hooks)
    deps = spec.options["deps"]
    context = Context(None if deps is UNSET else deps, agent_name=spec.name, memory_key=key)
    return SteeringMessage(await screened(hooks, context, message), [*map(hook_name, hooks)])


async def screen(request: StoredCall, spec: ChatSpec) -> StoredCall:
    steering = await screened_message(request.start.message, spec, spec.memory_key)
    # The arguments still hold whatever a hook has taken out of the message.
    arguments = request.arguments if steering.message == request.start.message else {}
    start = replace(request.start, message=steering.message)
    return replace(request, start=start, arguments=arguments, screened_by=steering.screened_by)
