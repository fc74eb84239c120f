"""Chunks, replies and usage, under the attribute names of the OpenAI SDK's objects."""

from decimal import Decimal
from typing import Any, Literal, TypedDict

import msgspec
from msgspec import UNSET, UnsetType, field
from msgspec.structs import astuple, replace

from agentfn.messages.deferred import Deferred

Cost = Decimal | Deferred[Decimal | None] | None
"""US dollars; None if they are unknown."""


def without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_none(item) for key, item in value.items() if item is not None}
    return [without_none(item) for item in value] if isinstance(value, list) else value


class Wire(msgspec.Struct, gc=False):
    def model_dump(self, *, exclude_none: bool = False, **_: Any) -> dict[str, Any]:
        """Give the fields as JSON data, as the OpenAI SDK's objects do."""
        data: dict[str, Any] = msgspec.to_builtins(self)
        return without_none(data) if exclude_none else data


class PromptTokensDetails(Wire):
    """Says how many of the input tokens were read from a cache, written to one, or audio."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    """Those of `cache_write_tokens` that are kept for an hour, and cost more."""
    audio_tokens: int | None = None


class CompletionTokensDetails(Wire):
    """Says how many of the output tokens were reasoning or audio."""

    reasoning_tokens: int | None = None
    audio_tokens: int | None = None


class LLMUsage(Wire):
    """The tokens that one or more model calls have used. Two of these can be added with `+`."""

    prompt_tokens: int = 0
    """The input tokens, cached ones included."""
    completion_tokens: int = 0
    """The output tokens, those of reasoning included."""
    total_tokens: int = 0
    prompt_tokens_details: PromptTokensDetails | None = None
    completion_tokens_details: CompletionTokensDetails | None = None
    cost: float | None = None
    """US dollars, only if the provider reports them. A result's own `cost` also uses known prices."""

    def __add__(self, other: "LLMUsage") -> "LLMUsage":
        return LLMUsage(*map(_sum, astuple(self), astuple(other)))


def copy_usage(usage: LLMUsage | None) -> LLMUsage | None:
    return usage and LLMUsage(*map(_copy, astuple(usage)))


def _copy(value: Any) -> Any:
    return replace(value) if isinstance(value, Wire) else value


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return _copy(second if first is None else first)
    if isinstance(first, Wire):
        return type(first)(*map(_sum, astuple(first), astuple(second)))
    return first + second


class Function(Wire):
    """The tool that a `ToolCall` names, with its arguments."""

    name: str
    arguments: str
    """The arguments as JSON text."""


class ToolCall(Wire):
    """A model's request to call a tool. `function` has its `name`, and its `arguments` as JSON text."""

    id: str
    function: Function
    type: str = "function"
    extra_content: Any = None
    """Data that the provider has attached to the call, and wants back with it."""


class FunctionDelta(Wire):
    name: str | None = None
    arguments: str | None = None


class ToolCallDelta(Wire):
    index: int | None = None
    id: str | None = None
    function: FunctionDelta = field(default_factory=FunctionDelta)
    type: str | None = None
    extra_content: Any = None


PAUSED = "pause_turn"
"""The finish reason of a reply that the provider has interrupted, and continues in the next."""


class Citation(TypedDict):
    """A source that the model's reply cites, as a dict."""

    url: str | None
    title: str | None
    text: str | None
    """The quoted passage or, if the provider gives none, the part of the answer that the source supports."""


class ProviderToolStep(Wire):
    name: str
    id: str
    status: Literal["started", "finished"]
    data: dict[str, Any]


class Extras(Wire, omit_defaults=True):
    """What a reply holds beyond OpenAI's chat form. The loop takes it out before users see the reply."""

    original: dict[str, Any] = {}
    """The fields of `ReplyNotes` that the history keeps, so that the reply can be sent back unchanged."""
    answer: str | None = None
    """The reply's final text, if it leaves out some of what was streamed, such as commentary."""
    citations: list[Citation] = []
    tool_steps: list[ProviderToolStep] = []
    annotations: list[dict[str, Any]] = []
    """Citations that point into the reply's text, which only the assembler has whole."""


class Delta(Wire):
    """What one chunk adds to a streamed reply: text, reasoning or pieces of tool calls."""

    content: str | None = None
    role: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCallDelta] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extras: Extras | UnsetType = UNSET
    annotations: Any = UNSET  # this and the next are read only to notice a chunk that has them
    executed_tools: Any = UNSET


class ChunkChoice(Wire):
    """Holds a chunk's `delta` and, at the end of the reply, its `finish_reason`."""

    delta: Delta = field(default_factory=Delta)
    finish_reason: str | None = None
    index: int = 0
    logprobs: Any = None
    usage: Any = UNSET  # read only to notice a server that reports it here
    error: Any = UNSET


class LLMStreamChunk(Wire):
    """One piece of a model's streamed reply, shaped like the OpenAI SDK's. `str()` gives its text."""

    choices: list[ChunkChoice] = []
    usage: LLMUsage | None = None
    id: str = ""
    model: str = ""
    created: int = 0
    object: str = "chat.completion.chunk"
    system_fingerprint: str | None = None
    error: Any = UNSET  # read only to notice a failure in mid-stream

    def __str__(self) -> str:
        return (self.choices[0].delta.content or "") if self.choices else ""


def chunk_of(finish_reason: str | None = None, usage: LLMUsage | None = None, **delta: Any) -> LLMStreamChunk:
    return LLMStreamChunk([ChunkChoice(Delta(**delta), finish_reason)], usage)


def text_chunk(text: str | None) -> LLMStreamChunk:
    """`chunk_of(content=text)` at half the cost, for most of a stream."""
    return LLMStreamChunk([ChunkChoice(Delta(text))])


class AssistantMessage(Wire):
    """What a model has replied: its text as `content`, its reasoning and its tool calls."""

    role: str = "assistant"
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extras: Extras | UnsetType = UNSET


class Choice(Wire):
    """Holds a reply's `message`, and the `finish_reason` that says why it has ended."""

    message: AssistantMessage
    finish_reason: str | None = None
    index: int = 0
    logprobs: Any = None


class LLMResponse(Wire):
    """A model's whole reply, shaped like the OpenAI SDK's. `str()` gives its text."""

    choices: list[Choice]
    usage: LLMUsage | None = None
    id: str = ""
    model: str = ""
    created: int = 0
    object: str = "chat.completion"
    system_fingerprint: str | None = None

    def __str__(self) -> str:
        return self.choices[0].message.content or ""
