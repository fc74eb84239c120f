"""From a run's events to its view. Every front end shows only what is put into a part here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agentfn.events import notices
from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.waits import WaitEvent
from agentfn.messages.content import text_of
from agentfn.messages.history import Message
from agentfn.messages.wire import PAUSED
from agentfn.view import updates
from agentfn.view.inputs import Inputs
from agentfn.view.parts import OPEN, Added, Change, Emitted, Kind, Opening, Part, Pending, Removed, TurnView
from agentfn.view.timeline import Arrival, Timeline
from agentfn.view.updates import advanced, changed, finished, grown, paid, user_part

Changes = Iterator[Change]

CUT_OFF = "The answer was cut off, because it reached the limit on max_tokens."

_TIMED = (ev.LLMCallStartEvent, ev.LLMCallEndEvent, ev.LLMCallErrorEvent, ev.ReactEndEvent, WaitEvent)


@dataclass
class Agent:
    """What is under way in the outermost agent or in a child."""

    pane: Part | None = None
    fork_id: str | None = None
    calls: dict[str, Part] = field(default_factory=dict)
    """The tool calls of its latest reply, by the provider's id."""
    parts: dict[str, Part] = field(default_factory=dict)
    """All of its own parts, by id."""
    step: Part | None = None
    reply: str = ""
    """The id of the reply being written. Empty once the reply has been accepted."""
    written: dict[Kind, Part] = field(default_factory=dict)
    """The reasoning, text and value parts of the current reply."""
    is_reviewed: bool = False
    """A hook may reject the answer, so nothing of it is shown before it is accepted."""
    is_typed: bool = False
    """The reply's text may be JSON, so it is not shown as it comes."""
    validated: ev.ValidatedOutputEvent | None = None
    """The value of the answer that is held."""
    held: list[ev.LLMCallEndEvent] = field(default_factory=list)
    """The answer that waits for its review. It is several replies if the provider has paused it."""
    is_hidden: bool = False
    """A hook started this agent, perhaps to judge an answer. Only its model calls' times are shown."""

    @property
    def holds_text(self) -> bool:
        return self.is_reviewed or self.is_typed

    @property
    def pane_id(self) -> str:
        return self.pane.id if self.pane else ""


