"""From a spec to a turn that is ready for its first iteration."""

from functools import partial

from msgspec.structs import replace

from agentfn.events.types import ReactStartEvent
from agentfn.loop.call_context import HookCallContext, hook_context
from agentfn.loop.controls.hooks import having
from agentfn.loop.detours.children import join_parent
from agentfn.loop.detours.guardrails import admitted, redact_transcript
from agentfn.loop.detours.handoffs import Transfer
from agentfn.loop.detours.pausing import go_on, needs_memory
from agentfn.loop.model_calls.prepare import shown_tools
from agentfn.loop.turn import Turn
from agentfn.messages.content import text_of
from agentfn.messages.deferred import defer
from agentfn.pending import LATER
from agentfn.tools.call_context import running_call


async def begin(turn: Turn) -> None:
    """Open the plugins, record the message and equip the turn. `ReactStartEvent` is sent in any case."""
    spec, transcript = turn.spec, turn.transcript
    hooks = [each for each in having("on_message", spec.hooks) if each not in spec.call.screened_by]
    # A turn that ends before its hooks have passed the message must neither keep nor show it.
    unrecorded = shown = None if hooks else spec.call.start
    try:
        for plugin in turn.plugins:
            await plugin.enter(turn)
        running_call.set(HookCallContext(turn))
        will_pause = spec.options["approve"] is LATER and turn.outer is None
        if turn.memory_key is None and (spec.answers or will_pause):
            raise needs_memory(spec.name)
        if hooks and spec.call.start:
            message = await admitted(turn, hooks, spec.call.start.message)
            unrecorded = shown = turn.start = replace(spec.call.start, message=message)
        for plugin in turn.plugins:
            await plugin.open(turn)
        unrecorded = None
        turn.marker.read_id()
        if spec.call.is_tool and turn.outer is not None:
            await join_parent(turn)
        if turn.start is not None:
            if turn.memory_key is not None and spec.call.history is None:
                await redact_transcript(turn)
            await turn.record(turn.start)
        else:
            shown = transcript.latest_turn
            go_on(turn)
        await equip(turn)
    finally:
        if unrecorded and turn.start:  # memory never opened, but the caller still gets the message back
            transcript.apply(unrecorded)
        early, turn.channel.early = turn.channel.early or (), None
        turn.emit(
            ReactStartEvent(
                user_task_prompt=text_of(shown.message["content"]) if shown else "",
                initial_messages=transcript.snapshot,
                available_tools=defer(shown_tools, turn.toolkit.definitions, turn.toolkit.provider_tools),
            )
        )
        for event in early:
            turn.pass_on(event)


async def equip(turn: Turn) -> None:
    """Ask once for the tools and the prompt of the agent that has the turn."""
    spec, context = turn.spec, partial(hook_context, turn)
    toolkit = await spec.toolkit.offered(context)
    turn.toolkit = toolkit.plus(map(Transfer, spec.handoffs)) if spec.handoffs else toolkit
    if spec.call.client_tools:
        taken = {*spec.toolkit.by_name, *turn.toolkit.by_name}  # the spec's has the withheld tools too
        turn.toolkit = turn.toolkit.plus(tool for tool in spec.call.client_tools if tool.name not in taken)
    turn.prompt = await spec.prompt(turn.toolkit, context, turn.memory_key is not None)
