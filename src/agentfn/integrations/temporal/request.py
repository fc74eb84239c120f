"""From the spec of a call to what is stored of it for a worker."""

import os

from msgspec import UNSET
from msgspec.structs import replace

from agentfn.decorators.chat_spec import ChatSpec
from agentfn.errors import ConfigError
from agentfn.integrations.temporal.runs import OWN_KEY, Request, hook_name
from agentfn.loop.hooks import having, screened
from agentfn.messages.jsontext import to_data
from agentfn.tools.context import Context


def request_for(spec: ChatSpec, client_approves: bool) -> Request:
    key, token = spec.memory_key, os.urandom(16).hex()
    if key is not None and key.startswith(OWN_KEY):
        raise ConfigError(f"memory keys that start with {OWN_KEY!r} are reserved")
    assert spec.start is not None
    return Request(
        agent=spec.name,
        key=key or OWN_KEY + token,
        start=replace(spec.start, run_id=token),
        history=spec.history,
        arguments={name: to_data(value) for name, value in spec.arguments.items()},
        too_long_to_file=bool(spec.too_long_to_file),
        client_approves=client_approves,
        key_is_users=spec.users_key is not None,
        shared_params={str(name): str(value) for name, value in spec.shared_params.items()},
    )


async def screen(request: Request, spec: ChatSpec) -> Request:
    """Run the `on_message` hooks here, because the request is stored before any worker sees it."""
    if not (hooks := having("on_message", spec.hooks)):
        return request
    context = Context(
        None if spec.deps is UNSET else spec.deps, agent_name=spec.name, memory_key=spec.memory_key
    )
    message = await screened(hooks, context, request.start.message)
    # The arguments still hold whatever a hook has taken out of the message.
    arguments = request.arguments if message == request.start.message else {}
    start = replace(request.start, message=message)
    return replace(request, start=start, arguments=arguments, screened_by=[*map(hook_name, hooks)])
