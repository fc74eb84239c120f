"""AG-UI: each request is one run of the protocol, which ends when the turn ends or pauses."""

from collections.abc import AsyncGenerator, Container, Iterable, Iterator
from contextlib import aclosing
from itertools import takewhile
from typing import Any

from starlette.responses import Response

from agentfn.messages.documents import split_data_url
from agentfn.messages.history import ERROR_PREFIX
from agentfn.messages.jsontext import to_json, to_text
from agentfn.view.parts import (
    DRAWN_FIELDS,
    OPEN,
    Added,
    Change,
    Changed,
    Emitted,
    File,
    Grew,
    Part,
    Removed,
    TurnView,
    is_about_times,
)
from agentfn.web.http import STREAM_FAILED, EventStream, Visit, frames
from agentfn.web.protocols.ag_ui_input import RunInput, submission_of
from agentfn.web.protocols.arguments import ArgumentText
from agentfn.web.protocols.values import WITHDRAWN, Pace, json_patch, value_data
from agentfn.web.submitting.deciding import submit

Data = dict[str, Any]
Events = Iterator[Data]

_TEXT_EVENTS = {"text": "TEXT_MESSAGE_CONTENT", "reasoning": "REASONING_MESSAGE_CONTENT"}
_VALUE = "agentfn.value"
_OWNS_VALUES = {"@ag-ui/client": {"authoritativeActivityTypes": ["agentfn.diff", "agentfn.plan", _VALUE]}}
"""Without this, the official client keeps its activities if a snapshot has none."""
_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": ["string", "null"]}},
    "required": ["approved"],
}


async def run_agent(visit: Visit) -> Response:
    given, service = await visit.body(RunInput), visit.service
    thread = (submission := submission_of(visit, given)).thread  # the stream must not keep the whole body
    effect, turn, after, started, missed = await submit(service, submission)
    reading = started or await service.reading(turn, None if effect == "known" else after)
    has_results = {m.tool_call_id for m in given.messages if m.role == "tool" and m.tool_call_id}
    encoder = _Encoder(reading.view, service.with_details, has_results)
    ids, had = {"threadId": given.thread_id, "runId": given.run_id}, {m.id for m in given.messages}

    async def snapshot(void: Iterable[Part] = (), had: Container[str] = ()) -> bytes:
        turns = (await service.turns(thread))[: turn.number]
        messages = messages_of(await service.shown(turns, reading.view), service.with_details)
        # Send void reasoning as empty, because a client keeps its own unless a snapshot has some.
        messages += [_message(part, "reasoning", "") for part in void if part.kind == "reasoning"]
        # A client puts what it lacks at the end, so it must first drop its own messages that follow a gap.
        start = [*takewhile(lambda message: message["id"] in had, messages)]
        has_gap = start and any(message["id"] in had for message in messages[len(start) :])
        snapshots = [start, messages] if has_gap else [messages]
        event = {"type": "MESSAGES_SNAPSHOT", "metadata": _OWNS_VALUES}
        return frames(*({**event, "messages": each} for each in snapshots))

    async def stream() -> AsyncGenerator[bytes, None]:
        yield frames({"type": "RUN_STARTED", **ids, "protocolVersion": "1.0"})
        if effect == "known" or missed:
            yield await snapshot(had=had)
            for note in (part for part in reading.view.parts if part.kind == "note" and not part.pane):
                yield frames(*encoder.events(Added(note)))
        async with aclosing(reading.follow()) as batches:
            async for changes in batches:
                written = []
                for change in changes:
                    written.append(frames(*encoder.events(change)))
                    if isinstance(change, Removed) and not is_about_times(change):
                        written.append(await snapshot(change.parts))
                yield b"".join(written) + frames(*encoder.held_back())
        yield frames(*encoder.end(ids, service.arguments is not None))

    return EventStream(stream(), frames({"type": "RUN_ERROR", "message": STREAM_FAILED}))


