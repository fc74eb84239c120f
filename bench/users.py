"""What one user or manager waits for, in wall seconds. It runs in agentfn's process, and checks results."""

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from statistics import median
from time import perf_counter
from typing import Any

import agentfn
from agentfn.memory.conversations import store_of
from agentfn.memory.searching import MOST_PASSAGES, search
from agentfn.memory.users.account import Accounts, Allowance
from agentfn.storage.databases.database import completed
from agentfn.storage.owners import Ownership
from agentfn.storage.users import approvals
from agentfn.testing import Call
from agentfn.user_ids import users_key
from bench import stores
from bench.probes import Probes
from bench.script import WrongResult
from bench.stores import AGENT, DECIDER, OPEN, QUERY, ROLES, Filled, complaint, user_id

STRIDE = 7919
"""A prime. Calls go through the users in steps of this, so SQLite's own cache seldom has the next."""


async def _quota(filled: Filled, number: int) -> float:
    """Every other user has just reached the quota, and the rest are one token short of it."""
    user, is_short = user_id(number), number % 2
    accounts = Accounts().with_account(user, store_of(filled.memory))
    allowance = Allowance(None, filled.tokens + number + is_short, "month")
    accounts = accounts.with_quota(accounts.find(user), allowance)
    await accounts.open()  # as a turn has by then
    began = perf_counter()
    stop = await accounts.used_up()
    seconds = perf_counter() - began
    if (stop is None) != is_short:
        raise WrongResult(f"the quota of {user} gave {stop}")
    return seconds


async def _served_page(filled: Filled, number: int) -> float:
    began = perf_counter()
    calls = await completed(approvals.page(store_of(filled.memory), [*ROLES], "", AGENT, but_user=DECIDER))
    seconds = perf_counter() - began
    _check_page(calls, approvals.PAGE + 1, [each for each in OPEN if each[0] == AGENT])
    return seconds


async def _listed_page(role: str | None, filled: Filled, number: int) -> float:
    began = perf_counter()
    calls = filled.memory.approvals(role)
    seconds = perf_counter() - began
    _check_page(calls, approvals.PAGE, [each for each in OPEN if role in (None, each[1])])
    return seconds


def _check_page(calls: list[Any], length: int, kinds: list[tuple[str, str]]) -> None:
    oldest = [(user_id(number), *kind, None) for number in range(length) for kind in kinds][:length]
    if [(call.user_id, call.agent_name, call.role, call.decision) for call in calls] != oldest:
        raise WrongResult(f"a page of {len(calls)} approvals is not the {length} oldest that are open")


async def _searched(memory: agentfn.SelfReference, user: str) -> tuple[float, list[Any]]:
    """What the tool does in a new conversation. A whole turn would add to the text that it searches."""
    began = perf_counter()
    found = await search(store_of(memory), users_key(user, "new"), Ownership(user, "", AGENT), QUERY, None)
    return perf_counter() - began, found


async def _search(filled: Filled, number: int) -> float:
    seconds, found = await _searched(filled.memory, user_id(number))
    if [passage["text"] for passage in found] != [complaint(number)]:
        raise WrongResult(f"the search of {user_id(number)} gave {found}")
    return seconds


async def _check_tool(filled: Filled) -> None:
    """A real turn on the copied rows gets the passage that the timed search gets."""
    agent = stores.agent_on(filled.memory, Call("search_conversations", query=QUERY), "Found.")
    last = filled.users - 1
    result = await agent.using(user_id=user_id(last), self_reference_key="new").run("What did I send back?")
    if complaint(last) not in (given := result.messages[-2]["content"]):
        raise WrongResult(f"search_conversations gave {given}")


PATHS: dict[str, Callable[[Filled, int], Awaitable[float]]] = {
    "Checking a quota": _quota,
    "A served page of approvals": _served_page,
    "A page of one role's approvals": partial(_listed_page, ROLES[0]),
    "A page of all roles' approvals": partial(_listed_page, None),
    "Searching a user's conversations": _search,
}


async def among_others(
    probes: Probes, locations: list[str], users: list[int], rounds: int, calls: int
) -> dict[str, list[list[float]]]:
    """For each path and round, the median of so many calls in each store. The stores take turns."""
    both = [await stores.with_users(*each) for each in zip(locations, users, strict=True)]
    numbers, medians = count(0, STRIDE), {title: [] for title in PATHS}
    for _ in range(rounds + 1):  # the first warms up
        for location in locations:
            stores.read_into_cache(location)
        for title, path in PATHS.items():
            times = {filled: [] for filled in both}
            for call in range(calls):
                number = next(numbers)
                for filled in both[:: -1 if call % 2 else 1]:
                    times[filled].append(await path(filled, number % filled.users))
            medians[title].append([*map(median, times.values())])
    for filled in both:
        await _check_tool(filled)
    return {title: each[1:] for title, each in medians.items()}


async def own_text(probes: Probes, location: str, messages: int, rounds: int) -> list[float]:
    """The times of searches by a user who has so many messages."""
    memory, times = await stores.with_one_user(location, messages), []
    complaints = {*map(complaint, range(messages // stores.MESSAGES_OF_A_LONG_CONVERSATION))}
    for _ in range(rounds + 1):
        seconds, found = await _searched(memory, user_id(0))
        texts = {passage["text"] for passage in found}
        if not (texts <= complaints and len(texts) == min(len(complaints), MOST_PASSAGES)):
            raise WrongResult(f"the search of {messages:,} messages gave {found}")
        times.append(seconds)
    return times[1:]
