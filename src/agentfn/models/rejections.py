"""Finds what a provider rejects of a conversation, so that it does not fail every later request."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from agentfn import errors
from agentfn.events.notices import LeftOut
from agentfn.messages.content import FILE_KINDS, Part, files_in
from agentfn.messages.documents import split_data_url
from agentfn.messages.history import NOTES_FIELD, SYSTEM_ROLES, MessageList, ReplyNotes
from agentfn.messages.jsontext import to_text
from agentfn.models.audience import fingerprint, marks_before, portable, suspects_in
from agentfn.models.base import Definitions, Model, ModelCall
from agentfn.models.protocols.shared import address_of
from agentfn.models.reply.chunks import dicts_in
from agentfn.models.reply.endings import MALFORMED, meaning_of

MAX_SINGLE_GUESSES = 16
"""If an error names no file or tool, at most this many are tried by leaving them out one at a time."""
MAX_SUSPECT_TURNS = 4
"""How many earlier turns are left out one at a time for a content filter. A refusal may be billed."""

_ABOUT_A_TOOL = re.compile(
    r"(?i)schema for (function|tool)|input_schema|invalid_function_parameters|function_declarations"
    r"|\btools\b\S*\.(function\.)?parameters"
)
_ABOUT_REASONING = re.compile(
    r"(?i)signature. in|thought.signature|encrypted.content|thinking. blocks?|thinking block"
    r"|required following item|required '\w+' item|item with id|reasoning_(content|details)"
    r"|server_tool_use|srvtoolu_|no tool output found|container(_id| is expired)"
)
_ABOUT_A_FILE = re.compile(
    r"(?i)image|\bpdf|documents?\b|audio|\bfile|_file\b|multi-?modal|\bvision|\bmedia|data.ur[il]"
    r"|download|fetch.{0,30}\burl\b"
    r"|content must be a string|item type in content|content part type|unsupported content\[\]\.type"
)
_SERVER_ABOUT_A_FILE = re.compile(
    r"(?i)(image|audio) input|(load|process|decode|download)\w* .{0,20}(image|audio)"
)
_TOO_MUCH = re.compile(
    r"(?i)^413 |request_too_large|too many (images|documents)|maximum of \d+|at most \d+ image"
)

_rejected_tools: WeakKeyDictionary[Model, dict[str, str]] = WeakKeyDictionary()
"""For each model, the digests of the tools that it has rejected, with its reasons."""


def complaint_about(error: errors.AgentError) -> str | None:
    """What to tell a model whose reply its provider has thrown away."""
    if not isinstance(error, errors.ModelError) or meaning_of(error.code) != MALFORMED:
        return None
    return f"Your last reply was not valid, and nothing in it was run: {error}\nTry again."


class _Search(Struct, eq=False):
    """Finds what to leave out among files, tools or messages: those that an error names, and then guesses."""

    reasons: dict[str, str] = {}
    """The provider's error for each item that is now left out, by the item's digest."""
    _guess: list[str] = []
    _guesses: Iterator[list[str]] | None = None

    def leave_out(self, digests: list[str], error: errors.ModelError) -> bool:
        """Leave these items out, and return whether any of them is new."""
        new = [digest for digest in digests if digest not in self.reasons]
        self.reasons |= dict.fromkeys(new, str(error))
        return bool(new)

    def try_next(self, guesses: list[list[str]], error: errors.ModelError) -> bool:
        """Put the last guess back and leave out the next. Only the first list of guesses counts."""
        if self._guesses is None:
            self._guesses = map(list, dict.fromkeys(tuple(guess) for guess in guesses if guess))
        self.try_instead(next(self._guesses, []), error)
        return bool(self._guess)

    def try_instead(self, guess: list[str], error: errors.ModelError) -> None:
        for digest in self._guess:
            self.reasons.pop(digest, None)
        self._guess = guess
        self.leave_out(guess, error)


class Omissions(Struct, eq=False):
    """What one call of one model leaves out. Only what a successful attempt left out is remembered."""

    model: Model
    _files: _Search = field(default_factory=_Search)
    _tools: _Search = field(default_factory=_Search)
    _messages: _Search = field(default_factory=_Search)
    _labels: dict[str, str] = {}
    """By digest, a file's kind or a tool's name."""
    _known_tools: dict[str, str] = {}
    _unanswered: list[str] = []
    _plain_replies: int = 0
    _reasoning_error: str = ""
    _suspects: Iterator[tuple[tuple[str, ...], int]] | None = None
    """Guesses for `without_the_past`: the files to leave out, and how many replies to send plain."""

    @property
    def notes(self) -> ReplyNotes:
        notes: ReplyNotes = {}
        if self._files.reasons:
            notes["without_files"] = list(self._files.reasons)
        if self._messages.reasons and self._unanswered:
            notes["without_messages"] = self._unanswered
        if suspects := [mark for mark in self._messages.reasons if mark not in self._unanswered]:
            notes["suspects"] = suspects
        if self._plain_replies:
            notes["without_reasoning"] = self._plain_replies
        return notes

    def usable(self, tools: Definitions | None) -> Definitions | None:
        known = _rejected_tools.get(self.model, {})
        if not (tools and (known or self._tools.reasons)):
            return tools
        by_digest = self._by_digest(tools)
        self._known_tools = {digest: known[digest] for digest in by_digest if digest in known}
        return [t for d, t in by_digest.items() if d not in known and d not in self._tools.reasons] or None

    def without_reasoning(self, error: errors.ModelError, call: ModelCall) -> bool:
        """If the error is about reasoning, cut some replies to text and calls. Returns whether to retry."""
        if not _is_rejection(error):
            return False
        replies = [message for message in call.messages if message["role"] == "assistant"]
        own = [position for position, reply in enumerate(replies) if portable(reply) != reply]
        part = self.model._part_named_by(error, call) if own else ""
        named = [position for position in own if any(mark in part for mark in _marks(replies[position]))]
        if not (named or (own and _ABOUT_REASONING.search(_words(error)))):
            return False
        # Later reasoning builds on earlier, so it goes too.
        count = len(replies) - (named or own)[0]
        self._plain_replies = max(count, self._plain_replies + 1)
        self._reasoning_error = str(error)
        return True

    def without_tool(self, error: errors.ModelError, call: ModelCall) -> bool:
        words = _words(error)
        if not (_is_rejection(error) and _ABOUT_A_TOOL.search(words)):
            return False
        tools = self._by_digest(call.tools or [])
        found = re.search(r"(?:function|tool) ['\"`]?([\w-]+)['\"`]?[:,]", words)
        if named := [digest for digest in tools if found and self._labels[digest] == found[1]]:
            return self._tools.leave_out(named, error)
        found = re.search(r"function_declarations\[(\d+)", words) or re.search(r"\btools[.\[](\d+)", words)
        if found:
            return self._tools.leave_out(list(tools)[int(found[1]) :][:1], error)
        return self._tools.try_next([[digest] for digest in reversed(tools)][:MAX_SINGLE_GUESSES], error)

    def without_file(
        self, error: errors.ModelError, call: ModelCall, this_turn: MessageList, needed: list[Part]
    ) -> bool:
        """If the error is about a file, leave one out, but none in `needed`. Returns whether to retry."""
        if isinstance(error, errors.UnsupportedFileError):
            # A file in the caller's own message is the caller's mistake, so its error is raised.
            files = self._files_in(call, spared={*map(fingerprint, needed), *_files(this_turn[:1])})
            return self._files.leave_out([digest for digest in files if digest == error.code], error)
        words = _words(error)
        payloads = map(_payload, _files(call.messages).values())
        quoted = [payload for payload in payloads if payload.startswith("http") and payload[:-1] in words]
        is_filtered = isinstance(error, errors.RefusalError) and (error.status or error.code)
        is_about_a_file = isinstance(error, errors.ServerError) and bool(_SERVER_ABOUT_A_FILE.search(words))
        if _is_rejection(error) or is_filtered:
            is_about_a_file = bool(quoted or _ABOUT_A_FILE.search(words) or _TOO_MUCH.search(words))
        if not is_about_a_file:
            return False
        files = self._files_in(call, spared=set(map(fingerprint, needed)))
        unseen = _unseen_files(call.messages).keys() & files.keys()
        part = "".join(quoted) or self.model._part_named_by(error, call)
        if part and any(_payload(each) in part for each in needed):
            return False
        named = [digest for digest, each in files.items() if part and _payload(each) in part]
        if len(named) == 1:
            return self._files.leave_out(named, error)
        return self._files.try_next(self._guesses(named or list(files), unseen, words), error)

    def without_the_past(self, error: errors.ModelError, call: ModelCall, this_turn: MessageList) -> bool:
        """Guess at an unrecognised rejection that follows an unanswered turn. In order, leave out the files
        that no reply has followed, then the replies' provider-only data, then that and every earlier file.
        """
        if not _is_rejection(error):
            return False
        if self._suspects is None:
            files = self._files_in(call, spared=set(_files(this_turn)))
            replies = [message for message in call.messages if message["role"] == "assistant"]
            plain = len(replies) if any(portable(reply) != reply for reply in replies) else 0
            unseen = tuple(digest for digest in _unseen_files(call.messages) if digest in files)
            guesses = dict.fromkeys([(unseen, 0), ((), plain), (tuple(files), plain)])
            self._suspects = filter(any, guesses)
        if (guess := next(self._suspects, None)) is None:
            return False
        self._files.try_instead(list(guess[0]), error)
        if guess[1]:
            self._plain_replies, self._reasoning_error = guess[1], str(error)
        return True

    def without_message(self, error: errors.ModelError, history: MessageList, first: int) -> bool:
        """Guess at a refusal that follows an unanswered turn, or a reply that took a guess. Leave out the
        messages before `first` that no reply has followed and, in order: the last guess, one of the latest
        turns, every earlier message. Only the unanswered ones stay out of later requests.
        """
        if not isinstance(error, errors.RefusalError):
            return False
        marks = dict(marks_before(history, len(history)))
        unseen: list[str] = []
        turns: list[list[str]] = [[]]
        for position, message in enumerate(history[:first]):
            if message["role"] not in SYSTEM_ROLES:
                unseen.append(marks[position])
                turns[-1].append(marks[position])
            if message["role"] == "assistant":
                unseen = []
                turns += [] if message.get("tool_calls") else [[]]
        self._unanswered, last = unseen, [marks[position] for position in suspects_in(history)]
        if not (unseen or last):
            return False
        latest = [turn for turn in turns[::-1] if turn != unseen][:MAX_SUSPECT_TURNS]
        guesses = [[], last, *latest, [mark for turn in turns for mark in turn]]
        return self._messages.try_next([sorted({*unseen, *guess}) for guess in guesses], error)

    def _guesses(self, files: list[str], unseen: set[str], words: str) -> list[list[str]]:
        """Sets of files to leave out, from the likeliest and smallest on."""
        old, new = [d for d in files if d not in unseen], [d for d in files if d in unseen]
        of_its_kind = [digest for digest in files if self._labels[digest] in words.lower()]
        ranked = files[::-1]  # among equals, the newest first
        ranked.sort(key=lambda digest: (digest not in unseen, digest not in of_its_kind))
        singles = [[digest] for digest in ranked[:MAX_SINGLE_GUESSES]]
        oldest_first = [old[: (len(old) + 1) // 2], old] if _TOO_MUCH.search(words) else []
        return [*oldest_first, *singles[: len(new)], new, *singles[len(new) :], of_its_kind, files]

    def settle(self, with_known: bool) -> list[LeftOut]:
        """After a successful attempt: remember the rejected tools, and report what was left out."""
        if not (self._labels or self._plain_replies or self._messages.reasons):
            return []
        if self._tools.reasons:
            _rejected_tools.setdefault(self.model, {}).update(self._tools.reasons)
        tools = self._tools.reasons | (self._known_tools if with_known else {})
        reports = [LeftOut("tool", reason, name=self._labels[digest]) for digest, reason in tools.items()]
        counts = Counter((self._labels[digest], reason) for digest, reason in self._files.reasons.items())
        counts += Counter(("message", reason) for reason in self._messages.reasons.values())
        reports += [LeftOut(kind, reason, count=count) for (kind, reason), count in counts.items()]
        return [*reports, LeftOut("reasoning", self._reasoning_error)] if self._plain_replies else reports

    def _files_in(self, call: ModelCall, spared: set[str]) -> dict[str, Part]:
        files = {digest: part for digest, part in _files(call.messages).items() if digest not in spared}
        self._labels |= {digest: FILE_KINDS[part["type"]] for digest, part in files.items()}
        return files

    def _by_digest(self, tools: Definitions) -> dict[str, dict[str, Any]]:
        found = {fingerprint(tool): tool for tool in tools}
        self._labels |= {digest: tool["function"]["name"] for digest, tool in found.items()}
        return found


def _is_rejection(error: errors.ModelError) -> bool:
    has_known_cause = isinstance(error, errors.ContextOverflowError | errors.UnsupportedFileError)
    return isinstance(error, errors.BadRequestError) and not has_known_cause


def _words(error: errors.ModelError) -> str:
    return f"{error.status} {error.code} {error}"


def _files(messages: MessageList) -> dict[str, Part]:
    return {fingerprint(part): part for message in messages for part in files_in(message.get("content"))}


def _unseen_files(messages: MessageList) -> dict[str, Part]:
    """The files that no reply has followed, by digest."""
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    return _files(messages[replies[-1] if replies else 0 :])


def _payload(part: Part) -> str:
    """The JSON text that stands for a file in a request of any protocol, up to its closing quote."""
    address = address_of(part)
    return to_text([split_data_url(address)[1] if address.startswith("data:") else address])[2:-1]


def _marks(reply: dict[str, Any]) -> list[str]:
    """JSON snippets by which to recognise this reply's reasoning or blocks in a request."""
    blocks = [*dicts_in(reply.get("reasoning_details")), *reply.get(NOTES_FIELD, {}).get("blocks", ())]
    values = (block.get(name) for block in blocks for name in ("signature", "data", "id", "tool_use_id"))
    thoughts = (reply.get("reasoning"), reply.get("reasoning_content"))
    return [to_text([value])[1:-1] for value in (*values, *thoughts, *blocks) if value]
