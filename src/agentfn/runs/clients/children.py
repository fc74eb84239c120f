"""A run that is started inside a turn. It outlives the turn, so it inherits only what keeps users apart."""

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.memory import lease_for
from agentfn.loop.call_context import TurnCallContext
from agentfn.memory.lease import DerivedLease
from agentfn.memory.reference import SelfReference
from agentfn.tools.call_context import CallContext


def as_child(spec: ChatSpec, caller: CallContext | None) -> ChatSpec:
    if not isinstance(caller, TurnCallContext):
        return spec
    within = caller.nesting(is_shown=False)
    return spec.child(within.parent, within.outer.marker.conversation_id)


async def with_derived_key(spec: ChatSpec, reference: SelfReference) -> ChatSpec:
    if not (
        spec.memory_key and isinstance(lease := lease_for(spec, reference, spec.memory_key), DerivedLease)
    ):
        return spec
    await lease.locate()
    return spec.using({"self_reference_key": lease.place[1]})
