"""Which conversation a cell belongs to, and so which interpreter it runs in and where that one is saved."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from agentfn.loop.call_context import Conversation, TurnCallContext, refuse_strays
from agentfn.loop.spec import Spec
from agentfn.memory.belongings import storeless_scope
from agentfn.memory.session import session_of
from agentfn.storage.states import StateNames
from agentfn.tools.call_context import CallContext, Scope
from agentfn.tools.toolkit import OuterTool, owners_in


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


def state_names(owner: object, conversation: Conversation, agent_name: str) -> StateNames:
    """What tells a REPL from the conversation's others in any process: the agents that have it."""
    spec = conversation.turn.spec
    first = spec.call.handed_by or spec
    holders: dict[str, object] = {}
    for name, each in _holders_from(first, set()):
        while holders.setdefault(name, each) is not each:  # two agents have one name
            name += "+"
    own = [name for name, each in holders.items() if each is owner] or [f"{agent_name} in a tool"]
    others = [name for name, each in holders.items() if each is not owner]
    return StateNames(own, others, f"{first.name} 1" in own)


def _holders_from(spec: Spec, seen: set[tuple[str, int]]) -> Iterator[tuple[str, object]]:
    """The REPLs of an agent and of those that it can reach, each under its agent's name and its number."""
    if (identity := (spec.name, id(spec.toolkit))) in seen:
        return
    seen.add(identity)
    toolkits = [spec.toolkit]
    for toolkit in toolkits:  # grows while it is walked
        toolkits += [tool.inner for tool in toolkit.by_name.values() if isinstance(tool, OuterTool)]
    owners = dict.fromkeys(owner for toolkit in toolkits for owner in owners_in(toolkit) if owner.is_saved)
    yield from ((f"{spec.name} {number}", owner) for number, owner in enumerate(owners, 1))
    nested = (tool.nested for toolkit in toolkits for tool in toolkit.by_name.values() if tool.nested)
    for other in (*spec.handoffs, *nested):
        yield from _holders_from(other, seen)