class _Encoder:
    """Encodes changes as AG-UI events. Each part is opened at its first change, so it can start mid-run."""

    def __init__(self, view: TurnView, with_details: bool, has_results: set[str]) -> None:
        self._view, self._with_details, self._has_results = view, with_details, has_results
        self._texts: set[str] = set()
        self._calls: dict[str, tuple[Part, ArgumentText]] = {}
        self._panes: dict[str, Part] = {}
        self._sent = {part.id: part.arguments for part in view.parts if part.arguments is not None}
        """The arguments that the client has. An approval may add defaults to them."""
        self._started: list[Part] = []
        self._values: dict[str, Any] = {}
        """What the client has of each growing value."""
        self._pace = Pace()

    def held_back(self) -> Events:
        """Complete a started call one change late, when an approval's defaults can still be appended."""
        while self._started:
            yield from self._complete_call(self._started.pop())

    def events(self, change: Change) -> Events:
        yield from self.held_back()
        match change:
            case Grew(part, text) if part.id in self._texts and not part.pane:  # most of a stream
                yield {"type": _TEXT_EVENTS[part.kind], "messageId": part.id, "delta": text}
            case _ if is_about_times(change):
                pass
            case Removed(parts):
                for part in parts:
                    yield from self._close_text(part)
                    if self._values.pop(part.id, None) is not None:
                        yield _value_event(part, "SNAPSHOT", content=WITHDRAWN)
                for call, _ in [*self._calls.values()]:  # the snapshot will omit half-written calls
                    yield self._close_call(call)
            case Emitted(pane, tool, name, data):
                yield from self._enter(pane)
                about = _unless_empty(metadata=tool and {"toolCallId": tool}, subagentRunId=pane)
                yield {"type": "CUSTOM", "name": name, "value": data, **about}
            case _ if change.part.kind != "step":
                yield from self._enter(change.part.pane)
                yield from self._about_part(change)

    def _about_part(self, change: Added | Grew | Changed) -> Events:
        part = change.part
        match part.kind, change:
            case "text" | "reasoning", Grew():
                yield from self._open_text(part)
                yield _about(part, type=_TEXT_EVENTS[part.kind], messageId=part.id, delta=change.text)
            case "text" | "reasoning", Changed() if part.status != "writing":
                yield from self._close_text(part)
                yield from _citations(part)
            case "value", _:
                yield from self._value(part)
            case "user", Added():
                yield {"type": "TEXT_MESSAGE_START", "messageId": part.id, "role": "user"}
                yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": part.id, "delta": part.text or " "}
                yield {"type": "TEXT_MESSAGE_END", "messageId": part.id}
            case "note", Added():
                about = _unless_empty(metadata=part.renews and {"renews": part.renews})
                yield _about(part, type="CUSTOM", name="agentfn.note", value=part.text, **about)
            case "tool", Added():
                yield self._open_call(part)
            case "tool", Grew() if change.argument is not None and part.id in self._calls:
                yield _about_call(part, "ARGS", delta=self._calls[part.id][1].add(change))
            case "tool", Changed() if change.fields in DRAWN_FIELDS:
                for activity in _activities(part):
                    yield _about(part, type="ACTIVITY_SNAPSHOT", messageId=f"{part.id}a", **activity)
            case "tool", Changed() if part.status == "running":
                self._started.append(part)
            case "tool", Changed() if "status" in change.fields:
                yield from self._complete_call(part)
                if part.status not in OPEN and part.id not in self._has_results:
                    result = _result(part, self._with_details)
                    yield _about_call(part, "RESULT", messageId=f"{part.id}t", role="tool", content=result)
            case "agent", _:
                yield from self._enter(part.id)
                if part.status not in OPEN:
                    del self._panes[part.id]
                    error = part.shown_error(self._with_details) or "The agent was stopped."
                    failure = {"type": "SUBAGENT_ERROR", "message": error}
                    ending = {"type": "SUBAGENT_FINISHED"} if part.status == "done" else failure
                    yield {**ending, "subagentRunId": part.id}

    def _value(self, part: Part) -> Events:
        if part.status == "writing" and part.id in self._values:
            if self._pace.admits(part, patch := json_patch(self._values[part.id], part.value)):
                self._values[part.id] = part.value
                yield _value_event(part, "DELTA", patch=patch)
            return
        self._values[part.id] = part.value
        yield _value_event(part, "SNAPSHOT", content=value_data(part))
        if part.status == "done":
            yield _about(part, type="TEXT_MESSAGE_START", messageId=part.reply, role="assistant")
            yield _about(part, type="TEXT_MESSAGE_END", messageId=part.reply)
            yield from _citations(part)

    def _enter(self, pane_id: str) -> Events:
        if pane_id and pane_id not in self._panes:
            pane = self._view.part(pane_id)
            yield from self._enter(pane.pane)
            self._panes[pane_id] = pane
            parents = _unless_empty(parentSubagentRunId=pane.pane, parentToolCallId=pane.started_by)
            yield {"type": "SUBAGENT_STARTED", "subagentRunId": pane_id, "name": pane.name, **parents}

    def _open_text(self, part: Part) -> Events:
        if part.id not in self._texts:
            self._texts.add(part.id)
            if part.kind == "text":
                yield _about(part, type="TEXT_MESSAGE_START", messageId=part.id, role="assistant")
            else:
                yield _about(part, type="REASONING_START", messageId=part.id)
                yield _about(part, type="REASONING_MESSAGE_START", messageId=part.id, role="reasoning")

    def _close_text(self, part: Part) -> Events:
        if part.id in self._texts:
            self._texts.remove(part.id)
            ends = ["TEXT_MESSAGE_END"] if part.kind == "text" else ["REASONING_MESSAGE_END", "REASONING_END"]
            yield from (_about(part, type=end, messageId=part.id) for end in ends)

    def _open_call(self, part: Part) -> Data:
        self._calls[part.id] = part, ArgumentText()
        return _about_call(part, "START", toolCallName=part.name, parentMessageId=part.reply)

    def _close_call(self, part: Part) -> Data:
        del self._calls[part.id]
        return _about_call(part, "END")

    def _complete_call(self, part: Part) -> Events:
        arguments, rest = part.arguments or {}, None
        if self._sent.get(part.id) == arguments:
            return
        self._sent[part.id] = arguments
        if part.id in self._calls and (rest := self._calls[part.id][1].rest(arguments)) is None:
            yield self._close_call(part)  # a call that starts again replaces its arguments
        if rest is None:
            yield self._open_call(part)
        yield _about_call(part, "ARGS", delta=rest or to_text(arguments))
        yield self._close_call(part)

    def end(self, ids: Data, is_function: bool) -> Events:
        view = self._view
        if view.status == "failed":
            message = view.shown_error(self._with_details)
            yield {"type": "RUN_ERROR", "message": message, "code": view.error_type}
            return
        asked = {name: part for name, part in view.waiting.items() if part.waits_for != "external"}
        for part in asked.values():
            yield from self._enter(part.pane)
        for pane_id in reversed(self._panes):
            own = [name for name, part in asked.items() if part.pane == pane_id]
            suspended = {"type": "suspended", "interruptIds": own}
            yield {"type": "SUBAGENT_FINISHED", "subagentRunId": pane_id, "outcome": suspended}
        outcome = _unless_empty(type="success", pendingToolCallIds=[p.id for p in view.waiting.values()])
        if asked:
            outcome = {"type": "interrupt", "interrupts": [_interrupt(*each) for each in asked.items()]}
        elif view.status == "aborted":
            outcome = {"type": "cancelled"}
        yield {"type": "RUN_FINISHED", **ids, "outcome": outcome, **_answer_of(view, is_function)}


