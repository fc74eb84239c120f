"""The AI SDK's UI message stream. A turn is one assistant message, whose id is that of its run."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from starlette.responses import Response

from agentfn.storage.threads import TurnRow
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
from agentfn.web.errors import Refused
from agentfn.web.http import STREAM_FAILED, EventStream, Visit, frames
from agentfn.web.protocols.ai_sdk_input import submission_of
from agentfn.web.protocols.arguments import ArgumentText
from agentfn.web.protocols.values import WITHDRAWN, Pace, value_data
from agentfn.web.service import Reading
from agentfn.web.submitting.deciding import submit

Chunk = dict[str, Any]
Chunks = Iterator[Chunk]

_DONE = b"data: [DONE]\n\n"
_SERVERS = {"providerExecuted": True}
_PAUSED = {"status": "paused"}
_ANSWERED = {"status": "answered"}
_FORM_TOOL = "request_input"
_BROKE_OFF = "The reply broke off, and this call was not run."


async def chat(visit: Visit) -> Response:
    given = submission_of(visit, await visit.body(dict[str, Any]))
    effect, turn, after, reading, missed = await submit(visit.service, given)
    if effect == "known" and given.ends_with_message:
        return await _replay(
            visit, await visit.service.reading(turn), await visit.service.turns(given.thread)
        )
    if effect == "known" and not after:
        raise Refused(409, "the request has no new message, and no answer that a call still waits for")
    return await _stream(visit, reading or await visit.service.reading(turn, after), missed, is_replay=False)


async def resume(visit: Visit) -> Response | None:
    """Replay the latest turn's message, or answer 204 if the client is missing nothing.

    A thread that does not exist gets a 204 too, because with `resume: true` a new chat also asks.
    """
    turns = await visit.service.threads.turns(visit.thread)
    for turn in turns[-1:]:
        reading = await visit.service.reading(turn)
        needs_client = any(call.waits_for != "approval" for call in reading.view.waiting.values())
        if turn.is_cut_off or needs_client or reading.view.status == "running":
            return await _replay(visit, reading, turns)
    return None


async def _replay(visit: Visit, reading: Reading, turns: list[TurnRow]) -> Response:
    """A stream has one message. The news just before it comes as data, unless it has had its own stream."""
    missed, number = list[TurnRow](), reading.turn.parent
    while number and (turn := turns[number - 1]).is_news and turn.is_cut_off:
        missed, number = [turn, *missed], turn.parent
    return await _stream(visit, reading, missed, is_replay=True)


async def _stream(visit: Visit, reading: Reading, missed: Sequence[TurnRow], is_replay: bool) -> Response:
    news = messages_of(await visit.service.views([*missed]), visit.service.with_details)
    threads, encoder = visit.service.threads, _Encoder(reading.view, visit.service.with_details, is_replay)
    if not reading.turn.is_cut_off:
        await threads.set_cut_off(reading.turn, True)

    async def stream() -> AsyncGenerator[bytes, None]:
        yield frames(*encoder.start(), *([_transient("news", {"messages": news})] if news else ()))
        async with aclosing(reading.follow()) as batches:
            async for changes in batches:
                yield b"".join(frames(*encoder.chunks(change)) for change in changes)
        yield frames(*encoder.end()) + _DONE
        # Version 6 of the SDK fails on `reset-step`, so after one the message stays resumable.
        await threads.set_cut_off(reading.turn, encoder.has_reset)

    failure = frames({"type": "error", "errorText": STREAM_FAILED}) + _DONE
    return EventStream(stream(), failure, **{"X-Vercel-AI-UI-Message-Stream": "v1"})


class _Encoder:
    def __init__(self, view: TurnView, with_details: bool, is_replay: bool) -> None:
        self._view, self._with_details, self._is_replay = view, with_details, is_replay
        known = [] if is_replay else view.parts
        self._reply = ""
        """The id of the reply whose step is open."""
        self._texts: dict[str, Part] = {}
        self.has_reset, self._pace = False, Pace()
        self._in_step: set[str] = set()
        """The calls that the client has in its open step."""
        self._drafts: dict[str, ArgumentText] = {}
        self._begun = {part.id for part in known}
        self._inputs = {part.id: part.arguments or {} for part in known}
        """The arguments that the client has. An approval may add defaults to them."""
        self._asked = {part.pending.id for part in known if part.pending}
        self._forms = [
            part.pending.id for part in known if part.pending and part.pending.form and view.pause_of(part)
        ]
        """The forms that the client has had in this message."""
        self._answered: list[Part] = []
        """The client's calls that have ended in the latest step."""

    def start(self) -> Chunks:
        yield {"type": "start", "messageId": self._view.run_id}
        for part in self._view.parts if self._is_replay else ():
            if part.id.startswith(self._view.run_id):  # not the user's message, nor a carried part
                yield from self.chunks(Added(part))

    def chunks(self, change: Change) -> Chunks:
        # A stream cannot change an earlier message, so an approval that a new message has refused looks
        # open until the client loads the thread again.
        match change:
            case _ if is_about_times(change):
                pass
            case Removed(parts):
                yield from self._void(parts)
            case Emitted(_, tool, name, data):
                yield _transient("event", {"name": name, "data": data, "toolCallId": tool or None})
            case _ if change.part.kind == "tool":
                if change.part.id.startswith(self._view.run_id):  # a carried call is in the previous message
                    yield from self._about_call(change)
            case Added(part) | Changed(part) if part.kind == "agent":
                yield _agent(part, self._view)
            case Added(part) | Changed(part) if part.kind == "value":
                if self._pace.admits(part):
                    yield self._value(part, value_data(part))
                    yield from () if part.pane else _sources(part)
            case Grew(part, text) if part.pane:
                yield _transient("agent-delta", {"id": part.pane, "kind": part.kind, "delta": text})
            case _ if not change.part.pane:
                yield from self._about_own_part(change)

    def _about_own_part(self, change: Added | Grew | Changed) -> Chunks:
        part = change.part
        match part.kind, change:
            case "step", Added() if part.reply != self._reply:
                yield from self._finish_step()
                self._reply, self._answered, self._in_step = part.reply, [], set()
                yield {"type": "start-step"}
            case "text" | "reasoning", Grew():
                yield from self._write(part, change.text)
            case "text" | "reasoning", _:
                if isinstance(change, Added):
                    yield from self._write(part, part.text)
                if part.status != "writing":
                    yield from self._close_text(part)
                    yield from _sources(part)
            case "user" | "note", Added():
                yield _data_part(part)

    def _value(self, part: Part, data: Any) -> Chunk:
        return _agent(self._view.part(part.pane), self._view) if part.pane else _value_part(part, data)

    def _write(self, part: Part, text: str) -> Chunks:
        if text and part.id not in self._texts:
            self._texts[part.id] = part
            yield {"type": f"{part.kind}-start", "id": part.id}
        if text:
            yield {"type": f"{part.kind}-delta", "id": part.id, "delta": text}

    def _close_text(self, part: Part) -> Chunks:
        if self._texts.pop(part.id, None):
            yield {"type": f"{part.kind}-end", "id": part.id}

    def _finish_step(self) -> Chunks:
        for part in [*self._texts.values()]:
            yield from self._close_text(part)
        if self._reply:
            yield {"type": "finish-step"}

    def _void(self, parts: list[Part]) -> Chunks:
        yield from (self._value(part, WITHDRAWN) for part in parts if part.kind == "value")
        # A value alone needs no reset, on which version 6 would fail. The next one takes its place.
        if not parts[0].pane and any(part.kind != "value" for part in parts):
            self.has_reset, self._texts = True, {}
            self._begun -= self._in_step  # a reset also drops forks' calls; resend them on change
            self._inputs = {name: sent for name, sent in self._inputs.items() if name not in self._in_step}
            yield {"type": "reset-step"}
        for call in (part for part in parts if part.pane and part.id in self._begun):
            yield {"type": "tool-output-error", "toolCallId": call.id, "errorText": _BROKE_OFF, **_SERVERS}

    def _about_call(self, change: Added | Grew | Changed) -> Chunks:
        part = change.part
        if part.id not in self._begun:
            self._begun.add(part.id)
            self._in_step.add(part.id)
            if not part.draft:  # a replay that starts mid-arguments gets no deltas
                self._drafts[part.id] = ArgumentText()
            about = _call(part, self._view)
            yield {"type": "tool-input-start", **about, "providerExecuted": not part.is_external}
        if isinstance(change, Grew):
            if change.argument is not None and part.id in self._drafts:
                delta = self._drafts[part.id].add(change)
                yield {"type": "tool-input-delta", "toolCallId": part.id, "inputTextDelta": delta}
        elif isinstance(change, Changed) and "status" not in change.fields:
            yield from map(_file, part.files)
        elif part.status not in OPEN:
            yield from self._input(part)
            yield from self._output(part)
            yield from map(_file, part.files)
        elif part.status != "writing" and not part.is_external:
            yield from self._input(part)
        if isinstance(change, Added) or (isinstance(change, Changed) and change.fields in DRAWN_FIELDS):
            yield from _drawing(part)

    def _input(self, part: Part, is_clients: bool = False) -> Chunks:
        """Send a call's arguments. That makes a client run its own tool, so those wait for the pause."""
        arguments = part.arguments or {}
        if is_clients or self._inputs.get(part.id) != arguments:
            self._inputs[part.id] = arguments
            about = {"input": arguments, "providerExecuted": not is_clients}
            yield {"type": "tool-input-available", **_call(part, self._view), **about}

    def _output(self, part: Part, **more: Any) -> Chunks:
        about = {"toolCallId": part.id, **more}
        kind = part.pending.kind if part.pending and part.pending.id in self._asked else None
        if kind == "external" and not more:
            self._answered.append(part)
        if part.status == "done":
            yield {"type": "tool-output-available", "output": part.result, **about}
        elif part.status == "refused" and kind == "approval":
            yield {"type": "tool-output-denied", **about}
        else:
            yield {"type": "tool-output-error", "errorText": part.failure(self._with_details), **about}

    def end(self) -> Chunks:
        view = self._view
        # Mark answered client calls as the server's, or the client would resend their results for ever.
        for part in self._answered:
            yield from self._output(part, **_SERVERS)
        for name in self._forms:
            if name not in view.waiting:
                yield {"type": "tool-output-available", "toolCallId": name, "output": _ANSWERED, **_SERVERS}
        for part in (part for part in view.parts if part.kind == "tool" and part.id.startswith(view.run_id)):
            # A client sends its answers only once every other call has an output.
            if part.status == "paused" or part.waits_for == "input":
                yield from self._input(part)
                yield {"type": "tool-output-available", "toolCallId": part.id, "output": _PAUSED}
            elif part.waits_for and part.pending and part.pending.id not in self._asked:
                yield from self._input(part, is_clients=part.waits_for == "external")
                if part.waits_for == "approval":
                    ids = {"approvalId": part.pending.id, "toolCallId": part.id}
                    yield {"type": "tool-approval-request", **ids}
        for name, part in view.waiting.items():
            if part.waits_for == "input" and name not in self._asked:
                yield {"type": "tool-input-available", "toolName": _FORM_TOOL, **_form_of(part)}
        yield from self._finish_step()
        if view.status == "failed":
            yield {"type": "error", "errorText": view.shown_error(self._with_details)}
        elif view.status == "aborted":
            yield {"type": "abort"}
        else:
            reason = {"completed": "stop", "paused": "tool-calls"}.get(view.status, "other")
            is_cut = any(p.kind == "note" and p.name == "max_tokens" and not p.pane for p in view.parts)
            yield {"type": "finish", "finishReason": "length" if is_cut else reason}


