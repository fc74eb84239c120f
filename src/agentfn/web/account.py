"""What an agent remembers of its user, which is part of its prompt, and what the user has spent."""

from typing import Any

from starlette.responses import Response

from agentfn.agents.chat import spec_of
from agentfn.agents.for_user import meter_for
from agentfn.memory.users.account import Accounts, Allowance
from agentfn.runs.background import BackgroundAgent
from agentfn.storage import experiences
from agentfn.storage.databases.database import completed
from agentfn.storage.owners import Ownership
from agentfn.storage.users import ledger
from agentfn.user_code import in_thread
from agentfn.user_ids import thread_key
from agentfn.web.errors import not_found
from agentfn.web.http import Visit, json_response


def _shared(visit: Visit) -> dict[str, Any]:
    """No thread has this key, so it reaches only what the user's conversations with the agent share."""
    agent, user = visit.service.name, visit.user
    return {"key": thread_key(agent, user, ""), "owner": Ownership(user, "", agent)}


async def list_experiences(visit: Visit) -> Response:
    known = experiences.experiences_of(visit.service.runs.log.store, **_shared(visit))
    return json_response({"experiences": await completed(known)})


async def forget_experience(visit: Visit) -> None:
    store, named = visit.service.runs.log.store, visit.request.path_params["experience"]

    def forget() -> bool:
        with store.database.deleting():
            return experiences.forget(store, experience_id=named, **_shared(visit)).result()

    if not await in_thread(forget):
        raise not_found("experience")


async def read_spending(visit: Visit) -> Response:
    """In the quota's period and store, as a turn would find them. Without a quota, in this month."""
    runs, user = visit.service.runs, visit.user
    agent, _ = await runs.served.for_run({"user": user}, user)
    own = Accounts().with_account(user, runs.log.store)
    quotas = (meter_for(spec_of(agent).with_call(meter=own)) or own).quotas
    account, allowance = quotas[0] if quotas else (own.accounts[0], Allowance(None, None, "month"))
    since, renews = allowance.period()
    spent = await completed(ledger.spent_since(account.store, user, since))
    limits = {"tokens": allowance.tokens, "cost": allowance.cost, "is_used_up": allowance.is_spent(spent)}
    return json_response(
        {
            "per": allowance.per,
            "renews": renews,
            "tokens": spent.tokens,
            "cost": spent.cost,
            "unpriced_calls": spent.unpriced,
            "quota": limits if quotas else None,
            # A worker's `setup` may give a quota that this server never sees.
            "has_workers": not isinstance(runs.client, BackgroundAgent),
        }
    )
