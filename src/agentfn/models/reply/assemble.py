"""From chunks to a reply. Pieces are only appended; the arguments are judged at the end."""

import json
import os
import re
from io import StringIO
from typing import Any

import msgspec

from agentfn.errors import RefusalError, ServerError, TooLargeError, TruncatedError
from agentfn.messages import wire
from agentfn.messages.content import estimate_tokens
from agentfn.messages.jsontext import TooDeep, copy_data, decode, encode, to_text
from agentfn.models.reply.chunks import citation_in, has_news
from agentfn.models.reply.endings import CUT, error_for, meaning_of

MAX_REPLY_CHARACTERS = 8 * 2**20
MAX_REPLY_CHUNKS = 1_000_000
MAX_CALLS_IN_REPLY = 10_000

_CUT_OFF = "the call was cut off by the token limit and was not run. Send it again with shorter arguments."
_LAST_WORD = re.compile(r"[\w.+\\-]*+\s*")
_NOT_BLANK = re.compile(r"\S")
_GROWING_FIELDS = ("text", "summary", "thinking")


class CallDraft(msgspec.Struct, eq=False):
    id: str
    given_id: str | None
    name: str = ""
    arguments: list[str] = []
    extra_content: Any = None


class Assembler(msgspec.Struct, eq=False):
    text: StringIO = msgspec.field(default_factory=StringIO)
    usage: wire.LLMUsage | None = None
    faults: dict[str, str] = {}
    """Why a call, by id, must not run. `reply()` fills it in."""
    drafts: dict[str, CallDraft] = {}
    grown: dict[CallDraft, None] = {}
    """The calls with new argument text. The loop clears this once it has reported the text."""
    tool_steps: list[wire.ProviderToolStep] = []
    """Steps of the provider's own tools. The loop clears this once it has reported them."""
    _extras: wire.Extras | None = None
    _by_index: dict[int | None, CallDraft] = {}
    _other_text: dict[str, list[str]] = {}
    _details: list[dict[str, Any]] = []
    _detail_pieces: list[dict[str, list[str]]] = []
    _finish_reason: str | None = None
    _logprobs: dict[str, list[Any]] = {}
    _head: tuple[str, str, int, str | None] | None = None
    _other_size: int = 0
    _chunks: int = 0

    def add(self, chunk: wire.LLMStreamChunk) -> bool:
        """Add a chunk to the reply, and return `has_news(chunk)`."""
        self._chunks += 1
        if chunk.usage is not None and (self.usage is None or _has_tokens(chunk.usage)):
            self.usage = msgspec.structs.replace(chunk.usage)
        if not chunk.choices:
            return False
        if not self._head and chunk.id:
            self._head = chunk.id, chunk.model, chunk.created, chunk.system_fingerprint
        choice = chunk.choices[0]
        delta = choice.delta
        if delta.content:
            self.text.write(delta.content)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                self.grown[self._add_call(fragment)] = None
        if delta.reasoning_content is not None or delta.reasoning or delta.refusal or delta.reasoning_details:
            self._add_reasoning(delta)
        if delta.extras:
            self._take_extras(delta.extras)
            delta.extras = msgspec.UNSET
        if choice.finish_reason:
            self._finish_reason = choice.finish_reason
        if choice.logprobs and isinstance(choice.logprobs, dict):
            for name, items in choice.logprobs.items():
                self._logprobs.setdefault(name, []).extend(items if isinstance(items, list) else ())
        return True if delta.content or delta.tool_calls else has_news(chunk)

    @property
    def has_begun(self) -> bool:
        """Whether the model has been at work, so that its provider charges for the call."""
        return bool(self.usage or self.text.tell() or self._other_size)

    def estimated_tokens(self) -> int:
        return estimate_tokens(self.text.getvalue()) + self._other_size // 4

    def check_size(self) -> None:
        if self.text.tell() + self._other_size > MAX_REPLY_CHARACTERS:
            raise TooLargeError(f"the reply is longer than the limit of {MAX_REPLY_CHARACTERS:,} characters")
        if self._chunks > MAX_REPLY_CHUNKS:
            raise TooLargeError(f"the reply has more than the limit of {MAX_REPLY_CHUNKS:,} chunks")
        if len(self.drafts) > MAX_CALLS_IN_REPLY:
            raise TooLargeError(f"the reply has more than the limit of {MAX_CALLS_IN_REPLY:,} tool calls")

    def reply(self) -> wire.LLMResponse:
        """The whole reply, in which every call has an id of its own and a JSON object for arguments."""
        self.check_size()
        ending, meaning = self._finish_reason, meaning_of(self._finish_reason)
        cut = meaning == CUT
        drafts = [draft for draft in self.drafts.values() if draft.name or draft.arguments]
        calls = [self._finish_call(draft, cut and draft is drafts[-1]) for draft in drafts]
        other = {name: "".join(pieces) for name, pieces in self._other_text.items()}
        details = self._details and [
            block | {name: "".join(pieces) for name, pieces in growing.items()}
            for block, growing in zip(self._details, self._detail_pieces, strict=True)
        ]
        text = self.text.getvalue()
        if (extras := self._extras) is not None:
            extras.citations += [citation_in(note, text) for note in extras.annotations]
            text, extras.answer, extras.annotations = extras.answer or text, None, []
            extras.tool_steps = self.tool_steps
        if self.usage is not None and not _has_tokens(self.usage) and (text or any(other.values())):
            self.usage = None  # the model has written something, so the server has only filled in zeros
        error = error_for(ending)
        if other.get("refusal") and (error or not (text or calls)):
            raise RefusalError(f"the model refused: {other['refusal']}")
        if error:
            raise error
        if ending and not (meaning or text.strip() or calls):
            raise ServerError(f"the provider ended the reply before any answer ({ending})", code=ending)
        if cut and not (text.strip() or calls):
            raise TruncatedError("the token limit ended the reply before any answer; raise max_tokens")
        if self.usage is not None and not self.usage.total_tokens:
            self.usage.total_tokens = self.usage.prompt_tokens + self.usage.completion_tokens
        message = wire.AssistantMessage(
            content=text if text or not calls else None,
            tool_calls=calls or None,
            reasoning_details=details or None,
            extras=extras or msgspec.UNSET,
            **other,
        )
        choice = wire.Choice(message, CUT if cut else ending, logprobs=self._logprobs or None)
        id, model, created, fingerprint = self._head or ("", "", 0, None)
        return wire.LLMResponse([choice], self.usage, id, model, created, system_fingerprint=fingerprint)

    def _take_extras(self, new: wire.Extras) -> None:
        new = msgspec.json.decode(encode(new), type=wire.Extras)  # the round trip replaces lone surrogates
        extras = self._extras = self._extras or wire.Extras()
        extras.original = new.original or extras.original
        extras.answer = new.answer or extras.answer
        extras.citations = new.citations or extras.citations
        extras.annotations += new.annotations
        self.tool_steps += new.tool_steps

    def _add_reasoning(self, delta: wire.Delta) -> None:
        for name in ("reasoning_content", "reasoning", "refusal"):
            if (piece := getattr(delta, name)) is not None:
                self._other_text.setdefault(name, []).append(piece)
                self._other_size += len(piece)
        for fragment in delta.reasoning_details or ():
            if not (self._details and _continues(self._details[-1], fragment)):
                self._details.append({})
                self._detail_pieces.append({})
            for name, value in fragment.items():
                if name in _GROWING_FIELDS and isinstance(value, str):
                    self._detail_pieces[-1].setdefault(name, []).append(value)
                    self._other_size += len(value)
                elif not self._details[-1].get(name) and value is not None:
                    self._details[-1][name] = copy_data(value)
                    self._other_size += len(str(value))

    def _add_call(self, fragment: wire.ToolCallDelta) -> CallDraft:
        name, arguments = fragment.function.name, fragment.function.arguments
        draft = self._by_index.get(fragment.index)
        if fragment.id or name or draft is None:
            draft = self._by_index[fragment.index] = self._by_index[None] = self._draft_for(fragment, draft)
            if name and name != draft.name:
                draft.name += name
                self._other_size += len(name)
        if arguments:
            draft.arguments.append(arguments)
            self._other_size += len(arguments)
        if fragment.extra_content:
            draft.extra_content = copy_data(fragment.extra_content)
        return draft

    def _draft_for(self, fragment: wire.ToolCallDelta, current: CallDraft | None) -> CallDraft:
        """The call that a fragment belongs to. `current` is the latest one at its index."""
        given_id, name = fragment.id, fragment.function.name
        if current is not None:
            if given_id and given_id != current.given_id and given_id in self.drafts:
                return self.drafts[given_id]
            if given_id and not current.given_id and not current.arguments:  # the id came late
                del self.drafts[current.id]
                current.id = current.given_id = given_id
                self.drafts[given_id] = current
            if not (name and current.name and _starts_another(current, fragment)):
                return current
        call_id = given_id if given_id and given_id not in self.drafts else f"call_{os.urandom(12).hex()}"
        draft = self.drafts[call_id] = CallDraft(call_id, given_id)
        return draft

    def _finish_call(self, draft: CallDraft, at_token_limit: bool) -> wire.ToolCall:
        try:
            arguments = _judged("".join(draft.arguments), at_token_limit)
        except ValueError as error:
            self.faults[draft.id] = str(error)
            arguments = "{}"
        function = wire.Function(draft.name or "unnamed", arguments)
        return wire.ToolCall(draft.id, function, extra_content=draft.extra_content)


