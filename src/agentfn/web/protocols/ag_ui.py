"""AG-UI: each request is one run of the protocol, which ends when the turn ends or pauses."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from ag_ui import core as ag
from starlette.responses import Response

from agentfn.messages.documents import split_data_url
from agentfn.messages.history import ERROR_PREFIX
from agentfn.messages.jsontext import to_json, to_text
from agentfn.view.parts import OPEN, Added, Change, Changed, Emitted, File, Grew, Part, Removed, TurnView
from agentfn.web.http import STREAM_FAILED, EventStream, Visit
from agentfn.web.protocols.ag_ui_input import RunInput, submission_of
from agentfn.web.protocols.arguments import ArgumentText
from agentfn.web.submitting import submit

Events = Iterator[ag.BaseEvent]

_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": ["string", "null"]}},
    "required": ["approved"],
}


async def run_agent(visit: Visit) -> Response:
    given, service = await visit.body(RunInput), visit.service
    thread = (submission := submission_of(visit, given)).thread  # the stream must not keep the whole body
    effect, turn, after = await submit(service, submission)
    reading = await service.reading(turn, None if effect == "known" else after)
    has_results = {m.tool_call_id for m in given.messages if m.role == "tool" and m.tool_call_id}
    encoder = _Encoder(reading.view, service.with_details, has_results)
    ids: dict[str, Any] = {"thread_id": given.thread_id, "run_id": given.run_id}

    async def snapshot(void: Iterable[Part] = ()) -> bytes:
        turns = (await service.turns(thread))[: turn.number]
        messages = messages_of(await service.shown(turns, reading.view), service.with_details)
        # Send void reasoning as empty, because a client keeps its own unless a snapshot has some.
        messages += [_reasoning(part, "") for part in void if part.kind == "reasoning"]
        return _frames([ag.MessagesSnapshotEvent(messages=messages)])

    async def frames() -> AsyncGenerator[bytes, None]:
        yield _frames([ag.RunStartedEvent(**ids, protocol_version=ag.PROTOCOL_VERSION)])
        if effect == "known":
            yield await snapshot()
            for note in (part for part in reading.view.parts if part.kind == "note" and not part.pane):
                yield _frames(encoder.events(Added(note)))
        async with aclosing(reading.follow()) as batches:
            async for changes in batches:
                written = []
                for change in changes:
                    written.append(_frames(encoder.events(change)))
                    if isinstance(change, Removed):
                        written.append(await snapshot(change.parts))
                yield b"".join(written) + _frames(encoder.held_back())
        yield _frames(encoder.end(ids))

    return EventStream(frames(), _frames([ag.RunErrorEvent(message=STREAM_FAILED)]))


def _frames(events: Iterable[ag.BaseEvent]) -> bytes:
    return "".join(f"data: {event.model_dump_json(by_alias=True)}\n\n" for event in events).encode()


class _Encoder:
    """Encodes changes as AG-UI events. Each part is opened at its first change, so it can start mid-run."""

    def __init__(self, view: TurnView, with_details: bool, has_results: set[str]) -> None:
        self._view, self._with_details, self._has_results = view, with_details, has_results
        self._texts: dict[str, Part] = {}
        self._calls: dict[str, tuple[Part, ArgumentText]] = {}
        self._panes: dict[str, Part] = {}
        self._sent = {part.id: part.arguments for part in view.parts if part.arguments is not None}
        """The arguments that the client has. An approval may add defaults to them."""
        self._started: list[Part] = []

    def held_back(self) -> Events:
        """Complete a started call one change late, when an approval's defaults can still be appended."""
        while self._started:
            yield from self._complete_call(self._started.pop())

    def events(self, change: Change) -> Events:
        yield from self.held_back()
        match change:
            case Removed(parts):
                for part in parts:
                    yield from self._close_text(part)
                for call, _ in [*self._calls.values()]:  # the snapshot will omit half-written calls
                    yield self._close_call(call)
            case Emitted(pane, tool, name, data):
                yield from self._enter(pane)
                about = {"toolCallId": tool} if tool else None
                yield ag.CustomEvent(name=name, value=data, metadata=about, subagent_run_id=pane or None)
            case _ if change.part.kind != "step":
                yield from self._enter(change.part.pane)
                yield from self._about_part(change)

    def _about_part(self, change: Added | Grew | Changed) -> Events:
        part, owner = change.part, _owner(change.part)
        match part.kind, change:
            case "text" | "reasoning", Grew():
                yield from self._open_text(part)
                kind = ag.TextMessageContentEvent if part.kind == "text" else ag.ReasoningMessageContentEvent
                yield kind(message_id=part.id, delta=change.text, **owner)
            case "text" | "reasoning", Changed() if part.status != "writing":
                yield from self._close_text(part)
                if part.citations:
                    value = {"messageId": part.id, "citations": part.citations}
                    yield ag.CustomEvent(name="agentfn.citations", value=value, **owner)
            case "user", Added():
                yield ag.TextMessageStartEvent(message_id=part.id, role="user")
                yield ag.TextMessageContentEvent(message_id=part.id, delta=part.text or " ")
                yield ag.TextMessageEndEvent(message_id=part.id)
            case "note", Added():
                yield ag.CustomEvent(name="agentfn.note", value=part.text, **owner)
            case "tool", Added():
                yield self._open_call(part)
            case "tool", Grew() if change.argument is not None and part.id in self._calls:
                delta = self._calls[part.id][1].add(change)
                yield ag.ToolCallArgsEvent(tool_call_id=part.id, delta=delta, **owner)
            case "tool", Changed() if part.status == "running":
                self._started.append(part)
            case "tool", Changed() if "status" in change.fields:
                yield from self._complete_call(part)
                if part.status not in OPEN and part.id not in self._has_results:
                    result = {"content": _result(part, self._with_details), "tool_call_id": part.id}
                    yield ag.ToolCallResultEvent(message_id=f"{part.id}t", role="tool", **result, **owner)
            case "agent", _:
                yield from self._enter(part.id)
                if part.status not in OPEN:
                    del self._panes[part.id]
                    yield self._ending_of(part)

    def _enter(self, pane_id: str) -> Events:
        if pane_id and pane_id not in self._panes:
            pane = self._view.part(pane_id)
            yield from self._enter(pane.pane)
            self._panes[pane_id] = pane
            yield ag.SubagentStartedEvent(
                subagent_run_id=pane_id,
                name=pane.name,
                parent_subagent_run_id=pane.pane or None,
                parent_tool_call_id=pane.started_by or None,
            )

    def _ending_of(self, pane: Part) -> ag.BaseEvent:
        if pane.status == "done":
            return ag.SubagentFinishedEvent(subagent_run_id=pane.id)
        message = pane.shown_error(self._with_details) or "The agent was stopped."
        return ag.SubagentErrorEvent(subagent_run_id=pane.id, message=message)

    def _open_text(self, part: Part) -> Events:
        if part.id not in self._texts:
            self._texts[part.id] = part
            if part.kind == "text":
                yield ag.TextMessageStartEvent(message_id=part.id, role="assistant", **_owner(part))
            else:
                yield ag.ReasoningStartEvent(message_id=part.id, **_owner(part))
                yield ag.ReasoningMessageStartEvent(message_id=part.id, role="reasoning", **_owner(part))

    def _close_text(self, part: Part) -> Events:
        if self._texts.pop(part.id, None) is None:
            return
        if part.kind == "text":
            yield ag.TextMessageEndEvent(message_id=part.id, **_owner(part))
        else:
            yield ag.ReasoningMessageEndEvent(message_id=part.id, **_owner(part))
            yield ag.ReasoningEndEvent(message_id=part.id, **_owner(part))

    def _open_call(self, part: Part) -> ag.BaseEvent:
        self._calls[part.id] = part, ArgumentText()
        return ag.ToolCallStartEvent(
            tool_call_id=part.id, tool_call_name=part.name, parent_message_id=part.reply, **_owner(part)
        )

    def _close_call(self, part: Part) -> ag.BaseEvent:
        del self._calls[part.id]
        return ag.ToolCallEndEvent(tool_call_id=part.id, **_owner(part))

    def _complete_call(self, part: Part) -> Events:
        arguments, rest = part.arguments or {}, None
        if self._sent.get(part.id) == arguments:
            return
        self._sent[part.id] = arguments
        if part.id in self._calls and (rest := self._calls[part.id][1].rest(arguments)) is None:
            yield self._close_call(part)  # a call that starts again replaces its arguments
        if rest is None:
            yield self._open_call(part)
        yield ag.ToolCallArgsEvent(tool_call_id=part.id, delta=rest or to_text(arguments), **_owner(part))
        yield self._close_call(part)

    def end(self, ids: dict[str, Any]) -> Events:
        view = self._view
        if view.status == "failed":
            yield ag.RunErrorEvent(message=view.shown_error(self._with_details), code=view.error_type)
            return
        approvals = {name: part for name, part in view.waiting.items() if part.waits_for == "approval"}
        for part in approvals.values():
            yield from self._enter(part.pane)
        for pane_id in reversed(self._panes):
            own = [name for name, part in approvals.items() if part.pane == pane_id]
            suspended = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own)
            yield ag.SubagentFinishedEvent(subagent_run_id=pane_id, outcome=suspended)
        pending = [part.id for part in view.waiting.values()]
        outcome: Any = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=pending or None)
        if approvals:
            interrupts = [_interrupt(*each) for each in approvals.items()]
            outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif view.status == "aborted":
            outcome = ag.RunFinishedCancelledOutcome()
        yield ag.RunFinishedEvent(**ids, outcome=outcome)


