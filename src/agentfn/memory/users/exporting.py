"""All that is stored for a user, as JSON data. This is a stored format."""

from dataclasses import replace
from typing import Any

from agentfn.memory.conversations import transcripts_of
from agentfn.messages.jsontext import decode, encode
from agentfn.messages.steps import Queued, Step, TurnStarted
from agentfn.pending import DeferredCall
from agentfn.storage.keys import Store
from agentfn.storage.users import holdings, ledger
from agentfn.user_ids import short_key

EXPORT_VERSION = 1


def export(user: str, stores: list[tuple[Store, list[str]]]) -> dict[str, Any]:
    """Each store comes with the keys that are linked there. The first is the one that was asked."""
    held = [(store, holdings.read(store, user, keys).result()) for store, keys in stores]
    conversations = (_conversation(store, each) for store, own in held for each in own.conversations)
    data = {
        "agentfn_user_export": EXPORT_VERSION,
        "user_id": user,
        "conversations": [*filter(None, conversations)],
        "approvals": [_own_call(call) for _, own in held for call in own.asked],
        "decisions": [_decided_call(call) for _, own in held for call in own.decided],
        "model_calls": [*map(_model_call, held[0][1].model_calls)],
        # They are apart because a helper's calls are counted in its own store as well.
        "model_calls_in_other_stores": [_model_call(call) for _, own in held[1:] for call in own.model_calls],
    }
    exported: dict[str, Any] = decode(encode(data))
    return exported


def _own_call(call: DeferredCall) -> DeferredCall:
    """Without the id of whoever has decided it, who is another user."""
    return replace(call, decision=replace(call.decision, decided_by=None)) if call.decision else call


def _decided_call(call: DeferredCall) -> dict[str, Any]:
    """Without the arguments and the user, which are not the decider's."""
    return {"id": call.id, "tool_name": call.tool_name, "decision": call.decision}


def _model_call(call: ledger.Totals) -> dict[str, Any]:
    return {"at": call.time, "tokens": call.tokens, "cost": None if call.unpriced else call.cost}


def _conversation(store: Store, held: holdings.Conversation) -> dict[str, Any] | None:
    steps = store.steps(held.key, earlier=True).result()
    if not (steps or held.experiences or held.runs or held.title is not None):
        return None
    *earlier, current = [*transcripts_of(steps)] or [[]]
    return {
        "key": short_key(held.key),
        "agent": held.agent,
        "title": held.title,
        "experiences": held.experiences,
        "messages": current,
        "earlier_transcripts": earlier,
        "template_values": _template_values(steps),
        "runs": [_run(*each) for each in held.runs],
        "waiting_news": [each["message"] for each in held.news],
    }


def _template_values(steps: list[Step]) -> list[dict[str, str]]:
    queued = (each for step in steps if isinstance(step, Queued) for each in step.steps)
    values = (step.template_params for step in (*steps, *queued) if isinstance(step, TurnStarted))
    return [*{encode(each): each for each in values if each}.values()]


def _run(run_id: str, call: dict[str, Any], steering: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "id": run_id,
        "message": call["start"]["message"],
        "history": call["history"],
        "template_values": call.get("shared_params", {}) | call["start"].get("template_params", {}),
        "run_data": call.get("run_data"),
        "steering_messages": [each["message"] for each in steering],
    }
