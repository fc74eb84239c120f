"""Reading one attempt's reply as it streams, and sending its events."""

import asyncio
import sys
import time
from contextlib import aclosing

import msgspec

from agentfn.events.types import CommonFields, ProviderToolEvent, ToolCallArgumentsDeltaEvent, chunk_event
from agentfn.loop.controls.limits import Budget
from agentfn.loop.detours.metering import charge
from agentfn.loop.detours.waits import Wait
from agentfn.loop.turn import Turn
from agentfn.messages.jsontext import copy_data
from agentfn.messages.wire import Cost, LLMResponse
from agentfn.models.base import Model, ModelCall
from agentfn.models.reply.argument_deltas import ArgumentScanner, Delta
from agentfn.models.reply.assemble import Assembler, CallDraft


async def receive(
    turn: Turn, model: Model, call: ModelCall, assembler: Assembler, *tallies: Budget
) -> tuple[LLMResponse, Cost, float]:
    """One attempt's reply, its cost and its seconds. A failed attempt's usage is counted too."""
    began, reply, charged = time.perf_counter(), None, None
    call.in_line = Wait(turn, "rate_limit")
    try:
        reply = await _read(turn, model, call, assembler)
    finally:
        if reply is not None or assembler.usage:
            cost = model.call_tariff.cost(assembler.usage)
            for budget in (turn.budget, *tallies):
                budget.count_usage(assembler.usage, cost)
        meter = turn.spec.call.meter
        if meter and (
            reply is not None or assembler.has_begun or isinstance(sys.exception(), asyncio.CancelledError)
        ):
            charged = charge(meter, model, call, assembler)
    seconds = time.perf_counter() - began
    if charged:
        await charged()
    return reply, cost, seconds


async def _read(turn: Turn, model: Model, call: ModelCall, assembler: Assembler) -> LLMResponse:
    """On this hot path, a chunk costs constant work and no await of its own."""
    text, channel, index = assembler.text, turn.channel, 0
    turn.text = text if call.stream else None
    arguments = _ArgumentEvents(turn, assembler)
    watchers = [plugin for plugin in turn.plugins if plugin.watches_text]
    async with aclosing(model.attempt_reply(call)) as batches:
        async for batch in batches:
            common = turn.common_fields()
            for chunk in batch:
                is_news = assembler.add(chunk)
                if assembler.grown and call.stream and not (is_news and chunk.choices[0].delta.tool_calls):
                    arguments.send(common)  # earlier pieces of arguments go out before this chunk
                if assembler.tool_steps:
                    _report_tool_steps(turn, assembler)
                if not (is_news and call.stream):
                    continue
                channel.events.append(chunk_event(common, chunk, index, text))
                index += 1
                if watchers:
                    for watcher in watchers:
                        watcher.text_grew(turn, text, ended=False)
            if assembler.grown and call.stream:
                arguments.send(common)
            assembler.check_size()
            if channel.events:
                channel.pass_pieces()
                if channel.full:
                    await turn.gate()
    reply = assembler.reply()
    if call.stream:
        arguments.send_unscanned(reply)
        for watcher in watchers:
            watcher.text_grew(turn, text, ended=True)
        if channel.events:
            channel.wake_reader()
    return reply


def _report_tool_steps(turn: Turn, assembler: Assembler) -> None:
    for step in assembler.tool_steps:
        data = copy_data(step.data)
        turn.emit(ProviderToolEvent(tool_name=step.name, tool_call_id=step.id, status=step.status, data=data))
    assembler.tool_steps.clear()


class _ArgumentEvents(msgspec.Struct):
    """Pieces of an argument that have arrived together make one event."""

    _turn: Turn
    _assembler: Assembler
    _scanners: dict[CallDraft, ArgumentScanner] = {}
    _pieces_read: dict[CallDraft, int] = {}

    def send(self, common: CommonFields) -> None:
        for draft in self._assembler.grown:
            if draft.name and (new := draft.arguments[self._pieces_read.get(draft, 0) :]):
                scanner = self._scanners.get(draft) or self._scanners.setdefault(draft, ArgumentScanner())
                self._pieces_read[draft] = len(draft.arguments)
                self._emit(draft, scanner.feed("".join(new)), common)
        self._assembler.grown.clear()

    def send_unscanned(self, reply: LLMResponse) -> None:
        """Send the arguments that could be read only once they were whole, such as JSON encoded twice."""
        for call in reply.choices[0].message.tool_calls or ():
            draft = self._assembler.drafts[call.id]
            if draft not in self._scanners or not self._scanners[draft].found_any:
                self._emit(draft, ArgumentScanner().feed(call.function.arguments), self._turn.common_fields())

    def _emit(self, draft: CallDraft, deltas: list[Delta], common: CommonFields) -> None:
        for delta in deltas:
            event = object.__new__(ToolCallArgumentsDeltaEvent)  # `__init__` is too slow for every chunk
            event.timestamp, event.trace_id, event.func_name, event.iteration, event.origin = common
            event.tool_name, event.tool_call_id = draft.name, draft.id
            event.argname, event.argcontent_delta, event.is_json = delta
            self._turn.channel.events.append(event)