def _transient(name: str, data: Any) -> Chunk:
    return {"type": f"data-{name}", "data": data, "transient": True}


def _call(part: Part, view: TurnView) -> Chunk:
    call: Chunk = {"toolCallId": part.id, "toolName": part.name}
    if part.pane:
        call["toolMetadata"] = {"agentId": part.pane, "agent": view.part(part.pane).name}
    return call


def _form_of(call: Part) -> Chunk:
    """The SDK has no forms, so one goes out as a call to a tool of the client's."""
    assert call.pending and call.pending.form
    given = {name: value for name, value in vars(call.pending.form).items() if value is not None}
    return {
        "toolCallId": call.pending.id,
        "input": given | {"toolCallId": call.id},
        "providerExecuted": False,
    }


def _file(file: File) -> Chunk:
    name = {"filename": file.name} if file.name else {}
    return {"type": "file", "mediaType": file.media_type, "url": file.url, **name}


def _drawing(call: Part) -> Chunks:
    if drawing := call.drawing:
        yield {"type": f"data-{drawing[0]}", "id": call.id, "data": drawing[1]}


def _agent(pane: Part, view: TurnView) -> Chunk:
    texts = (part.text for part in reversed(view.parts) if part.pane == pane.id and part.kind == "text")
    data = {"name": pane.name, "status": pane.status, "toolCallId": pane.started_by, "text": next(texts, "")}
    values = (part for part in reversed(view.parts) if part.pane == pane.id and part.kind == "value")
    answer = {"answer": value_data(value)} if (value := next(values, None)) else {}
    return {"type": "data-agent", "id": pane.id, "data": data | answer}


