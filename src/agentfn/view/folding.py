"""From a run's events to its view. Every route shows only what is put into a part here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agentfn.events import types as ev
from agentfn.events.base import ReActEvent
from agentfn.events.outputs import EventYield
from agentfn.messages.content import text_of
from agentfn.messages.history import Message
from agentfn.messages.jsontext import to_text
from agentfn.view import updates
from agentfn.view.attachments import user_part
from agentfn.view.parts import (
    OPEN,
    Added,
    Change,
    Emitted,
    Grew,
    Kind,
    Opening,
    Part,
    Pending,
    Removed,
    TurnView,
)
from agentfn.view.updates import advanced, beginning, changed, described, finished, grown, paid

Changes = Iterator[Change]

CUT_OFF = "The answer was cut off, because it reached the limit on max_tokens."

_TIMED = (ev.LLMCallStartEvent, ev.LLMCallEndEvent, ev.LLMCallErrorEvent, ev.ReactEndEvent)


@dataclass
class _Agent:
    """What is under way in the outermost agent or in a child."""

    pane: Part | None = None
    fork_id: str | None = None
    calls: dict[str, Part] = field(default_factory=dict)
    """The tool calls of its latest reply, by the provider's id."""
    cells_with_faults: set[str] = field(default_factory=set)
    """Cells in which a tool call failed. Their errors may quote that tool's, which users must not see."""
    step: Part | None = None
    reply: str = ""
    """The id of the reply being written. Empty once the reply has been accepted."""
    written: dict[Kind, Part] = field(default_factory=dict)
    """The reasoning and text parts of the current reply."""
    answer: ev.LLMCallEndEvent | None = None
    """The current reply, if it calls no tool. It may still be rejected."""
    is_reviewed: bool = False
    """A hook may reject the answer, so its text is held back until the review is over."""
    is_hidden: bool = False
    """A hook started this agent, perhaps to judge an answer. Only its model calls' times are shown."""

    @property
    def pane_id(self) -> str:
        return self.pane.id if self.pane else ""