def _has_tokens(usage: wire.LLMUsage) -> bool:
    return bool(usage.prompt_tokens or usage.total_tokens)


def _continues(block: dict[str, Any], fragment: dict[str, Any]) -> bool:
    if "data" in fragment or (block.get("signature") and any(fragment.get(name) for name in _GROWING_FIELDS)):
        return False
    return all(
        block.get(name) is None or fragment.get(name) is None or block[name] == fragment[name]
        for name in ("type", "index", "id")
    )


def _starts_another(current: CallDraft, fragment: wire.ToolCallDelta) -> bool:
    """Whether a fragment with a name opens a second call at an index that already has one."""
    if fragment.id and fragment.id != current.given_id:
        return True
    if fragment.function.name != current.name:
        return bool(current.arguments) or fragment.index is None
    if current.given_id or not (fragment.function.arguments or "").startswith("{"):
        return False
    # With no ids at all, only a closed object tells a second call from a repeated name.
    looks_closed = "".join(current.arguments[-1:]).rstrip().endswith("}")
    try:
        return looks_closed and decode("".join(current.arguments)) is not None
    except ValueError:
        return False


def _judged(text: str, at_token_limit: bool) -> str:
    """The arguments as the text of one JSON object. A ValueError says why there is none."""
    if text.strip() in ("", "null"):
        if at_token_limit:
            raise ValueError(_CUT_OFF)
        return "{}"
    try:
        value = decode(text, exact=True)
    except TooDeep:
        raise
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _one_of_repeats(text)
        if at_token_limit or error.msg.startswith("Unterminated") or _LAST_WORD.fullmatch(text, error.pos):
            raise ValueError(_CUT_OFF) from None
        raise ValueError(f"the arguments are not valid JSON ({error}): {text[:200]}") from None
    if isinstance(value, str):  # encoded twice
        return _judged(value, at_token_limit)
    if not isinstance(value, dict):
        raise ValueError(f"the arguments must be a JSON object, not {text[:200]}")
    try:
        msgspec.json.decode(text)
    except ValueError:  # only our lenient parser accepts this text, so re-encode it for the provider
        return to_text(value)
    return text


def _one_of_repeats(text: str) -> str:
    decoder = json.JSONDecoder(strict=False)
    values, position = [], 0
    try:
        while start := _NOT_BLANK.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError):
        raise ValueError(f"the arguments have text after their JSON object: {text[:200]}") from None
    if any(value != values[0] for value in values):
        raise ValueError(f"the arguments are several different objects; make one call for each: {text[:200]}")
    text = text.lstrip()
    return _judged(text[: decoder.raw_decode(text)[1]], at_token_limit=False)
