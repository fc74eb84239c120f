"""What a run's events have opened and not yet closed, so that its attempts read as one turn."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from agentfn.errors import ModelConnectionError, ToolError
from agentfn.events import types as ev
from agentfn.events.base import EventOrigin, ReActEvent, now
from agentfn.events.notices import CompactionEnded, Restarted
from agentfn.events.outcome import Outcome, Stop
from agentfn.loop.controls.earlier import Earlier
from agentfn.loop.controls.limits import Budget
from agentfn.messages.deferred import Deferred, defer, value_of
from agentfn.messages.history import ERROR_PREFIX, INTERRUPTED, MessageList
from agentfn.messages.jsontext import copy_data
from agentfn.messages.steps import Spent

E = TypeVar("E", bound=ReActEvent)
History = Deferred[MessageList]


def _beside(other: ReActEvent, kind: type[E], **fields: Any) -> E:
    shared = {name: getattr(other, name) for name in ("trace_id", "func_name", "iteration", "origin")}
    return kind(**shared, **fields)


def _age(event: ReActEvent) -> float:
    return max((now() - event.timestamp).total_seconds(), 0)


def _problem(error: BaseException) -> dict[str, Any]:
    return {"error": error, "error_message": str(error), "error_type": type(error).__name__}


@dataclass
class AgentProgress:
    """The progress of the outermost agent, a fork or a nested agent."""

    start: ev.ReactStartEvent
    iteration: ev.ReactIterationStartEvent | None = None
    iteration_done: bool = False
    """The iteration's work is done, and only its end event is missing."""
    model_call: ev.LLMCallStartEvent | None = None
    batch: ev.ToolCallsBatchStartEvent | None = None
    calls: dict[str, ev.ToolCallStartEvent] = field(default_factory=dict)
    approvals: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The arguments that were shown for approval, by the id of each open call."""
    results: dict[str, ev.ToolCallResult] = field(default_factory=dict)
    iterations: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    spent: Budget = field(default_factory=Budget)
    name: str = ""
    """The name of the agent that the turn was handed to, if any."""
    is_paused: bool = False

    def pause(self) -> None:
        """The events after a pause read as those of a resumed turn, which enters its iteration again."""
        self.is_paused = True
        self.iteration, self.batch, self.calls, self.approvals = None, None, {}, {}
        self.iterations -= 1

    def see(self, event: ReActEvent) -> None:
        match event:
            case ev.ReactIterationStartEvent():
                self.iteration, self.iteration_done, self.results = event, False, {}
                self.iterations += 1
            case ev.LLMCallStartEvent():
                self.model_call = event
            case ev.LLMCallErrorEvent():
                self.model_call = None
            case ev.LLMCallEndEvent():
                self.model_call, self.iteration_done = None, not event.tool_calls
                self.model_calls += 1
            case ev.ToolCallsBatchStartEvent():
                self.batch = event
            case ev.ToolCallStartEvent():
                self.calls[event.tool_call_id] = event
            case ev.ToolApprovalRequestEvent():
                self.approvals[event.tool_call_id] = event.arguments
            case ev.ToolCallEndEvent():
                self.calls.pop(event.tool_call_id, None)
                self.approvals.pop(event.tool_call_id, None)
                self.tool_calls += 1
                if event.parent_tool_call_id is None:  # a cell's call is no part of the batch
                    self.results[event.tool_call_id] = event.for_batch()
            case ev.ToolCallsBatchEndEvent():
                self.batch, self.iteration_done = None, True
            case ev.HandoffEvent():
                self.name = event.to_agent
            case ev.ReactIterationEndEvent():
                self.iteration = None

    def continued_by(self, event: ReActEvent, history: History) -> list[ReActEvent]:
        """The events to store for `event`, without those that a resumed turn announces a second time."""
        match event:
            case ev.ReactStartEvent() if self.is_paused:
                return [event]
            case ev.ReactStartEvent() if event.func_name != (name := self.name or self.start.func_name):
                # The last attempt was lost between a transfer's result and its announcement.
                return [_beside(event, ev.HandoffEvent, from_agent=name, to_agent=event.func_name)]
            case ev.ReactStartEvent():
                return []
            case ev.ReactIterationStartEvent() if self.iteration:
                return []
            case ev.ToolCallsBatchStartEvent() if self.batch:
                return []
            case ev.ToolCallStartEvent() if event.tool_call_id in self.calls:
                return []
            case ev.ToolApprovalRequestEvent() if event.tool_call_id in self.approvals:
                return []
            case ev.ToolCallErrorEvent():  # a cell that was lost has left its own calls open
                return [*self._close_calls(made_by=event.tool_call_id), event]
            case ev.ToolCallsBatchEndEvent() if self.batch and self.batch.batch_size > event.batch_size:
                return self.close_finished_work(history)  # the event knows only this attempt's calls
            case ev.ReactIterationEndEvent() if not self.iteration:
                return []
            case ev.ReactEndEvent() if not event.pending:
                return [*self._close_calls(), event]
        return [event]

    def close_finished_work(self, history: History) -> list[ReActEvent]:
        """The closing events of a batch or an iteration that a resumed turn will not enter again."""
        closing: list[ReActEvent] = []
        if (batch := self.batch) and len(self.results) == batch.batch_size:
            totals = ev.batch_totals([self.results[call.id] for call in batch.tool_calls])
            closing += [_beside(batch, ev.ToolCallsBatchEndEvent, **totals, total_execution_time=_age(batch))]
        if (began := self.iteration) and (closing or self.iteration_done):
            totals = {"iteration_time": _age(began), "tool_calls_count": len(self.results)}
            # Feedback shows that an answer was rejected. Without any, the resumed turn has yet to review it.
            answer = "rejected" if not self.results and history.get()[-1]["role"] == "user" else None
            closing += [_beside(began, ev.ReactIterationEndEvent, messages=history, answer=answer, **totals)]
        return closing

    def close_model_call(self, will_retry: bool) -> list[ReActEvent]:
        if (call := self.model_call) is None:
            return []
        problem = _problem(ModelConnectionError("the worker was lost during this model call"))
        about = {"messages": call.messages, "llm_kwargs": call.llm_kwargs, **problem}
        return [_beside(call, ev.LLMCallErrorEvent, **about, will_retry=will_retry, failover=True)]

    def close(self, history: History, ended: Outcome, seconds: float) -> list[ReActEvent]:
        """End a turn that nobody will go on with."""
        end = _beside(
            self.iteration or self.start,
            ev.ReactEndEvent,
            final_response="",
            final_messages=history,
            total_iterations=self.iterations,
            total_execution_time=seconds,
            total_tool_calls=self.tool_calls + len(self.calls),
            total_llm_calls=self.model_calls,
            total_token_usage=self.spent.usage,
            total_cost=self.spent.cost,
            **ended.ending(),
        )
        return [*self.close_model_call(will_retry=False), *self._close_calls(), end]

    def _close_calls(self, made_by: str | None = None) -> list[ReActEvent]:
        closing: list[ReActEvent] = []
        problem = _problem(ToolError(INTERRUPTED.removeprefix(ERROR_PREFIX)))
        for call in sorted(self.calls.values(), key=lambda call: call.parent_tool_call_id is None):
            if made_by not in (None, call.parent_tool_call_id):
                continue
            names = ("tool_name", "tool_call_id", "arguments", "parent_tool_call_id")
            about = {name: getattr(call, name) for name in names}
            about["execution_time"] = _age(call)
            closing.append(_beside(call, ev.ToolCallErrorEvent, **about, **problem))
            about |= {"result": INTERRUPTED, "text": INTERRUPTED, "shown_error": problem["error_message"]}
            about |= {"success": False, "status": "interrupted", "was_run": False}
            closing.append(_beside(call, ev.ToolCallEndEvent, **about))
        return closing


class Progress:
    def __init__(self) -> None:
        self.root: AgentProgress | None = None
        self.agents: dict[str, AgentProgress] = {}
        """The agents that have not ended, by `agent_call_id`."""
        self.model_calls = 0
        """The model calls of all agents, as `Limits` counts them."""
        self.messages_taken = 0
        """How many steering messages are in the history."""
        self.pending: list[str] = []
        """The ids of the calls that the latest pause was for."""
        self.seconds = 0.0
        """How long earlier attempts have worked. The events tell only as far as the latest pause."""

    def see(self, event: ReActEvent) -> None:
        origin = event.origin
        root = self.root if origin.is_root else None
        if isinstance(event, ev.ReactStartEvent) and root:
            root.start, root.name, root.is_paused = event, "", False
        elif isinstance(event, ev.ReactEndEvent) and root and event.pending:
            root.pause()
            self.seconds = event.total_execution_time
            self.pending = [call.id for call in event.pending]
        elif isinstance(event, ev.ReactStartEvent):
            parent = self.agents.get(origin.parent_agent_call_id or "")
            started = AgentProgress(event, spent=Budget(None, parent.spent if parent else None))
            self.agents[origin.agent_call_id] = started
            self.root = self.root or started
        elif isinstance(event, ev.ReactEndEvent):
            self.agents.pop(origin.agent_call_id, None)
        elif agent := self.agents.get(origin.agent_call_id):
            agent.see(event)
            match event:
                case ev.UserMessageEvent() if origin.is_root:
                    self.messages_taken += 1
                case ev.LLMCallEndEvent():
                    self.model_calls += 1
                    agent.spent.count_usage(event.usage, event.cost)
                case ev.CustomEvent(notice=CompactionEnded(usage=usage, cost=cost)) if usage:
                    self.model_calls += 1
                    agent.spent.count_usage(usage, cost)

    def so_far(self, trace_id: str, origin: EventOrigin) -> Earlier:
        if (root := self.root) is None:
            return Earlier(trace_id, origin)
        counts = (root.iterations - bool(root.iteration), root.model_calls, root.tool_calls)
        spent = Spent(self.model_calls, self.seconds, root.spent.usage, value_of(root.spent.cost))
        return Earlier(trace_id, origin, *counts, spent, copy_data(root.approvals))

    def restart(self) -> list[ReActEvent]:
        """The first event of whoever takes up a run that was left in the middle of its work."""
        if (root := self.root) is None or root.is_paused:
            return []
        event = ev.notice_event(Restarted())
        event.trace_id, event.origin = root.start.trace_id, root.start.origin
        event.func_name, event.iteration = root.name or root.start.func_name, root.iterations
        return [event]

    def close_nested(self) -> list[ReActEvent]:
        """Closing events for forks and nested agents, which die with their process. Innermost first."""
        nested = [agent for agent in reversed(self.agents.values()) if agent is not self.root]
        stopped = Outcome(agent_name="", stop=Stop())
        return [event for each in nested for event in each.close(defer(list), stopped, _age(each.start))]
