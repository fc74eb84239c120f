"""A support desk with a login, as docs/tutorial.md builds it.

pip install ".[web,local]" fastapi
uvicorn --app-dir examples support_desk:api
"""

import os
import re
from dataclasses import dataclass

from fastapi import FastAPI, Request

from agentfn import Context, Hooks, ToolError, llm_chat, tool, web

ORDERS = {7: {"customer": "ann", "item": "a kettle", "state": "packed"}}
SESSIONS = {"ann-token": "ann", "bob-token": "bob"}  # stands in for your own login


@dataclass
class Customer:
    name: str


def order_status(order: int, ctx: Context[Customer]) -> str:
    """Look up an order by its number."""
    found = ORDERS.get(order)
    if found is None or found["customer"] != ctx.deps.name:
        raise ToolError(f"You have no order {order}.")
    return f"Order {order}, {found['item']}, is {found['state']}."


@tool(requires_approval=True)
def cancel_order(order: int, ctx: Context[Customer]) -> str:
    """Cancel an order."""
    order_status(order, ctx)  # it must be this customer's
    ORDERS[order]["state"] = "cancelled"
    return f"Order {order} is cancelled."


class HideCards(Hooks):
    def redact(self, text):
        return re.sub(r"\b\d{4}([ -]?\d{4}){3}\b", "[card]", text)


@llm_chat(
    os.environ.get("AGENTFN_MODEL", "local"),
    toolkit=[order_status, cancel_order],
    hooks=[HideCards()],
    stream=True,
)
async def support(message: str):
    """You work at a shop's support desk. Use the tools, and be brief."""


def logged_in(request: Request) -> str | None:
    return SESSIONS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


def for_user(run_data: dict) -> dict:
    return {"deps": Customer(run_data["user"])}


desk = web.app(support, authenticate=logged_in, setup=for_user, page="DESK_PAGE" in os.environ)
api = FastAPI(lifespan=desk.lifespan)
api.mount("/desk", desk)
