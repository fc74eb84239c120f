"""`runtime.selfref`: a cell's way to its own turn's memory and forks, and to no other."""

from typing import Any

from agentfn.errors import ConfigError
from agentfn.loop.call_context import TurnCallContext
from agentfn.loop.detours import waits
from agentfn.memory.session import BoundKey, SelfRefSession, session_of
from agentfn.repl.execution import copy_of_caller
from agentfn.repl.packs import PrimitiveContext, PrimitivePack
from agentfn.tools.call_context import running_call
from agentfn.tools.context import call_context_of

GUIDE = """\
remember() is for a lesson that will matter in later conversations: one sentence that stands alone. \
It shows in your system prompt with its id; forget() one that turns out wrong.
compact() is for a milestone. The transcript is replaced after this batch of tool calls, so put \
everything that you still need in the summary. REPL variables stay.
fork.spawn() is for tasks that do not depend on each other. A fork sees this conversation, and has a \
copy of your variables as they are at that call. Its changes stay with it, so say in its message what to do \
and what to report. Spawn them all, then print \
fork.gather_all(). A fork that you have not gathered is stopped when you give your answer."""


def _session(ctx: PrimitiveContext) -> SelfRefSession:
    call_context = call_context_of(ctx)
    session = session_of(call_context.turn) if isinstance(call_context, TurnCallContext) else None
    if session is None:
        raise ConfigError(
            "runtime.selfref works only in a turn with memory: give the agent a self_reference_key"
        )
    return session


def _context(ctx: PrimitiveContext) -> SelfRefSession | BoundKey:
    if isinstance(call_context_of(ctx), TurnCallContext) or running_call.get():
        return _session(ctx)
    return BoundKey(ctx.get_backend("selfref"))


async def inspect(ctx: PrimitiveContext) -> dict[str, Any]:
    """Your memory key, experiences, summary and messages."""
    return await _context(ctx).inspect()


async def remember(ctx: PrimitiveContext, text: str) -> Any:
    """Keep a lesson for all later turns."""
    return await _context(ctx).remember(text)


async def forget(ctx: PrimitiveContext, experience_id: str) -> bool:
    """Drop a lesson by its id."""
    return await _context(ctx).forget(experience_id)


async def compact(
    ctx: PrimitiveContext,
    goal: str,
    instruction: str,
    discoveries: list[str],
    completed: list[str],
    current_status: str,
    likely_next_work: list[str],
    relevant_files_directories: list[str],
    *,
    remember: list[str] | None = None,
) -> dict[str, str]:
    """Replace the transcript with this summary, after the current tool calls."""
    session = _context(ctx)
    sections = {
        "Goal": _section("goal", goal, mark=""),
        "Instruction": _section("instruction", instruction, mark=""),
        "Discoveries": _section("discoveries", discoveries),
        "Completed": _section("completed", completed),
        "Current status": _section("current_status", current_status, mark=""),
        "Likely next work": _section("likely_next_work", likely_next_work),
        "Relevant files and directories": _section("relevant_files_directories", relevant_files_directories),
    }
    for lesson in _texts("remember", remember or []):
        await session.remember(lesson)
    summary = "\n\n".join(f"## {heading}\n{text}" for heading, text in sections.items() if text)
    await session.compact(summary)
    return {"status": "queued", "summary": summary, "assistant_message": summary}


def _section(name: str, value: Any, mark: str = "- ") -> str:
    return "\n".join(mark + item for item in _texts(name, value)).strip()


def _texts(name: str, value: Any) -> list[str]:
    items = [value] if isinstance(value, str) else value
    if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
        raise TypeError(f"{name} must be text or a list of text")
    return items


async def spawn(ctx: PrimitiveContext, /, message: Any, **agent_kwargs: Any) -> dict[str, Any]:
    """Start a copy of yourself on a task, and get its handle at once."""
    session, call_context = _session(ctx), call_context_of(ctx)
    assert isinstance(call_context, TurnCallContext)
    return await session.forks.spawn(call_context, message, agent_kwargs, copy_of_caller)


async def gather_all(
    ctx: PrimitiveContext, fork_ids: Any = None, *, include_history: bool = False
) -> dict[str, Any]:
    """Wait for forks. Gives {fork_id: {"status", "response", "error_message", ...}}."""
    session, call_context = _session(ctx), call_context_of(ctx)
    assert isinstance(call_context, TurnCallContext)
    with waits.of_call(call_context, "forks"):
        return await session.forks.gather(fork_ids, include_history)


async def guide(ctx: PrimitiveContext) -> str:
    """How to use these well."""
    return GUIDE


def new_pack() -> PrimitivePack:
    pack = PrimitivePack("selfref")
    for handler in (inspect, remember, forget, compact):
        pack.primitive(f"context.{handler.__name__}")(handler)
    pack.primitive("fork.spawn")(spawn)
    pack.primitive("fork.gather_all")(gather_all)
    pack.primitive("guide")(guide)
    return pack
