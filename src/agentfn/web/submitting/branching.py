"""What a new turn takes over from the turns before it, whether it follows the latest or branches off."""

from collections.abc import Sequence
from typing import NamedTuple

from agentfn.messages.steps import Queued, TurnStarted
from agentfn.storage.databases.database import completed
from agentfn.storage.threads import Thread, TurnRow
from agentfn.view.parts import Part, TurnView, joined
from agentfn.web.service import Service, Standing


class Base(NamedTuple):
    parent: int
    from_step: int | None = None
    """How many of the key's steps make up the turn's history, unless all do."""
    unheard: Sequence[Part] = ()
    """The user's messages that the thread shows before the turn, and that this history lacks."""
    carried: Sequence[Part] = ()
    """The parts of the parent that a turn on another branch has ended."""


async def base_after(service: Service, thread: Thread, standing: Standing, parent: int) -> Base:
    """A turn may end before its message is in the history, and the thread must still agree with the model.

    So a stopped turn passes its messages on. A failed one leaves the branch, as they may be why it failed.
    """
    if parent == standing.length and (standing.view is None or _has_surely_begun(standing.view)):
        return Base(parent)
    turns = (await service.turns(thread))[: standing.length]
    steps_after = [*(turn.steps_before for turn in turns), standing.steps]
    number, unbegun = parent, list[TurnView]()
    while number:
        (view,) = await service.views([turn := turns[number - 1]])
        if _has_surely_begun(view) or await _has_message(service, turn, steps_after[number]):
            break
        number, unbegun = turn.parent, [view, *unbegun]
    if unbegun and unbegun[-1].status == "failed":
        parent, unbegun = number, []
    unheard = [part for view in unbegun for part in view.parts if part.kind == "user" and not part.pane]
    is_answered = 0 < parent < len(turns) and turns[parent].parent == parent
    carried = _ended_later(await service.views(turns[parent - 1 : parent + 1])) if is_answered else []
    return Base(parent, steps_after[number] if number < len(turns) else None, unheard, carried)


def _has_surely_begun(view: TurnView) -> bool:
    return view.status in ("completed", "paused") or any(p.kind == "step" and not p.pane for p in view.parts)


async def _has_message(service: Service, turn: TurnRow, last_step: int) -> bool:
    steps = await completed(service.runs.log.store.steps_between(turn.key, turn.steps_before + 1, last_step))
    queued = (each for step in steps if isinstance(step, Queued) for each in step.steps)
    return any(isinstance(step, TurnStarted) for step in (*steps, *queued))


def _ended_later(views: list[TurnView]) -> list[Part]:
    """The parts of a turn that the next one has changed or added by answering its calls."""
    own = {part.id: part for part in views[0].parts}
    return [part for part in joined(views)[0].parts if own.get(part.id) is not part]