class Folder:
    """Folds a run's events into its view. Give it each event once, and use each change before the next."""

    def __init__(self, run_id: str, message_id: str, typed: Any, message: Message, opening: Opening) -> None:
        """`typed` is the user's share of `message`, which may also hold other parameters and context."""
        self.view = TurnView(run_id=run_id, parts=[*opening.carried, user_part(message_id, typed)])
        self._stored_text = text_of(message["content"])
        carried = [part for part in opening.carried if part.status in OPEN]
        self._message, self._opening = self.view.parts[-1], opening
        self._count = 0
        self._root = _Agent()
        self._agents: dict[str, _Agent] = {}
        """The children, by `agent_call_id`."""
        self._paused = {part.started_by: _Agent(part) for part in carried if part.kind == "agent"}
        """Paused children, by their tool call, because a child resumes under a new `agent_call_id`."""
        panes = {agent.pane_id: agent for agent in (self._root, *self._paused.values())}
        for part in (part for part in carried if part.kind == "tool"):
            panes[part.pane].calls[part.call_id] = part

    def fold(self, batch: Iterable[EventYield]) -> Changes:
        """Apply events and yield the changes. Adjacent pieces of text are joined, to avoid copying."""
        pieces: list[Grew] = []
        for output in batch:
            event, origin = output.event, output.origin
            self.view.seq = origin.event_seq
            agent = self._root if origin.is_root else self._agents.get(origin.agent_call_id)
            piece = agent and _piece_of(agent, event)
            if pieces and not (piece and piece.part is pieces[0].part and piece[2:] == pieces[0][2:]):
                yield grown(pieces)
                pieces = []
            if piece:
                pieces.append(piece)
            elif agent and (not agent.is_hidden or isinstance(event, _TIMED)):
                yield from self._see(agent, output)
            elif not agent and isinstance(event, ev.ReactStartEvent):
                yield from self._begin_child(event)
        if pieces:
            yield grown(pieces)

    def _see(self, agent: _Agent, output: EventYield) -> Changes:
        match event := output.event:
            case ev.ReactStartEvent():
                self.view.status = "running"
                # Hooks from a worker's `setup` may have rewritten the message since it was stored.
                if event.origin.event_seq == 1 and event.user_task_prompt not in ("", self._stored_text):
                    yield updates.rewritten(self._message, self._stored_text, event.user_task_prompt)
            case ev.UserMessageEvent():
                self.view.parts.append(part := user_part(self._new_id(), event.message["content"]))
                yield Added(part)
            case ev.LLMCallStartEvent():
                agent.calls, agent.written, agent.answer, agent.cells_with_faults = {}, {}, None, set()
                agent.reply, agent.is_reviewed = agent.reply or self._new_id(), event.reviewed
                details = beginning(event) | {"model": event.model_name}
                agent.step = self._add(agent, "step", status="running", reply=agent.reply, details=details)
                yield Added(agent.step)
            case ev.LLMChunkArriveEvent():
                yield from self._write(agent, "reasoning", event.reasoning_delta)
                yield from self._write(agent, "text", "" if agent.is_reviewed else event.delta)
            case ev.ToolCallArgumentsDeltaEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name)
                part = agent.calls[event.tool_call_id]
                yield grown([Grew(part, event.argcontent_delta, event.argname, event.is_json)])
            case ev.ProviderToolEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name)
                part = agent.calls[event.tool_call_id]
                yield advanced(part, event, "running" if event.status == "started" else "done", arguments={})
            case ev.LLMCallEndEvent():
                yield from self._end_reply(agent, event)
            case ev.LLMCallErrorEvent():
                yield from self._void_reply(agent)
                if agent.step:
                    yield advanced(agent.step, event, "failed", {"error": described(event)})
                if event.will_retry:
                    yield self._note(agent, "The model call failed, and is tried again.", described(event))
            case ev.ToolCallStartEvent():
                yield from self._open_call(agent, event.tool_call_id, event.tool_name)
                part = agent.calls[event.tool_call_id]
                arguments = part.arguments or event.arguments  # a resumed call keeps what was approved
                yield advanced(part, event, "running", arguments=arguments, draft={})
            case ev.ToolApprovalRequestEvent() if event.tool_call_id in agent.calls:
                yield changed(agent.calls[event.tool_call_id], status="asking", arguments=event.arguments)
            case ev.ToolCallErrorEvent() if event.tool_call_id in agent.calls:
                if event.tool_call_id not in agent.cells_with_faults:
                    agent.calls[event.tool_call_id].details["error"] = event.error_message
            case ev.ToolCallEndEvent() if event.tool_call_id in agent.calls:
                yield updates.call_ended(part := agent.calls[event.tool_call_id], event, output)
                if event.parent_tool_call_id and part.error == updates.TOOL_FAILED:
                    agent.cells_with_faults.add(event.parent_tool_call_id)
            case ev.ReactIterationEndEvent():
                yield from self._end_iteration(agent, event)
            case ev.HandoffEvent():
                yield self._note(agent, f"{event.to_agent} takes over.")
            case ev.CustomEvent():
                yield from self._custom(agent, event)
            case ev.ReactEndEvent():
                yield from self._pause(agent, event) if event.pending else self._end(agent, event)

    def _new_id(self) -> str:
        self._count += 1
        return f"{self.view.run_id}-{self._count}"

    def _add(self, agent: _Agent, kind: Kind, part_id: str = "", /, **fields: Any) -> Part:
        part = Part(id=part_id or self._new_id(), kind=kind, pane=agent.pane_id, **fields)
        self.view.parts.append(part)
        return part

    def _note(self, agent: _Agent, text: str, error: str = "") -> Added:
        return Added(self._add(agent, "note", text=text, details={"error": error} if error else {}))

    def _begin_child(self, event: ev.ReactStartEvent) -> Changes:
        origin = event.origin
        parent = self._agents.get(origin.parent_agent_call_id or "", self._root)
        call = parent.calls.get(origin.tool_call_id or "")
        if call and (agent := self._paused.pop(call.id, None)) and agent.pane:
            yield changed(agent.pane, status="running")
        else:
            task = event.user_task_prompt if call else ""
            about = {"name": event.func_name, "text": task, "details": beginning(event)}
            links = {"started_by": call.id if call else "", "is_fork": origin.fork_id != parent.fork_id}
            yield Added(pane := self._add(parent, "agent", status="running", **about, **links))
            agent = _Agent(pane, origin.fork_id, is_hidden=call is None)
        self._agents[origin.agent_call_id] = agent

    def _write(self, agent: _Agent, kind: Kind, text: str) -> Changes:
        if not text:
            return
        if kind == "text":
            yield from finished(agent.written.get("reasoning"))
        if (part := agent.written.get(kind)) is None:
            part_id = agent.reply if kind == "text" else f"{agent.reply}r"
            part = agent.written[kind] = self._add(agent, kind, part_id, status="writing", reply=agent.reply)
            yield Added(part)
        elif part.status != "writing":
            yield changed(part, status="writing")
        yield grown([Grew(part, text)])

    def _open_call(self, agent: _Agent, call_id: str, name: str) -> Changes:
        if call_id not in agent.calls:
            yield from finished(agent.written.get("reasoning"))
            reply = agent.step.reply if agent.step else self._new_id()
            about = {"name": name, "call_id": call_id, "is_external": name in self._opening.external_tools}
            agent.calls[call_id] = self._add(agent, "tool", status="writing", reply=reply, **about)
            yield Added(agent.calls[call_id])

    def _end_reply(self, agent: _Agent, event: ev.LLMCallEndEvent) -> Changes:
        if not agent.is_hidden:
            yield from self._show_reply(agent, event)
            agent.reply, agent.answer = ("", None) if event.tool_calls else (agent.reply, event)
        if agent.step:
            yield advanced(agent.step, event, "done", paid(event.usage, event.cost))

    def _show_reply(self, agent: _Agent, event: ev.LLMCallEndEvent) -> Changes:
        message = event.response.choices[0].message
        if "reasoning" not in agent.written:  # it was not streamed
            yield from self._write(agent, "reasoning", message.reasoning_content or message.reasoning or "")
        yield from finished(agent.written.get("reasoning"))
        if event.tool_calls or not agent.is_reviewed:
            yield from self._end_text(agent, event)
        for call in event.tool_calls:
            yield from self._open_call(agent, call.id, call.function.name)

    def _end_text(self, agent: _Agent, event: ev.LLMCallEndEvent) -> Changes:
        if "text" not in agent.written:
            yield from self._write(agent, "text", event.content)
        if (part := agent.written.get("text")) and part.status == "writing":
            yield changed(part, status="done", citations=event.citations)

    def _void_reply(self, agent: _Agent) -> Changes:
        void = [*agent.written.values(), *agent.calls.values()]
        agent.written, agent.calls, agent.answer = {}, {}, None
        if ids := {part.id for part in void}:
            self.view.parts = [part for part in self.view.parts if part.id not in ids]
            yield Removed(void)

    def _end_iteration(self, agent: _Agent, event: ev.ReactIterationEndEvent) -> Changes:
        if agent.answer is None:
            for part in agent.calls.values() if agent.pane else ():  # a child's history comes only now
                if with_files := updates.result_with_files(part, event.messages):
                    yield changed(part, **with_files)
        elif event.messages[-1]["role"] == "user":  # feedback on a rejected answer
            yield from self._void_reply(agent)
        else:
            yield from self._end_text(agent, agent.answer)
            agent.reply, agent.answer = "", None

    def _custom(self, agent: _Agent, event: ev.CustomEvent) -> Changes:
        name, data, call = str(event.event_name), event.data, agent.calls.get(event.tool_call_id or "")
        if name.startswith("selfref_fork_"):  # the fork's own events already show this
            return
        if event.tool_call_id is None and name == "compaction_start":
            about = {"name": "compaction", "details": beginning(event)}
            agent.step = self._add(agent, "note", status="running", text="Summarising the history.", **about)
            yield Added(agent.step)
        elif event.tool_call_id is None and name == "compaction_end" and agent.step:
            yield advanced(agent.step, event, "done", paid(data.get("usage"), data.get("cost")))
        elif event.tool_call_id is None and name == "left_out":
            if data["kind"] != "reasoning":
                yield self._note(agent, "The model could not take all of the request.", to_text(data))
        else:
            if call:
                yield grown([Grew(call, updates.as_output(name, data))])
            yield Emitted(agent.pane_id, call.id if call else "", name, data)

    def _pause(self, agent: _Agent, event: ev.ReactEndEvent) -> Changes:
        """A child pauses before its parent, so each pending call is taken by the agent that has made it."""
        taken = self.view.waiting
        for call in event.pending:
            if call.id not in taken and (part := agent.calls.get(call.tool_call_id)):
                pending = Pending(call.id, call.kind)
                yield changed(part, status="waiting", pending=pending, arguments=call.arguments)
        for part in self.view.waiting.values():
            part.details["pause"] = [self.view.run_id, self.view.seq]
        for part in agent.calls.values():
            if part.status in OPEN and part.status not in ("waiting", "paused"):
                yield changed(part, status="paused")
        if agent.pane is None:
            self.view.status = "paused"
            self.view.details |= paid(event.total_token_usage, event.total_cost)
        else:
            self._paused[agent.pane.started_by] = self._agents.pop(event.origin.agent_call_id)
            yield changed(agent.pane, status="paused")

    def _end(self, agent: _Agent, event: ev.ReactEndEvent) -> Changes:
        details = paid(event.total_token_usage, event.total_cost)
        if has_failed := event.status == "failed":
            details["error"] = f"{event.error_type}: {event.error_message}"
            if event.error_type == "OutputError" and agent.answer:
                yield from self._void_reply(agent)
        elif agent.answer and event.final_response:  # an attempt was lost before its review was over
            yield from self._end_text(agent, agent.answer)
        for part in self.view.parts:
            if part.status in OPEN and (agent.pane is None or part.pane == agent.pane_id):
                yield advanced(part, event, "stopped", is_own_event=False)
        if limit := event.limit:
            text = CUT_OFF if limit == "max_tokens" else f"The limit on {limit} was reached."
            yield Added(self._add(agent, "note", text=text, name=limit))
        if agent.pane is None:
            self.view.status = event.status
            self.view.error = "The turn has failed." if has_failed else ""
            self.view.error_type = event.error_type or ""
            self.view.details |= details
        else:
            status = "failed" if has_failed else "stopped" if event.aborted else "done"
            yield advanced(agent.pane, event, status, details, error="The agent has failed." * has_failed)


def _piece_of(agent: _Agent, event: ReActEvent) -> Grew | None:
    """The text that the event appends to an existing part, or None if it does anything else."""
    if isinstance(event, ev.LLMChunkArriveEvent) and bool(event.delta) != bool(event.reasoning_delta):
        part = agent.written.get("text" if event.delta else "reasoning")
        if part and part.status == "writing":
            return Grew(part, event.delta or event.reasoning_delta)
    elif isinstance(event, ev.ToolCallArgumentsDeltaEvent) and (part := agent.calls.get(event.tool_call_id)):
        return Grew(part, event.argcontent_delta, event.argname, event.is_json)
    return None