def _value_part(part: Part, data: Any) -> Chunk:
    return {"type": "data-value", "id": part.id, "data": data}


def _data_part(part: Part) -> Chunk:
    renews = {"renews": part.renews} if part.renews else {}
    name = "user-message" if part.kind == "user" else part.kind
    return {"type": f"data-{name}", "id": part.id, "data": {"text": part.text, **renews}}


def _sources(part: Part) -> Chunks:
    for number, citation in enumerate(part.citations):
        about = {"sourceId": f"{part.id}s{number}", "title": citation["title"] or ""}
        if citation["url"]:
            yield {"type": "source-url", "url": citation["url"], **about}
        else:
            yield {"type": "source-document", "mediaType": "text/plain", **about}


def messages_of(turns: list[TurnView], with_details: bool) -> list[Any]:
    """The turns as `UIMessage`s, which a client loads as its initial messages."""
    messages: list[Any] = []
    for turn in turns:
        asked, *parts = turn.parts
        if asked.kind == "user":
            text = [{"type": "text", "text": asked.text}] if asked.text else []
            messages.append({"id": asked.id, "role": "user", "parts": [*map(_file, asked.files), *text]})
        else:  # news has started the turn
            parts = turn.parts
        if shown := [each for part in parts for each in _ui_parts(part, turn, with_details)]:
            messages.append({"id": turn.run_id, "role": "assistant", "parts": shown})
    return messages


