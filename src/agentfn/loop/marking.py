"""Writes into a turn's messages what a later turn must learn from the history alone."""

import os
from typing import Any

from msgspec import convert, to_builtins

from agentfn.loop.controls.hooks import having
from agentfn.loop.spec import Spec
from agentfn.messages.content import text_of
from agentfn.messages.from_history import files_by_call, turn_start_in
from agentfn.messages.history import MessageList, digest
from agentfn.messages.marks import MARKS_FIELD, marked, marks_of
from agentfn.messages.news import without_news_tag
from agentfn.messages.steps import Extended, Queued, Replaced, Replied, Spent, Step, TurnStarted
from agentfn.messages.transcript import Transcript
from agentfn.tools.parameters import context_names
from agentfn.tools.toolkit import Toolkit

TRANSFERRED = "The conversation has been transferred. You are now the agent "
"""Begins the result of a hand-off's tool, by which a history shows the hand-off."""


class Marker:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._id: str | None = None
        self._has_key, self._run_key = False, ""

    def use_key(self, key: str, is_conversation: bool) -> None:
        """A memory key names the conversation, unless it is the one that a run has only for its steps."""
        self._has_key, self._run_key = is_conversation, key

    def read_id(self) -> None:
        """Take the id from the history as the turn begins, since a compaction may remove it from there."""
        if self._id is None and not self._has_key:
            marks = (marks_of(each) for each in reversed(self._transcript.settled) if MARKS_FIELD in each)
            self._id = next(filter(None, (each.get("conversation") for each in marks)), None)

    def conversation_id(self) -> str | None:
        """The id that a conversation without a memory key is known by. Its replies carry it from then on."""
        self.read_id()
        if self._id is None and not self._has_key:
            # A run's key is random too, and gives the same id after a pause or a failover.
            self._id = digest(self._run_key, 32) if self._run_key else os.urandom(16).hex()
            settled = self._transcript.settled
            if settled and settled[-1]["role"] == "assistant":  # the turn may end before another reply
                settled[-1] = marked(settled[-1], conversation=self._id)
        return self._id

    def mark_spent(self, reply: Replied, spent: Spent) -> None:
        reply.message = marked(reply.message, spent=to_builtins(spent))

    def read_spent(self) -> Spent | None:
        """What the history's last turn had spent at its latest reply with calls."""
        history = self._transcript.settled
        noted = (marks_of(each).get("spent") for each in reversed(history[turn_start_in(history) :]))
        return convert(next(filter(None, noted), None), Spent | None)

    def mark(self, step: Step, spec: Spec, toolkit: Toolkit) -> None:
        if isinstance(step, Replied):
            if self._id:
                step.message = marked(step.message, conversation=self._id)
            calls = step.message.get("tool_calls", ())
            if any(_may_need_its_key_again(call, spec, toolkit) for call in calls):
                step.message = marked(step.message, reply=os.urandom(16).hex())
        elif isinstance(step, TurnStarted):
            step.message = without_news_tag(step.message)
        elif isinstance(step, Queued):
            for each in step.steps:
                self.mark(each, spec, toolkit)
        elif isinstance(step, Extended | Replaced) and spec.call.handed_by:
            step.messages = _with_handoffs_marked(step.messages, self._transcript)


def _may_need_its_key_again(call: dict[str, Any], spec: Spec, toolkit: Toolkit) -> bool:
    tool = toolkit.by_name.get(call["function"]["name"])
    if tool is None or not tool.idempotent:
        return False
    return bool(context_names(tool.func or tool.run) or having("around_tool", spec.all_hooks))


def handoffs_so_far(transcript: Transcript) -> list[str]:
    """The agents to which the transcript's last turn has passed, in order."""
    if transcript.turn is not None:
        return transcript.turn.handoffs
    # A history that the caller gave has no steps, so the hand-offs are read from its messages.
    messages, names = transcript.settled[turn_start_in(transcript.settled) :], []
    for place in reversed(range(len(messages))):
        if names := [*marks_of(messages[place]).get("handed_to", ())]:
            messages = messages[place + 1 :]
            break
    calls = (call for message in messages for call in message.get("tool_calls") or ())
    transfers = {c.get("id") for c in calls if str(c["function"].get("name")).startswith("transfer_to_")}
    results = (text_of(m.get("content")) for m in messages if m.get("tool_call_id") in transfers)
    return names + [text.removeprefix(TRANSFERRED)[:-1] for text in results if text.startswith(TRANSFERRED)]


def _with_handoffs_marked(messages: MessageList, transcript: Transcript) -> MessageList:
    """Messages that join or replace the transcript, which would otherwise read as the start of a new turn."""
    places = [i for i, each in enumerate(messages) if each["role"] != "tool" and not files_by_call(each)]
    if not (places and (names := handoffs_so_far(transcript))):
        return messages
    last = places[-1]
    return [*messages[:last], marked(messages[last], handed_to=names), *messages[last + 1 :]]
