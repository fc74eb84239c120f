"""What a call may do on a memory key whose turn is paused."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

from agentfn.errors import ConfigError
from agentfn.messages.steps import Nested, Step, ToolAnswered, ToolWaiting
from agentfn.pending import PendingCall, check_verdict


async def verdicts_in(
    answers: Mapping[str, Any],
    pending: list[PendingCall],
    all_steps: Callable[[], Awaitable[list[Step]]],
    key: str,
) -> list[Step]:
    """The steps that store the answers to approvals. An external call's answer is stored as its result.

    Args:
        all_steps: Gives all steps, even from before a compaction, to tell a late repeat from an unknown id.
    """
    unknown = answers.keys() - {call.id for call in pending}
    if unknown and (unknown := unknown.difference(_ids_in(await all_steps()))):
        raise ConfigError(f"no call on the memory key {key!r} has the id {min(unknown)!r:.80}")
    answered = [call.id for call in pending if call.kind == "approval" and call.id in answers]
    for call_id in answered:
        check_verdict(call_id, answers[call_id])
    return [ToolAnswered(call_id, answers[call_id]) for call_id in answered]


def _ids_in(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, ToolWaiting):
            yield step.call.id
        elif isinstance(step, Nested):
            yield from _ids_in(step.steps)