def _owner(part: Part) -> dict[str, Any]:
    return {"subagent_run_id": part.pane or None}


def _interrupt(pending_id: str, call: Part) -> ag.Interrupt:
    return ag.Interrupt(
        id=pending_id,
        reason="tool_call",
        message=f"Allow {call.name}?",
        tool_call_id=call.id,
        response_schema=_VERDICT_SCHEMA,
        **_owner(call),
    )


def _reasoning(part: Part, text: str) -> ag.ReasoningMessage:
    return ag.ReasoningMessage(id=part.id, content=text, **_owner(part))


def _content(text: str, files: list[File]) -> Any:
    parts: list[Any] = [ag.TextPart(text=text)] if text else []
    for file in files:
        kinds: dict[str, Any] = {"image": ag.ImagePart, "audio": ag.AudioPart}
        source: Any = ag.UrlSource(value=file.url)
        if file.url.startswith("data:"):
            source = ag.DataSource(value=split_data_url(file.url)[1], mime_type=file.media_type)
        kind = kinds.get(file.media_type.partition("/")[0], ag.DocumentPart)
        parts.append(kind(source=source, metadata={"filename": file.name} if file.name else None))
    return parts if files else text


def _result(call: Part, with_details: bool) -> Any:
    if call.status == "done":
        return _content(to_text(call.result), call.files)
    return ERROR_PREFIX + call.failure(with_details)


def messages_of(turns: list[TurnView], with_details: bool) -> list[Any]:
    messages: list[Any] = []
    replies: dict[str, ag.AssistantMessage] = {}
    for part in (part for turn in turns for part in turn.parts):
        if part.kind == "user":
            messages.append(ag.UserMessage(id=part.id, content=_content(part.text, part.files)))
        elif part.kind == "reasoning":
            messages.append(_reasoning(part, part.text))
        elif part.kind == "text" or (part.kind == "tool" and part.status != "writing"):
            if (reply := replies.get(part.reply)) is None:
                messages.append(reply := ag.AssistantMessage(id=part.reply, **_owner(part)))
                replies[part.reply] = reply
            if part.kind == "text":
                reply.content = part.text
                continue
            function = ag.FunctionCall(name=part.name, arguments=to_json(part.arguments or {}))
            reply.tool_calls = [*(reply.tool_calls or ()), ag.ToolCall(id=part.id, function=function)]
            if part.status not in OPEN:
                result = {"content": _result(part, with_details), "tool_call_id": part.id}
                messages.append(ag.ToolMessage(id=f"{part.id}t", **result, **_owner(part)))
    return messages
