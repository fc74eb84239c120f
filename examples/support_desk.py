"""A support desk with a login, as docs/tutorial.md builds it.

pip install ".[web,local]" fastapi
uvicorn --app-dir examples support_desk:api
"""

import os
import re

from fastapi import FastAPI, Request

from agentfn import Context, Hooks, Quota, SelfReference, ToolError, llm_chat, tool, web

ORDERS = {7: {"customer": "ann", "item": "a kettle", "state": "packed"}}
SESSIONS = {"ann-token": "ann", "bob-token": "bob", "meg-token": "meg"}  # stands in for your own login
ROLES = {"meg": ["manager"]}
memory = SelfReference()


def order_status(order: int, ctx: Context) -> str:
    """Look up an order by its number."""
    found = ORDERS.get(order)
    if found is None or found["customer"] != ctx.user_id:
        raise ToolError(f"You have no order {order}.")
    return f"Order {order}, {found['item']}, is {found['state']}."


@tool(approved_by="manager")
def refund(order: int, ctx: Context) -> str:
    """Refund an order."""
    order_status(order, ctx)  # it must be this customer's
    ORDERS[order]["state"] = "refunded"
    return f"Order {order} is refunded."


class HideCards(Hooks):
    def redact(self, text):
        return re.sub(r"\b\d{4}([ -]?\d{4}){3}\b", "[card]", text)


@llm_chat(
    os.environ.get("AGENTFN_MODEL", "local"),
    toolkit=[order_status, refund, *memory.toolset],
    self_reference=memory,
    quota=Quota(tokens=500_000, per="month"),
    hooks=[HideCards()],
    stream=True,
)
async def support(message: str):
    """You work at a shop's support desk. Use the tools, and be brief."""


def logged_in(request: Request) -> str | None:
    return SESSIONS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


desk = web.app(support, authenticate=logged_in, roles=ROLES.get, page="DESK_PAGE" in os.environ)
api = FastAPI(lifespan=desk.lifespan)
api.mount("/desk", desk)
