"""Runs an approved call, in a turn that does nothing else and does not wait for its conversation."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.for_user import accounts_of
from agentfn.errors import ConfigError, StoreError, aborted
from agentfn.events.outputs import final
from agentfn.loop.detours.handoffs import transfer_name
from agentfn.loop.plugin import TurnHandle
from agentfn.memory.conversations import store_of
from agentfn.memory.lease import Lease
from agentfn.memory.reference import SelfReference
from agentfn.memory.users.account import Accounts
from agentfn.messages import steps as st
from agentfn.messages.content import Part
from agentfn.messages.history import INTERRUPTED
from agentfn.messages.jsontext import to_json
from agentfn.messages.marks import marked
from agentfn.messages.news import news_message
from agentfn.pending import DeferredCall, PendingCall
from agentfn.storage.databases.database import completed
from agentfn.storage.experiences import (
    Experience,
    forget,
    remember,
)
from agentfn.storage.replays import Replay, replayed
from agentfn.storage.users.approvals import Approval, Carrying
from agentfn.storage.users.news import News, Setting
from agentfn.tools.toolkit import OuterTool, Toolkit

MAX_STARTS = 5
"""How often an idempotent tool is started for one call, in case it is what kills the process."""


def in_conversation(
    spec: ChatSpec, reference: SelfReference, key: str, user: str, setting: Setting, token: str = ""
) -> ChatSpec:
    """The spec for a turn that the application starts. The `token` is the user's, if it has been read."""
    spec = replace(spec, key_is_given=True).with_options(
        self_reference=reference, self_reference_key=key, user_id=user or None, answers={}
    )
    spec = spec.resumed(st.TurnStarted({}, setting.template_params)).with_call(
        key=key,
        run_data=setting.run_data,
        params_for_children={**spec.params_for_children, **setting.shared_params},
    )
    return (
        spec.with_call(meter=accounts_of(spec).with_account(user, store_of(reference), token))
        if user
        else spec
    )


def check_deps(spec: ChatSpec, setting: Setting) -> None:
    if setting.had_deps and "deps" not in spec.set_by_using:
        raise ConfigError(
            f"the call was made with deps, which are never stored, and {spec.name} has not been given any. "
            "Give it those of the call's user, with using(deps=...) or through setup."
        )


def check_tool(spec: ChatSpec, approval: Approval) -> None:
    """An approval is not used up on an agent that cannot run the call. An MCP server may yet offer it."""
    user = spec.with_options(user_id=approval.shown.user_id, quota=None)
    toolkit, name = _owner_of_tool(user, approval.request.call.way).toolkit, approval.shown.tool_name
    if not (name in toolkit.by_name or toolkit.offers):
        raise ConfigError(
            f"{spec.name} has no tool {name} now, so the call cannot be approved. Decide with the agent as "
            "it was when the call was made, or refuse the call."
        )


def described(call: DeferredCall) -> str:
    return f"The call {call.tool_name}({to_json(call.arguments)}), request {call.id},"


def _result(approval: Approval, text: str, files: list[Part]) -> News:
    call = approval.shown
    told = f"{described(call)} has been approved by: {call.role}. This has come of it:\n{text}"
    return News(
        news_message(told, files), f"The request for {call.tool_name} was approved.", approval.request.setting
    )


async def carry_out(spec: ChatSpec, reference: SelfReference, approval: Approval) -> None:
    """Run the call and store its news, unless that is done. `KeyBusyError` if another process has it."""
    call, setting = approval.shown, approval.request.setting
    check_deps(spec, setting)
    spec = in_conversation(spec, reference, approval.key, call.user_id or "", setting, approval.users_token)
    spec = (
        spec.with_call(meter=Accounts(accounts_of(spec).accounts, is_exempt=True)) if call.user_id else spec
    )
    spec = _owner_of_tool(spec.metered(), approval.request.call.way).with_options(
        instructions="", max_tool_calls=None
    )
    carrying = Carrying(store_of(reference), approval)
    try:
        if (starts := await completed(carrying.take(asyncio.get_running_loop().is_closed))) == MAX_STARTS:
            await completed(carrying.finish(_result(approval, INTERRUPTED, [])))
        elif starts is not None:
            lease = _CallLease(reference, approval, carrying, has_started=starts > 0)
            spec = spec.with_call(lease=lease, approved=call.id, may_pause=False, mailbox=None)
            await final(spec.outputs(lambda _: None))
            if not lease.has_result:
                raise aborted(spec.name, f"the approved call {call.id} has no result yet", [])
    finally:
        with suppress(StoreError):  # the lease will run out by itself
            await completed(carrying.release())


def _owner_of_tool(spec: ChatSpec, way: list[str]) -> ChatSpec:
    """The spec of the agent that has the way's last tool. If the way is gone, it has no tools."""
    for name in way[:-1]:
        tool, so_far = spec.toolkit.by_name.get(name), spec.call.way or ()
        target = next(
            (each for each in spec.handoffs if transfer_name(each) == name), tool.nested if tool else None
        )
        if target is not None:
            spec = spec.handed_to(target).with_call(way=(*so_far, name))
        else:
            inner = tool.inner if isinstance(tool, OuterTool) else Toolkit()
            spec = spec.with_options(toolkit=inner, handoffs=()).with_call(way=(*so_far, name))
    return spec


class _CallLease(Lease):
    """In place of a lease on the conversation. It stores only the call's start and its result."""

    def __init__(
        self, reference: SelfReference, approval: Approval, carrying: Carrying, has_started: bool
    ) -> None:
        super().__init__(reference, approval.key)
        self._approval, self._carrying, self._has_started = approval, carrying, has_started
        self._is_start_stored = self.has_result = False

    async def acquire(self, turn: TurnHandle) -> Replay:
        self._stop, store, key = turn.stop, store_of(self.reference), self.place[1]
        self.token = await completed(store.token(key, self.owner))
        call, asked, call_id = (
            self._approval.shown,
            self._approval.request.call,
            f"call_{self._approval.shown.id}",
        )
        made = {
            "id": call_id,
            "type": "function",
            "function": {"name": call.tool_name, "arguments": asked.text},
        }
        start = st.TurnStarted(
            {"role": "user", "content": ""}, self._approval.request.setting.template_params
        )
        steps: list[st.Step] = [
            st.Replaced(replayed(await self.steps()).history(), turn=start),
            st.Replied(marked({"role": "assistant", "content": None, "tool_calls": [made]}, reply=call.id)),
            st.ToolWaiting(
                PendingCall(call.id, "approval", call.tool_name, call_id, call.arguments, turn.spec.name)
            ),
            st.ToolAnswered(call.id, True),
        ]
        return Replay([*steps, st.ToolStarted(call_id)] if self._has_started else steps, token=self.token)

    async def append(self, step: st.Step) -> None:
        if isinstance(step, st.ToolStarted) and not self._is_start_stored:
            self._is_start_stored = True
            await completed(self._carrying.start())
        elif isinstance(step, st.ToolFinished):
            await completed(self._carrying.finish(_result(self._approval, step.content, step.images)))
            self.has_result = True
            self._stop()

    async def remember(self, text: str) -> Experience:
        return await completed(remember(store_of(self.reference), self.place[1], text, None, self.owner))

    async def forget(self, experience_id: str) -> bool:
        return await completed(
            forget(store_of(self.reference), self.place[1], experience_id, None, self.owner)
        )
