"""The return modes that reshape a turn's outputs, and the observers that read along."""

import inspect
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing
from typing import Any

from agentfn.events.outcome import Outcome
from agentfn.events.outputs import EventYield, Outputs, ResponseYield, closing_stream
from agentfn.events.types import (
    LLMCallEndEvent,
    LLMCallStartEvent,
    LLMChunkArriveEvent,
    ReactEndEvent,
    ReactIterationEndEvent,
    UserMessageEvent,
)
from agentfn.messages.history import MessageList
from agentfn.messages.wire import PAUSED, chunk_of

log = logging.getLogger("agentfn")


async def observed(outputs: AsyncIterable[Any], observer: Callable[[Any], Any]) -> AsyncGenerator[Any, None]:
    async with closing_stream(outputs):
        async for output in outputs:
            if isinstance(output, EventYield):
                try:
                    if inspect.isawaitable(pending := observer(output.event)):
                        await pending
                except Exception:
                    log.exception("an event observer failed on %s", output.event.event_type)
            yield output


async def final(outputs: Outputs) -> ResponseYield:
    """Read a turn to its end, and give the response that closes it."""
    async with aclosing(outputs):
        async for output in outputs:
            last = output
    assert isinstance(last, ResponseYield)
    return last


def raw_message(outcome: Outcome) -> dict[str, Any]:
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
                if reviewed.messages[-1]["role"] == "assistant":  # or else that is a complaint about it
                    yield output.respond(last_reply)
                last_reply = None
            elif isinstance(event, ReactEndEvent) and last_reply and event.extra.get("aborted"):
                if str(last_reply) in event.final_response:  # or else a hook has not passed it
                    yield output.respond(last_reply)
                last_reply = None


async def pairs(outputs: Outputs, as_text: bool) -> AsyncGenerator[tuple[Any, MessageList], None]:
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
