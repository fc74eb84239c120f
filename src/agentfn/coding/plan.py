"""The tool `update_plan`."""

from agentfn.errors import ToolError
from agentfn.events.notices import PLAN_UPDATE
from agentfn.messages.plan import PlanStep, plan_text
from agentfn.tools.context import ToolEventEmitter, call_context_of

MAX_PLAN_CHARACTERS = 10_000
"""No compaction shortens a plan, so it must leave room in the context window."""


async def update_plan(steps: list[PlanStep], event_emitter: ToolEventEmitter | None = None) -> str:
    """Replace your plan, which the user sees. Keep one for any long task, and mark each step as you go."""
    if len(text := plan_text(steps)) > MAX_PLAN_CHARACTERS:
        raise ToolError(
            f"a plan can have {MAX_PLAN_CHARACTERS:,} characters, so yours stays as it was. "
            "Shorten the steps, or merge those that are done."
        )
    await call_context_of(event_emitter).emit(PLAN_UPDATE, {"steps": steps})
    return text
