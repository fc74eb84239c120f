"""The routes by which somebody other than its user decides a call. They show no conversation."""

from typing import Any

from starlette.responses import Response

from agentfn.agents.deferred.deciding import MAX_REASON_LENGTH, UnknownCall, find_call
from agentfn.errors import AlreadyDecidedError
from agentfn.pending import DeferredCall
from agentfn.storage.databases.database import completed
from agentfn.storage.users import approvals
from agentfn.web.errors import Refused, bad_field, not_found
from agentfn.web.http import Visit, json_response
from agentfn.web.submitting.submission import Verdict


async def list_approvals(visit: Visit) -> Response:
    after, service = visit.request.query_params.get("after"), visit.service
    if not (after is None or approvals.is_id(after)):
        raise bad_field("after", "it must be the `id` of a listed call")
    roles, store = await visit.roles(), service.runs.log.store
    calls = await completed(approvals.page(store, roles, after or "", service.name, but_user=visit.user))
    listed = [*map(_call_data, calls[: approvals.PAGE])]
    return json_response({"approvals": listed, "has_more": len(calls) > approvals.PAGE})


async def count_approvals(visit: Visit) -> Response:
    roles, store = await visit.roles(), visit.service.runs.log.store
    count = await completed(approvals.count(store, roles, visit.service.name, but_user=visit.user))
    counted = {"count": min(count, approvals.PAGE), "has_more": count > approvals.PAGE}
    return json_response({**counted, "has_roles": bool(roles)})


async def read_decision(visit: Visit) -> Response:
    decision = (await _call(visit)).decision
    return json_response({"decision": decision and vars(decision)})


async def decide(visit: Visit) -> Response:
    call, given = await _call(visit), await visit.body(Verdict)
    if len(reason := given.reason or "") > MAX_REASON_LENGTH:
        raise bad_field("reason", f"it has at most {MAX_REASON_LENGTH:,} characters")
    try:
        decision = await visit.service.runs.client.decide(
            call.id, given.approved, by=visit.user, reason=reason
        )
    except UnknownCall:
        raise not_found("call") from None
    except AlreadyDecidedError as error:
        assert error.decision is not None
        return json_response({"error": str(error), **vars(error.decision)}, 409)
    return json_response(vars(decision))


async def _call(visit: Visit) -> DeferredCall:
    """The call that the URL's path names, if it is one for this user to decide."""
    service, store = visit.service, visit.service.runs.log.store
    try:
        call = (await find_call(store, service.name, visit.request.path_params["call"])).shown
    except UnknownCall:
        raise not_found("call") from None
    if call.role not in await visit.roles():
        raise not_found("call")
    if call.user_id == visit.user:
        raise Refused(403, "nobody decides their own call")
    return call


def _call_data(call: DeferredCall) -> dict[str, Any]:
    names = "id", "tool_name", "arguments", "user_id", "role", "asked_at"
    return {name: getattr(call, name) for name in names}
