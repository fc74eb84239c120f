"""The `input()` calls at which cells wait. A call shows one at a time."""

from agentfn.events.notices import INPUT_END, INPUT_REQUEST
from agentfn.events.types import CustomEvent
from agentfn.view.parts import Ask, Changed, Part
from agentfn.view.timeline import Timeline
from agentfn.view.updates import changed


class Inputs:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._open: dict[str, dict[str, Ask]] = {}
        """By the id of the call's part, and then of the request."""

    def see(self, call: Part, event: CustomEvent) -> list[Changed] | None:
        """What the event does to the call. None if it is about no input."""
        match event.data:
            case {"request_id": str(name), "prompt": str(prompt)} if event.event_name == INPUT_REQUEST:
                self._open.setdefault(call.id, {})[name] = Ask(name, prompt)
                self._timeline.begin_wait(call, event, "input")
            case {"request_id": str(name)} if event.event_name == INPUT_END:
                if self._open.get(call.id, {}).pop(name, None):
                    self._timeline.end_wait(call, event, "input", "", "done")
            case _:
                return None
        return self._show_first(call)

    def close(self, call: Part) -> list[Changed]:
        self._open.pop(call.id, None)
        return self._show_first(call)

    def _show_first(self, call: Part) -> list[Changed]:
        first = next(iter(self._open.get(call.id, {}).values()), None)
        return [] if first == call.asks else [changed(call, asks=first)]