def _answer_of(view: TurnView, is_function: bool) -> Data:
    """The run's `result`: its value, or the text that a typed function gives. The protocol has no null."""
    asides = "note", "reasoning", "wait"
    own = (part for part in reversed(view.parts) if not part.pane and part.kind not in asides)
    if (
        view.status not in ("completed", "limit")
        or (last := next(own, None)) is None
        or last.status != "done"
    ):
        return {}
    result = last.text if is_function and last.kind == "text" else last.value
    return {} if result is None else {"result": result}


def _value_event(part: Part, event: str, **fields: Any) -> Data:
    return _about(part, type=f"ACTIVITY_{event}", messageId=part.id, activityType=_VALUE, **fields)


def _citations(part: Part) -> Events:
    if part.citations:
        value = {"messageId": part.id, "citations": part.citations}
        yield _about(part, type="CUSTOM", name="agentfn.citations", value=value)


def _unless_empty(**fields: Any) -> Data:
    """The protocol leaves an optional field out, and its clients refuse a null there."""
    return {name: value for name, value in fields.items() if value}


def _about(part: Part, **fields: Any) -> Data:
    """These fields, and the subagent that the part belongs to."""
    return {**fields, "subagentRunId": part.pane} if part.pane else fields


def _about_call(call: Part, event: str, **fields: Any) -> Data:
    return _about(call, type=f"TOOL_CALL_{event}", toolCallId=call.id, **fields)


