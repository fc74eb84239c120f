"""Which conversation a cell belongs to, and so which interpreter it runs in and where that one is saved."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from agentfn.loop.call_context import Conversation, TurnCallContext, refuse_strays
from agentfn.loop.spec import Spec
from agentfn.memory.belongings import storeless_scope
from agentfn.memory.session import session_of
from agentfn.tools.call_context import CallContext, Scope
from agentfn.tools.toolkit import OuterTool, Toolkit, owners_in


class Keyless(NamedTuple):
    """The key of a conversation that has no memory key."""

    scope: Hashable
    """Its user's, if it has one. The same history then leads another user to another interpreter."""
    id: str | None


class Place(NamedTuple):
    key: Hashable
    """None for the host's own interpreter."""
    scope: Scope | None = None
    conversation: Conversation | None = None


def place_of(call_context: CallContext, is_shared: bool) -> Place:
    if not isinstance(call_context, TurnCallContext):
        if call_context.user_id:
            return Place((scope := storeless_scope(call_context.user_id)).key, scope)
        refuse_strays("one interpreter", "run the cell on the server's event loop")
        return Place(None)
    conversation = call_context.conversation()
    if (own := conversation.turn.scope) and session_of(conversation.turn):
        return Place(own.key, own, conversation)
    if own is None:  # a user's cell could get here from a thread, and would escape the sandbox
        refuse_strays("one interpreter", "run the cell on the server's event loop")
    if is_shared and not (own or call_context.has_user):
        return Place(None, None, conversation)
    return Place(Keyless(own and own.key, conversation.id()), own, conversation)


def state_name(owner: object, conversation: Conversation, agent_name: str) -> str:
    """Tells a REPL from the conversation's others in any process: by its place among its agent's tools."""
    spec = conversation.turn.spec
    owners = [*dict.fromkeys(_owners_from(spec.call.handed_by or spec, set()))]
    return str(owners.index(owner)) if owner in owners else f"of {agent_name}"


def _owners_from(spec: Spec, seen: set[tuple[str, int]]) -> Iterator[object]:
    if (identity := (spec.name, id(spec.toolkit))) not in seen:
        seen.add(identity)
        yield from _owners_in(spec.toolkit, seen)
        for target in spec.handoffs:
            yield from _owners_from(target, seen)


def _owners_in(toolkit: Toolkit, seen: set[tuple[str, int]]) -> Iterator[object]:
    yield from owners_in(toolkit)
    for tool in toolkit.by_name.values():
        yield from _owners_in(tool.inner, seen) if isinstance(tool, OuterTool) else ()
        yield from _owners_from(tool.nested, seen) if tool.nested else ()