def _ui_parts(part: Part, turn: TurnView, with_details: bool) -> Chunks:
    if part.kind == "tool":
        about = _call(part, turn)
        about |= {"type": f"tool-{about.pop('toolName')}", "input": part.arguments or {}}
        yield {**about, "providerExecuted": part.waits_for != "external", **_state(part, with_details)}
        if part.waits_for == "input":
            yield {"type": f"tool-{_FORM_TOOL}", "state": "input-available", **_form_of(part)}
        yield from _drawing(part)
        yield from map(_file, part.files)
    elif part.kind == "agent":
        yield _agent(part, turn)
    elif part.pane or part.kind == "wait":
        return
    elif part.kind in ("text", "reasoning"):
        yield {"type": part.kind, "text": part.text, "state": "streaming" if part.status in OPEN else "done"}
        yield from _sources(part)
    elif part.kind == "value":
        yield _value_part(part, value_data(part))
        yield from _sources(part)
    elif part.kind != "step":
        yield _data_part(part)
    elif part.status != "failed":
        yield {"type": "step-start"}


def _state(call: Part, with_details: bool) -> Chunk:
    if call.pending and call.waits_for == "approval":
        return {"state": "approval-requested", "approval": {"id": call.pending.id}}
    if call.pending and call.pending.kind == "approval" and call.status == "refused":
        return {"state": "output-denied", "approval": {"id": call.pending.id, "approved": False}}
    if call.status in ("done", "paused") or call.waits_for == "input":
        return {"state": "output-available", "output": call.result if call.status == "done" else _PAUSED}
    if call.status in OPEN:
        return {"state": "input-streaming" if call.status == "writing" else "input-available"}
    return {"state": "output-error", "errorText": call.failure(with_details)}