def _interrupt(pending_id: str, call: Part) -> Data:
    question = {"reason": "tool_call", "message": f"Allow {call.name}?", "responseSchema": _VERDICT_SCHEMA}
    if form := call.pending and call.pending.form:
        metadata = _unless_empty(server=form.server, url=form.url)
        question = _unless_empty(
            reason="input_required", message=form.message, responseSchema=form.schema, metadata=metadata
        )
    return _about(call, id=pending_id, toolCallId=call.id, **question)


def _message(part: Part, role: str, content: Any) -> Data:
    return _about(part, id=part.id, role=role, content=content)


def _activities(call: Part) -> list[Data]:
    return [
        {"activityType": f"agentfn.{kind}", "content": data} for kind, data in filter(None, [call.drawing])
    ]


def _content(text: str, files: list[File]) -> Any:
    parts: list[Data] = [{"type": "text", "text": text}] if text else []
    for file in files:
        kind, source = file.media_type.partition("/")[0], {"type": "url", "value": file.url}
        if file.url.startswith("data:"):
            source = {"type": "data", "value": split_data_url(file.url)[1], "mimeType": file.media_type}
        named = _unless_empty(metadata=file.name and {"filename": file.name})
        parts.append({"type": kind if kind in ("image", "audio") else "document", "source": source, **named})
    return parts if files else text


def _result(call: Part, with_details: bool) -> Any:
    if call.status == "done":
        return _content(to_text(call.result), call.files)
    return ERROR_PREFIX + call.failure(with_details)


def messages_of(turns: list[TurnView], with_details: bool) -> list[Data]:
    messages: list[Data] = []
    replies: dict[str, Data] = {}
    for part in (part for turn in turns for part in turn.parts):
        if part.kind in ("user", "reasoning"):
            messages.append(_message(part, part.kind, _content(part.text, part.files)))
        elif part.kind == "value":
            messages.append({**_message(part, "activity", value_data(part)), "activityType": _VALUE})
            # Clients send no activities back. Without this message, they would seem to ask for a new reply.
            if part.status == "done" and part.reply not in replies:
                messages.append(_about(part, id=part.reply, role="assistant", content=""))
        elif part.kind == "text" or (part.kind == "tool" and part.status != "writing"):
            if (reply := replies.get(part.reply)) is None:
                messages.append(reply := _about(part, id=part.reply, role="assistant"))
                replies[part.reply] = reply
            if part.kind == "text":
                reply["content"] = part.text
                continue
            function = {"name": part.name, "arguments": to_json(part.arguments or {})}
            call = {"id": part.id, "type": "function", "function": function}
            reply.setdefault("toolCalls", []).append(call)
            messages += [
                _about(part, id=f"{part.id}a", role="activity", **each) for each in _activities(part)
            ]
            if part.status not in OPEN:
                result = {"toolCallId": part.id, "content": _result(part, with_details)}
                messages.append(_about(part, id=f"{part.id}t", role="tool", **result))
    return messages
