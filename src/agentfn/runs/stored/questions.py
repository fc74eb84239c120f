"""The calls that a run's events have asked about, and which of them an answer can still decide."""

from collections.abc import Container, Iterable
from typing import Any

from agentfn.events.base import ReActEvent
from agentfn.events.types import ReactEndEvent, ToolApprovalRequestEvent, ToolCallEndEvent
from agentfn.messages.transcript import Transcript
from agentfn.runs.stored.reader import Reader
from agentfn.storage.runs.log import RunLog
from agentfn.storage.runs.state import State, is_final


class Questions:
    def __init__(self, log: RunLog, run_id: str) -> None:
        self.reader = Reader(log, run_id, brief=True, files=False)
        self.kinds: dict[str, str] = {}
        """The kind of each call that was ever asked about, by its id."""
        self._requests: dict[tuple[str | None, str], str] = {}
        """The ids of open requests, by their nested agent (None for the outermost) and `tool_call_id`."""

    def see(self, events: Iterable[ReActEvent]) -> None:
        for event in events:
            agent = None if event.origin.is_root else event.origin.agent_call_id
            if isinstance(event, ToolApprovalRequestEvent):
                self.kinds[event.id] = "approval"
                self._requests[agent, event.tool_call_id] = event.id
            elif isinstance(event, ToolCallEndEvent):
                self._requests.pop((agent, event.tool_call_id), None)
            elif isinstance(event, ReactEndEvent) and event.pending:
                self.kinds |= {call.id: call.kind for call in event.pending}
                if agent is None:  # from a pause on, the transcript says which calls wait
                    self._requests.clear()

    def open_requests(self, started: Container[str]) -> set[str]:
        """The requests since the latest pause whose calls have not ended, and are not among `started`."""
        return {each for (agent, call), each in self._requests.items() if agent or call not in started}


def undecided(state: State, turn: Transcript, questions: Questions) -> set[str]:
    """The open requests that may yet be left to a client. An agent's own approver has them, or has agreed."""
    return questions.open_requests(turn.started) - state.verdicts.keys() - {call.id for call in turn.waits()}


def answers_that_count(
    answers: dict[str, Any], state: State, turn: Transcript, questions: Questions | None
) -> dict[str, Any]:
    """Those that are the first for a call which waits for a client."""
    waiting, known = {call.id for call in turn.pending}, state.verdicts
    if not state.pending:
        is_open = waiting | (known.keys() & (questions.open_requests(turn.started) if questions else known))
        return {each: answers[each] for each in answers if each in is_open and not is_final(known.get(each))}
    # A run that has gone back to its pause with its answers is woken by the same answers again.
    return {
        each: answer
        for each, answer in answers.items()
        if each in state.pending
        and is_final(answer)
        and (answer == known[each] if each in known else each in waiting)
    }