class Folder:
    """Folds a run's events into its view. Give it each event once, and use each change before the next."""

    _is_stored = True
    """A stored view keeps costs and tools' output, and cuts the results of a cell's calls."""

    def __init__(
        self,
        run_id: str,
        first: Part,
        message: Message,
        opening: Opening,
        with_times: bool = False,
        arrival: Arrival | None = None,
    ) -> None:
        """`first` is what a person sees of `message`, which may hold other parameters, context or news.

        Args:
            with_times: Also give the changes that are only about times. The view has them in any case.
        """
        earlier = [part for part in opening.carried if part.kind != "wait"]  # their own turn ends those
        self.view = TurnView(run_id=run_id, parts=[*earlier, first])
        self._timeline, self._with_times = Timeline(self.view, arrival), with_times
        self._latest = datetime.min
        """The time of the latest event."""
        self._stored_text = text_of(message["content"])
        carried = [part for part in earlier if part.status in OPEN]
        self._message, self._opening = self.view.parts[-1], opening
        self._count, self._inputs = 0, Inputs(self._timeline)
        self._root = Agent()
        self._agents: dict[str, Agent] = {}
        """The children, by `agent_call_id`."""
        self._paused = {part.started_by: Agent(part) for part in carried if part.kind == "agent"}
        """Paused children, by their tool call, because a child resumes under a new `agent_call_id`."""
        panes = {agent.pane_id: agent for agent in (self._root, *self._paused.values())}
        for part in carried:
            panes[part.pane].parts[part.id] = part
            self._timeline.carry(part)
            if part.kind == "tool":
                panes[part.pane].calls[part.call_id] = part

    def fold(self, events: Iterable[ReActEvent]) -> Changes:
        for event in events:
            origin = event.origin
            self.view.seq = origin.event_seq
            agent = self._root if origin.is_root else self._agents.get(origin.agent_call_id)
            if agent is None:
                yield from self._begin_child(event) if isinstance(event, ev.ReactStartEvent) else ()
            elif not agent.is_hidden or isinstance(event, _TIMED):
                yield from self._see(agent, event)
            self._latest = event.timestamp
            if (times := self._timeline.take_changes()) and self._with_times:
                yield from times

    def _see(self, agent: Agent, event: ReActEvent) -> Changes:
        match event:
            case ev.LLMChunkArriveEvent():
                if not agent.is_reviewed:
                    yield from self._write(agent, "reasoning", event.reasoning_delta)
                if not agent.holds_text:
                    yield from self._write(agent, "text", event.delta)
            case ev.PartialOutputEvent() if not agent.is_reviewed:
                yield from self._grow_value(agent, event)
            case ev.ValidatedOutputEvent() if agent.held:  # a resumed run validates its answer again
                agent.validated = event
                if not agent.is_reviewed:
                    yield from self._show_held(agent)
                    agent.reply = ""
            case ev.ToolCallArgumentsDeltaEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name)
                part = agent.calls[event.tool_call_id]
                yield grown(part, event.argcontent_delta, event.argname, event.is_json)
            case ev.ReactStartEvent():
                self.view.status = "running"
                self._timeline.begin_turn(event)
                # Hooks from a worker's `setup` may have rewritten the message since it was stored.
                is_users = event.origin.event_seq == 1 and self._message.kind == "user"
                if is_users and event.user_task_prompt not in ("", self._stored_text):
                    yield updates.rewritten(self._message, self._stored_text, event.user_task_prompt)
            case ev.UserMessageEvent():
                self.view.parts.append(part := user_part(self._new_id(), event.message["content"]))
                yield Added(part)
            case ev.LLMCallStartEvent():
                yield from self._withdraw_value(agent)
                yield self._begin_reply(agent, event)
            case ev.ProviderToolEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name, by_provider=True)
                part = agent.calls[event.tool_call_id]
                if event.status == "started":
                    self._timeline.begin(part, event, agent.step)
                    yield advanced(part, "running", arguments={})
                else:
                    yield self._ended(part, event, "done", arguments={})
            case ev.LLMCallEndEvent():
                yield from self._end_reply(agent, event)
            case ev.LLMCallErrorEvent():
                yield from self._void_reply(agent)
                error = f"{event.error_type}: {event.error_message}"
                if agent.step:
                    yield self._ended(agent.step, event, "failed", {"error": error})
                if event.will_retry and not event.failover:
                    self._timeline.begin_wait(agent.pane, event, "retry")
                if event.will_retry:
                    yield self._note(agent, "retry", "The model call failed, and is tried again.", error)
            case ev.ToolCallStartEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name)
                part, cell = agent.calls[event.tool_call_id], agent.calls.get(event.parent_tool_call_id or "")
                caller = {"agent": event.func_name} | ({"cell": cell.id} if cell else {})
                arguments = part.arguments or event.arguments  # a resumed call keeps what was approved
                self._timeline.begin(part, event, cell)
                yield advanced(part, "running", caller, arguments=arguments, draft={})
            case ev.ToolApprovalRequestEvent() if event.tool_call_id in agent.calls:
                self._timeline.begin_wait(part := agent.calls[event.tool_call_id], event, "approval")
                # In a terminal, the question has the arguments with their defaults.
                shown = event.arguments if self._is_stored else part.arguments
                yield changed(part, status="asking", arguments=shown)
            case ev.ToolCallEndEvent() if event.tool_call_id in agent.calls:
                yield from self._inputs.close(part := agent.calls[event.tool_call_id])
                self._timeline.end(part, event)
                yield updates.call_ended(part, event, self._is_stored)
            case ev.ReactIterationEndEvent(answer="rejected"):
                agent.held, agent.validated = [], None
                if not agent.is_reviewed:  # its reasoning has been shown, and the next reply builds on it
                    yield from finished(agent.written.pop("reasoning", None))
                yield from self._void_reply(agent)
            case ev.ReactIterationEndEvent() if event.answer or not agent.held:
                yield from self._show_held(agent)
                agent.reply = ""
            case WaitEvent():
                yield from self._wait(agent, event)
            case ev.HandoffEvent():
                yield self._note(agent, "handoff", f"{event.to_agent} takes over.")
            case ev.CustomEvent():
                yield from self._custom(agent, event)
            case ev.ReactEndEvent():
                details = paid(event.total_token_usage, event.total_cost if self._is_stored else None)
                if agent is self._root:
                    self._timeline.settle(details)
                yield from (self._pause if event.pending else self._end)(agent, event, details)

    def _new_id(self) -> str:
        self._count += 1
        return f"{self.view.run_id}-{self._count}"

    def _add(self, agent: Agent, kind: Kind, part_id: str = "", /, **fields: Any) -> Part:
        part = Part(id=part_id or self._new_id(), kind=kind, pane=agent.pane_id, **fields)
        agent.parts[part.id] = part
        self.view.parts.append(part)
        return part

    def _ended(
        self, part: Part, event: ReActEvent, status: str, more: dict[str, Any] | None = None, **fields: Any
    ) -> Change:
        self._timeline.end(part, event)
        return advanced(part, status, more, **fields)

    def _note(self, agent: Agent, name: str, text: str, error: str = "") -> Added:
        details = {"error": error} if error else {}
        return Added(self._add(agent, "note", name=name, text=text, details=details))

    def _begin_child(self, event: ev.ReactStartEvent) -> Changes:
        origin = event.origin
        parent = self._agents.get(origin.parent_agent_call_id or "", self._root)
        call = parent.calls.get(origin.tool_call_id or "")
        if call and (agent := self._paused.pop(call.id, None)) and agent.pane:
            self._timeline.begin(agent.pane, event, call)
            yield advanced(agent.pane, "running")
        else:
            is_fork = origin.fork_id != parent.fork_id
            is_hidden = parent.is_hidden or not (call or is_fork)  # a fork may outlast its cell
            details = {"fork": origin.fork_id} if origin.fork_id else {}
            about = {"name": event.func_name, "text": "" if is_hidden else event.user_task_prompt}
            links = {"started_by": call.id if call else "", "is_fork": is_fork}
            pane = self._add(parent, "agent", status="running", details=details, **about, **links)
            agent = Agent(pane, origin.fork_id, is_hidden=is_hidden)
            self._timeline.begin(pane, event, call)
            yield Added(pane)
        self._agents[origin.agent_call_id] = agent

    def _begin_reply(self, agent: Agent, event: ev.LLMCallStartEvent) -> Added:
        if agent.held and agent.held[-1].response.choices[0].finish_reason != PAUSED:
            agent.held = []  # a resumed run has rejected it, with no event
        agent.calls, agent.written, agent.validated = {}, {}, None
        agent.is_reviewed, agent.is_typed = event.reviewed, event.validated
        agent.reply, details = agent.reply or self._new_id(), {"model": event.model_name}
        agent.step = self._add(agent, "step", status="running", reply=agent.reply, details=details)
        self._timeline.begin(agent.step, event)
        return Added(agent.step)

    def _write(self, agent: Agent, kind: Kind, text: str) -> Changes:
        if not text:
            return
        if kind == "text" and "reasoning" in agent.written:
            yield from finished(agent.written.get("reasoning"))
        if (part := agent.written.get(kind)) is None:
            part_id = agent.reply if kind == "text" else f"{agent.reply}r"
            part_id = "" if part_id in agent.parts else part_id  # that of an earlier reply, which has stayed
            part = agent.written[kind] = self._add(agent, kind, part_id, status="writing", reply=agent.reply)
            yield Added(part)
        elif part.status != "writing":
            yield changed(part, status="writing")
        yield grown(part, text)

    def _grow_value(self, agent: Agent, event: ev.PartialOutputEvent) -> Changes:
        part = agent.written.get("value")
        if event.shown is not None and (part is None or part.value != event.shown):
            yield from self._set_value(agent, value=event.shown, **({} if part else {"status": "writing"}))

    def _set_value(self, agent: Agent, **fields: Any) -> Changes:
        yield from finished(agent.written.get("reasoning"))
        if part := agent.written.get("value"):
            yield changed(part, **fields)
        else:
            agent.written["value"] = self._add(agent, "value", f"{agent.reply}v", reply=agent.reply, **fields)
            yield Added(agent.written["value"])

    def _withdraw_value(self, agent: Agent) -> Changes:
        if (part := agent.written.get("value")) and part.status == "writing":
            yield from self._remove(agent, [agent.written.pop("value")])

    def _open_call(self, agent: Agent, call_id: str, name: str, **details: Any) -> Changes:
        if call_id not in agent.calls:
            yield from finished(agent.written.get("reasoning"))
            reply = agent.step.reply if agent.step else self._new_id()
            about = {"name": name, "call_id": call_id, "is_external": name in self._opening.external_tools}
            part = self._add(agent, "tool", status="writing", reply=reply, details=details, **about)
            yield Added(agent.calls.setdefault(call_id, part))

    def _end_reply(self, agent: Agent, event: ev.LLMCallEndEvent) -> Changes:
        if not agent.is_hidden:
            agent.held.append(event)
            if event.tool_calls or not agent.holds_text:
                yield from self._show_held(agent)
            for call in event.tool_calls:
                yield from self._open_call(agent, call.id, call.function.name)
                agent.reply = ""
        if agent.step:
            details = self._timeline.count(paid(event.usage, event.cost if self._is_stored else None))
            yield self._ended(agent.step, event, "done", details | {"calls": len(event.tool_calls)})

    def _show_held(self, agent: Agent) -> Changes:
        """Write what has not been streamed of the held replies, and finish their parts."""
        held, validated, agent.held, agent.validated = agent.held, agent.validated, [], None
        if "reasoning" not in agent.written:
            messages = (reply.response.choices[0].message for reply in held)
            thoughts = filter(None, (each.reasoning_content or each.reasoning for each in messages))
            yield from self._write(agent, "reasoning", "\n\n".join(thoughts))
        yield from finished(agent.written.get("reasoning"))
        if not validated:
            yield from self._withdraw_value(agent)
        if "text" not in agent.written:
            prose = [each for each in held[: -1 if validated else None] if not _is_draft(agent, each)]
            yield from self._write(agent, "text", "\n\n".join(each.content for each in prose if each.content))
        citations = [each for reply in held for each in reply.citations]
        if (part := agent.written.get("text")) and part.status == "writing":
            yield changed(part, status="done", citations=[] if validated else citations)
        if validated:
            yield from self._set_value(agent, value=validated.shown, status="done", citations=citations)

    def _void_reply(self, agent: Agent) -> Changes:
        void = [*agent.written.values(), *agent.calls.values()]
        agent.written, agent.calls = {}, {}
        yield from self._remove(agent, void)

    def _remove(self, agent: Agent, void: list[Part]) -> Changes:
        ids, position = {agent.parts.pop(part.id).id for part in void}, len(self.view.parts)
        while ids:  # from the end, where they are
            position -= 1
            if self.view.parts[position].id in ids:
                ids.remove(self.view.parts.pop(position).id)
        if void:
            yield Removed(void)

    def _custom(self, agent: Agent, event: ev.CustomEvent) -> Changes:
        match notice := event.notice:
            case None:
                name, call = str(event.event_name), agent.calls.get(event.tool_call_id or "")
                if call and (asked := self._inputs.see(call, event)) is not None:
                    yield from asked
                elif call and self._is_stored:
                    yield grown(call, updates.as_output(name, event.data))
                yield Emitted(agent.pane_id, call.id if call else "", name, event.data, event)
            case notices.FileEdit() if call := agent.calls.get(event.tool_call_id or ""):
                yield changed(call, diff=notice.diff)
            case notices.PlanUpdate() if call := agent.calls.get(event.tool_call_id or ""):
                yield changed(call, plan=notice.steps)
            case notices.CompactionStarted():
                about = {"name": "compaction", "text": "Summarising the history."}
                agent.step = self._add(agent, "note", status="running", **about)
                self._timeline.begin(agent.step, event)
                yield Added(agent.step)
            case notices.CompactionEnded() if agent.step:
                yield self._ended(agent.step, event, "done", self._timeline.count(updates.compacted(notice)))
            case notices.Restarted():
                self._timeline.restart(event, self._latest.timestamp())
                for each in (agent, *self._agents.values()):
                    for call in each.calls.values():
                        yield from self._inputs.close(call)
            case notices.LeftOut() if notice.kind != "reasoning":
                text = "The model could not take all of the request."
                yield self._note(agent, "left_out", text, updates.left_out(notice))

    def _wait(self, agent: Agent, event: WaitEvent) -> Changes:
        if event.tool_call_id is None:
            is_in_step = agent.step is not None and agent.step.status == "running"
            self._timeline.see(agent.step if is_in_step else agent.pane, event)
        elif call := agent.calls.get(event.tool_call_id):
            self._timeline.see(call, event)
            if (call.status, event.waits_for, event.name, event.status) == ("asking", "approval", "", "done"):
                yield changed(call, status="running")

    def _pause(self, agent: Agent, event: ev.ReactEndEvent, details: dict[str, Any]) -> Changes:
        """A child pauses before its parent, so each pending call is taken by the agent that has made it."""
        taken = self.view.waiting
        for call in event.pending:
            if call.id not in taken and (part := agent.calls.get(call.tool_call_id)):
                pending, taken[call.id] = Pending(call.id, call.kind, call.form), part
                yield changed(part, status="waiting", pending=pending, arguments=call.arguments)
        for part in taken.values():
            part.details["pause"] = [self.view.run_id, self.view.seq]
        for part in agent.calls.values():
            if part.status in OPEN and part.status not in ("waiting", "paused"):
                yield from self._inputs.close(part)
                yield changed(part, status="paused")
            self._timeline.pause(part, event)
        self._timeline.pause(agent.pane, event)
        if agent.pane is None:
            self.view.status = "paused"
            self.view.details |= details
        else:
            self._paused[agent.pane.started_by] = self._agents.pop(event.origin.agent_call_id)
            yield changed(agent.pane, status="paused")

    def _end(self, agent: Agent, event: ev.ReactEndEvent, details: dict[str, Any]) -> Changes:
        if has_failed := event.status == "failed":
            details["error"] = f"{event.error_type}: {event.error_message}"
        elif (
            agent.held
            and event.final_response
            and (agent.validated or not (agent.is_typed and event.aborted))
        ):
            yield from self._show_held(agent)  # a resumed run has accepted it, with no event
        for each in [agent] if agent.pane else [agent, *self._agents.values()]:
            yield from self._withdraw_value(each)
        for part in agent.parts.values() if agent.pane else self.view.parts:
            if part.status in OPEN and part.kind != "wait":
                yield from self._inputs.close(part)
                self._timeline.end(part, event, is_own_event=False)
                yield advanced(part, "stopped")
        if renews := event.quota_renews:
            text = f"The quota is used up. It renews on {renews:%Y-%m-%d at %H:%M} UTC."
            yield Added(self._add(agent, "note", name="quota", text=text, renews=renews))
        elif limit := event.limit:
            text = CUT_OFF if limit == "max_tokens" else f"The limit on {limit} was reached."
            yield self._note(agent, limit, text)
        if agent.pane is None:
            self.view.status, self.view.error_type = event.status, event.error_type or ""
            self.view.error = "The turn has failed." if has_failed else ""
            self._timeline.end_turn(event)
            self.view.details |= details
        else:
            status = "failed" if has_failed else "stopped" if event.aborted else "done"
            yield self._ended(agent.pane, event, status, details, error="The agent has failed." * has_failed)


def _is_draft(agent: Agent, reply: ev.LLMCallEndEvent) -> bool:
    """Whether the model has written a value beside its tool calls, where nothing validates it."""
    return agent.is_typed and bool(reply.tool_calls) and reply.content.lstrip().startswith(("{", "```json"))
