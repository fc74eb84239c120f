"""The tools by which a model passes its turn to another agent."""

from typing import Any

from agentfn.errors import ConfigError
from agentfn.loop.spec import Spec
from agentfn.messages.content import text_of
from agentfn.messages.from_history import files_by_call, turn_start_in
from agentfn.messages.history import MessageList, legal_tool_name
from agentfn.messages.marks import marked, marks_of
from agentfn.messages.transcript import Transcript
from agentfn.tools.tool import Tool

_TRANSFERRED = "The conversation has been transferred. You are now the agent "


class Transfer(Tool):
    def __init__(self, target: Spec) -> None:
        name = legal_tool_name(f"transfer_to_{target.name}")
        about = f"Hand the conversation over to the agent {target.name}. {target.description}".strip()
        super().__init__(name, about, idempotent=True, parameters={"type": "object", "properties": {}})
        self.target = target
        self.result = f"{_TRANSFERRED}{target.name}."

    async def run(self, /, *args: Any, **kwargs: Any) -> str:
        return self.result


def resumed_spec(called: Spec, transcript: Transcript) -> Spec:
    """The spec for resuming the last turn: with its template values, and under the agent that had it."""
    spec = called.resumed(transcript.turn) if transcript.turn else called
    names = _handoffs_so_far(transcript)
    if spec.name in names and names[0] not in (each.name for each in spec.handoffs):
        names = names[names.index(spec.name) + 1 :]  # the caller has gone straight to a later agent
    for name in names:
        if target := next((each for each in spec.handoffs if each.name == name), None):
            spec = spec.handed_to(target)
        elif transcript.unfinished:
            raise ConfigError(f"this turn has been handed to {name}, which is not in {spec.name}'s handoffs")
    return spec


def _handoffs_so_far(transcript: Transcript) -> list[str]:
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
    transfers = {
        call.get("id") for call in calls if str(call["function"].get("name")).startswith("transfer_to_")
    }
    results = (text_of(m.get("content")) for m in messages if m.get("tool_call_id") in transfers)
    return names + [text.removeprefix(_TRANSFERRED)[:-1] for text in results if text.startswith(_TRANSFERRED)]


def with_handoffs_marked(messages: MessageList, transcript: Transcript) -> MessageList:
    """Messages that join or replace the transcript, which would otherwise read as the start of a new turn."""
    places = [i for i, each in enumerate(messages) if each["role"] != "tool" and not files_by_call(each)]
    if not (places and (names := _handoffs_so_far(transcript))):
        return messages
    last = places[-1]
    return [*messages[:last], marked(messages[last], handed_to=names), *messages[last + 1 :]]
