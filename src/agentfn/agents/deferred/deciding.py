"""A decision on a deferred call: checked, stored, and in a plain program carried through at once."""

import asyncio
from contextlib import suppress
from contextvars import Context
from typing import Any

from msgspec.structs import replace

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.deferred.approved import carry_out, check_deps, check_tool, described, in_conversation
from agentfn.errors import (
    Aborted,
    AlreadyDecidedError,
    ConfigError,
    KeyBusyError,
    LeaseLostError,
    PausedError,
)
from agentfn.events.outputs import ResponseYield, final
from agentfn.loop.controls.redaction import Redactor
from agentfn.memory.conversations import store_of
from agentfn.memory.reference import SelfReference, default_reference
from agentfn.messages.jsontext import well_formed
from agentfn.messages.news import news_message
from agentfn.pending import Decision
from agentfn.storage.databases.database import completed
from agentfn.storage.keys import NewsGone, Store
from agentfn.storage.users import approvals, news
from agentfn.storage.users.approvals import Approval
from agentfn.storage.users.news import News, Waiting
from agentfn.tools.call_context import running_call
from agentfn.user_ids import checked_user, is_thread

MAX_REASON_LENGTH = 4000

_running: set[asyncio.Task[None]] = set()
"""The event loop itself keeps no reference to a task."""


class UnknownCall(ConfigError):
    def __init__(self, agent: str, call_id: object) -> None:
        super().__init__(
            f"{agent} has no call with the id {call_id!r:.80} in this store: it was never made, or its "
            "conversation has been deleted"
        )


async def find_call(store: Store, agent: str, call_id: object, user: str | None = None) -> Approval:
    """With a `user`, the agent is theirs, and so may be its deps."""
    approval = await completed(approvals.read(store, str(call_id))) if approvals.is_id(call_id) else None
    if approval is None or approval.shown.agent_name != agent:
        raise UnknownCall(agent, call_id)
    if user not in (None, approval.shown.user_id):
        raise ConfigError(
            f"the call is another user's. Name who decides in by=, and not in {agent}'s user_id"
        )
    return approval


async def store_decision(
    store: Store,
    approval: Approval,
    approved: Any,
    by: Any,
    reason: Any,
    redactor: Redactor | None,
    for_workers: bool,
) -> Decision:
    call, by = approval.shown, checked_user(by, "by")
    if not isinstance(approved, bool):
        raise TypeError(f"approved must be True or False, not {type(approved).__name__}")
    if not (isinstance(reason, str) and len(reason) <= MAX_REASON_LENGTH):
        raise TypeError(f"reason must be text of at most {MAX_REASON_LENGTH} characters")
    if by == call.user_id:
        raise ConfigError("nobody decides their own call")
    reason, refusal = well_formed(redactor.text(reason) if redactor else reason), None
    if not approved:
        told = f"{described(call)} has been refused by: {call.role}, and was not run."
        message = news_message(f"{told} The reason: {reason}" if reason else told)
        refusal = News(message, f"The request for {call.tool_name} was refused.", approval.request.setting)
    if not (decision := await completed(approvals.decide(store, approval, by, reason, refusal, for_workers))):
        raise UnknownCall(call.agent_name, call.id)
    await completed(store.database.sync(approval.key))
    return decision


def with_news(spec: ChatSpec, reference: SelfReference, waiting: Waiting, token: str = "") -> ChatSpec:
    """The spec of the turn that the news starts. No `on_message` hook sees it, as it is not the user's."""
    spec = in_conversation(spec, reference, waiting.key, waiting.user, waiting.news.setting, token)
    spec = spec.with_call(message=waiting.news.message, screened_by=spec.hooks).begun()
    assert spec.call.start is not None
    return spec.with_call(message=None, start=replace(spec.call.start, news=waiting.id))


async def decide_here(
    spec: ChatSpec, call_id: str, approved: bool, by: Any, reason: str
) -> ResponseYield | None:
    store = store_of(reference := spec.store or default_reference())
    approval = await find_call(store, spec.name, call_id, spec.user_id)
    setting = approval.request.setting
    needs_setup = is_thread(approval.key) or setting.run_data is not None  # only that knows the user's deps
    if not needs_setup:
        check_deps(spec, setting)
        if approved is True and approval.shown.decision is None:
            check_tool(spec, approval)
    try:
        await store_decision(store, approval, approved, by, reason, spec.redactor, for_workers=needs_setup)
    except AlreadyDecidedError as error:
        # The same answer again finishes what a crash or a pause has held up.
        is_same = error.decision is not None and error.decision.approved == approved
        if needs_setup or not (is_same and await completed(approvals.is_unfinished(store, call_id))):
            raise
    if needs_setup:
        return None
    try:
        if approved:
            # Shielded, as a caller who gives up must not cut the tool off. In an empty context, so that the
            # call is no child of a turn in which a manager's tool decides.
            work = asyncio.create_task(_run_call(spec, reference, approval), context=Context())
            _running.add(work)
            work.add_done_callback(_running.discard)
            await asyncio.shield(work)
        return await _report(spec, reference, approval)
    except (Aborted, LeaseLostError):
        if await completed(approvals.read(store, call_id)):
            raise
        return None  # its user has been erased, perhaps by the call itself


async def _run_call(spec: ChatSpec, reference: SelfReference, approval: Approval) -> None:
    while True:
        with suppress(KeyBusyError):  # the other process will finish, or else its lease will run out
            return await carry_out(spec, reference, approval)
        await asyncio.sleep(0.1)


async def _report(spec: ChatSpec, reference: SelfReference, approval: Approval) -> ResponseYield | None:
    store, call_id = store_of(reference), approval.shown.id
    if (waiting := await completed(news.read(store, call_id))) is None:
        return None
    # This stays in the caller's task, where waiting for a turn that it is reading is noticed.
    outside = running_call.set(None)
    try:
        return await final(with_news(spec, reference, waiting, approval.users_token).outputs())
    except NewsGone:
        return None
    except (PausedError, KeyBusyError, asyncio.CancelledError):
        await completed(approvals.leave_to_next_turn(store, call_id))
        raise
    finally:
        running_call.reset(outside)
