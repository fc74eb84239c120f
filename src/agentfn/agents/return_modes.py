"""`return_mode` and `enable_event`: other shapes for a chat turn's outputs, mostly SimpleLLMFunc's."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.options import ReturnMode
from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs
from agentfn.events.types import (
    LLMCallEndEvent,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ReactEndEvent,
    ReactIterationEndEvent,
    UserMessageEvent,
)
from agentfn.loop.controls.hooks import having
from agentfn.messages.history import MessageList
from agentfn.messages.wire import PAUSED, chunk_of


def mode_of(spec: ChatSpec) -> ReturnMode:
    is_native = spec.options["enable_event"] and not spec.output
    return spec.options["return_mode"] or ("native" if is_native else "text")


def gives_pieces(spec: ChatSpec) -> bool:
    """Whether each chunk or reply goes out as a response."""
    # Tuples cannot take a rejected answer back, so one that is checked goes out whole, at the end.
    as_tuples = spec.options["enable_event"] is False and not (spec.output or having("review", spec.hooks))
    return (mode := mode_of(spec)) == "native" or (mode == "text" and as_tuples)


def last_response(spec: ChatSpec) -> Callable[[Outcome], Any]:
    """Gives what the mode puts in a turn's last `ResponseYield`, from its outcome."""
    return _raw_message if spec.options["return_mode"] == "raw" else spec.answer


def in_mode(spec: ChatSpec) -> AsyncGenerator[Any, None]:
    """The turn's outputs, in the shape that the agent's options ask for."""
    if not gives_pieces(spec):
        return shaped(spec, spec.outputs(last_response(spec)))
    return shaped(spec, native(spec.with_call(text_is_final=True).outputs()))


def shaped(spec: ChatSpec, outputs: Outputs) -> AsyncGenerator[Any, None]:
    if spec.options["enable_event"] is not False:
        return outputs
    return _pairs(outputs, as_text=mode_of(spec) == "text" and not spec.output)


def _raw_message(outcome: Outcome) -> dict[str, Any]:
    if outcome.reply is None or str(reply := outcome.reply.get()) != outcome.text:  # stopped in mid-reply
        return {"role": "assistant", "content": outcome.text}
    return reply.choices[0].message.model_dump(exclude_none=True)


async def native(outputs: Outputs) -> Outputs:
    """Every event, and a response for each of the agent's own chunks or replies."""
    own_call = None
    last_reply = reviewed = None
    streamed = False
    async with aclosing(outputs):
        async for output in outputs:
            if not isinstance(output, EventYield):
                output.response = last_reply or chunk_of(content="")
                yield output
                continue
            event = output.event
            own_call = own_call or output.origin.agent_call_id
            is_own = output.origin.agent_call_id == own_call
            yield output
            if not is_own:
                continue
            if isinstance(event, LLMChunkArriveEvent):
                yield output.respond(event.chunk)
            elif isinstance(event, LLMCallEndEvent) and not streamed:
                if event.tool_calls or event.response.choices[0].finish_reason == PAUSED:
                    yield output.respond(event.response)
                else:
                    last_reply = event.response  # held back, so that a response closes the turn
            elif isinstance(event, LLMCallStartEvent):
                streamed, last_reply, reviewed = event.stream, None, None
            elif isinstance(event, ReactIterationEndEvent):
                reviewed = event
            elif isinstance(event, UserMessageEvent) and last_reply and reviewed:
                if reviewed.answer != "rejected":
                    yield output.respond(last_reply)
                last_reply = None
            elif isinstance(event, ReactEndEvent) and last_reply and event.aborted:
                if str(last_reply) in event.final_response:  # or else a review hook has withheld the reply
                    yield output.respond(last_reply)
                last_reply = None


async def _pairs(outputs: Outputs, as_text: bool) -> AsyncGenerator[tuple[Any, MessageList], None]:
    """The responses as tuples. Text that is empty is given only at the end, to carry the history."""
    ended = False
    async with aclosing(outputs):
        async for output in outputs:
            if isinstance(output, EventYield):
                ended = isinstance(output.event, ReactEndEvent)
            elif not as_text:
                yield output.response, output.messages
            elif (text := str(output.response)) or ended:
                yield text, output.messages
