"""The events, in the order in which a turn sends them."""

from dataclasses import dataclass, field
from datetime import datetime
from io import StringIO
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

from agentfn.events.base import EventOrigin, LazyCost, LazyData, ReActEvent, ReActEventType
from agentfn.events.notices import NOTICE_NAMES, Notice, TurnNotice, notice_in
from agentfn.messages.content import Part
from agentfn.messages.deferred import Lazy
from agentfn.messages.history import ERROR_PREFIX, MessageList
from agentfn.messages.jsontext import copy_data, to_data, to_text
from agentfn.messages.wire import Citation, LLMResponse, LLMStreamChunk, LLMUsage, ToolCall
from agentfn.pending import PendingCall

ToolCallArguments = dict[str, Any]
"""The arguments of a tool call, by name."""
ToolDefinitionList = list[dict[str, Any]]
"""The definitions of tools as a model gets them, in OpenAI's chat form."""
ToolResult = Any
"""Whatever a tool has returned."""
Status = Literal["completed", "aborted", "limit", "paused"]
CallStatus = Literal["done", "failed", "refused", "cancelled", "interrupted"]
Verdict = Literal["accepted", "rejected"]
CommonFields = tuple[datetime, str, str, int, EventOrigin]


class ToolCallResult(TypedDict):
    """How one tool call has ended, as a dict in `ToolCallsBatchEndEvent.tool_results`."""

    tool_name: str
    tool_call_id: str
    result: ToolResult
    execution_time: float
    """The seconds that the call has taken."""
    success: bool
    error: str | None
    """The error's text, or None if the call has succeeded."""


class ReactStartEvent(ReActEvent, event_type=ReActEventType.REACT_START):
    """A turn has begun. This is its first event."""

    user_task_prompt: str
    """The text of the user's message."""
    initial_messages: Lazy[MessageList] = Lazy()
    available_tools: Lazy[ToolDefinitionList] = Lazy()
    preparation_time: float = 0.0
    """The seconds before this event, for the memory, the `on_message` hooks, the tools and the prompt."""


class ReactIterationStartEvent(ReActEvent, event_type=ReActEventType.REACT_ITERATION_START):
    """An iteration has begun, which is one model call and the tool calls of its reply."""

    current_messages: Lazy[MessageList] = Lazy()


class UserMessageEvent(ReActEvent, event_type=ReActEventType.USER_MESSAGE):
    """A message that was sent in mid-turn, as by `Inbox.send`, has joined the history."""

    message: dict[str, Any]


class LLMCallStartEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_START):
    """A request is about to go to the model. Each retry has an event of its own."""

    messages: Lazy[MessageList] = Lazy()
    """The request's messages, with the system prompt."""
    tools: Lazy[ToolDefinitionList] = Lazy()
    llm_kwargs: dict[str, Any]
    """The other request fields, such as `max_tokens`. Credentials in them read `***`."""
    stream: bool
    model_name: str = ""
    reviewed: bool = False
    """A hook may reject the answer, so nobody should see its text before it is accepted."""
    validated: bool = False
    """The answer must be a value of a type, and is rejected if it is none."""

    _in_extra: ClassVar[dict[str, str]] = {"reviewed": "reviewed"}


class _Accumulated(Lazy[str]):
    def __get__(self, instance: Any, owner: type | None = None) -> str:
        if instance is None or "_text" not in (values := vars(instance)) or self.slot in values:
            return super().__get__(instance, owner)
        return values["_text"].getvalue()[: values["_length"]]  # type: ignore[no-any-return]


class LLMChunkArriveEvent(ReActEvent, event_type=ReActEventType.LLM_CHUNK_ARRIVE):
    """A piece of the model's reply has arrived, and `delta` is its text. This needs `stream=True`."""

    chunk: LLMStreamChunk
    accumulated_content: Lazy[str] = _Accumulated()
    """The reply's text so far. It is built each time that you read it, so prefer `delta`."""
    chunk_index: int
    """The piece's place in its reply, from 0."""

    _derived: ClassVar[tuple[str, ...]] = ("accumulated_content",)
    if TYPE_CHECKING:  # the source of `accumulated_content`; real class attributes would slow each chunk
        _text = StringIO()
        _length = 0

    @property
    def delta(self) -> str:
        """The text that this piece adds to the reply. It may be empty."""
        return self.chunk.choices[0].delta.content or ""

    @property
    def reasoning_delta(self) -> str:
        """The text that this piece adds to the model's reasoning. It may be empty."""
        delta = self.chunk.choices[0].delta
        return delta.reasoning_content or delta.reasoning or ""

    @classmethod
    def _restore(cls, values: dict[str, Any]) -> ReActEvent:
        return cls(**{"accumulated_content": str(values["chunk"]), **values})


def chunk_event(common: CommonFields, chunk: LLMStreamChunk, index: int, text: StringIO) -> ReActEvent:
    """A chunk event at constant cost, without `__init__`."""
    event = object.__new__(LLMChunkArriveEvent)
    event.timestamp, event.trace_id, event.func_name, event.iteration, event.origin = common
    event.chunk = chunk
    event.chunk_index = index
    event._text = text
    event._length = text.tell()
    return event


@dataclass(kw_only=True, repr=False, eq=False)
class _CallEvent(ReActEvent):
    tool_name: str
    tool_call_id: str
    """The id that all events of this tool call share."""


class ToolCallArgumentsDeltaEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_ARGUMENTS_DELTA):
    """The model has written more of a tool call's argument. This needs `stream=True`."""

    argname: str
    argcontent_delta: str
    """The new text. Joined, the pieces are a string argument's value, or any other argument's JSON."""
    is_json: bool = False
    """Whether the delta is JSON text, because the argument is not a string."""


class PartialOutputEvent(ReActEvent, event_type=ReActEventType.PARTIAL_OUTPUT):
    """More of a typed answer has arrived, and `partial` is the value so far. This needs `stream=True`."""

    partial: Any
    """The answer so far, as JSON data that has not been validated."""
    shown: LazyData = LazyData()
    """What an end user may see of the answer so far, without the type's private fields. It may be None."""


class ProviderToolEvent(_CallEvent, event_type=ReActEventType.PROVIDER_TOOL):
    """The provider has started or finished a `ProviderTool`. `data` is its report, in its own form."""

    status: Literal["started", "finished"]
    data: dict[str, Any]


class LLMCallEndEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_END):
    """The model has finished a reply. Its text is `content`, and the calls that it asks for `tool_calls`."""

    response: LLMResponse
    messages: Lazy[MessageList] = Lazy()
    """The request's messages, followed by the reply."""
    tool_calls: list[ToolCall]
    execution_time: float
    """The seconds that the call has taken."""
    usage: LLMUsage | None = None
    content: str = ""
    reasoning_details: list[dict[str, Any]] | None = None
    citations: list[Citation] = field(default_factory=list)
    cost: LazyCost = LazyCost()
    """What the call has cost in US dollars, as a `Decimal`. It is None if the price is unknown."""


class LLMCallErrorEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_ERROR):
    """A request to the model has failed, so discard any text of it. With `will_retry`, another follows."""

    error: BaseException
    error_message: str
    error_type: str
    """The name of the error's class."""
    messages: Lazy[MessageList] = Lazy()
    llm_kwargs: dict[str, Any]
    will_retry: bool = False
    fallback: str | None = None
    """The name of the model that is asked next, if that is another."""
    failover: bool = False
    """The process that ran the turn was lost during the request, and another has taken over."""

    _in_extra: ClassVar[dict[str, str]] = {"fallback": "fallback", "failover": "failover"}


class ValidatedOutputEvent(ReActEvent, event_type=ReActEventType.VALIDATED_OUTPUT):
    """The model's answer is a valid value of the type asked for. A `review` hook may still reject it."""

    shown: LazyData = LazyData()
    """The value as JSON data, as its type writes it."""


class ToolCallsBatchStartEvent(ReActEvent, event_type=ReActEventType.TOOL_CALLS_BATCH_START):
    """The tool calls of one reply are about to run. If you abort on this event, none of them does."""

    tool_calls: list[ToolCall]
    batch_size: int


class ToolCallStartEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_START):
    """A tool call has begun. Its arguments have yet to be validated, and it may still need approval."""

    arguments: ToolCallArguments
    tool_call: ToolCall
    parent_tool_call_id: str | None = None
    """If code in a `PyRepl` has made this call, this is the id of the call that runs that code."""


class ToolApprovalRequestEvent(_CallEvent, event_type=ReActEventType.TOOL_APPROVAL_REQUEST):
    """A tool call needs approval. The agent's `approve` function gets this event, with validated arguments.

    That function gives True to run the call, False or a reason to refuse it, or `LATER` to pause the turn.
    """

    arguments: ToolCallArguments
    id: str = ""
    """The id by which to answer this request later, or from another process."""


class CustomEvent(ReActEvent, event_type=ReActEventType.CUSTOM_EVENT):
    """A tool or a hook has sent `data` with `ctx.emit(event_name, data)`. agentfn sends some too."""

    event_name: str
    data: Any = None
    tool_name: str | None = None
    tool_call_id: str | None = None
    """The tool call that has sent the event, or None if it comes from outside a tool."""

    @property
    def notice(self) -> Notice | None:
        """The event's `data` as a typed object if agentfn itself has sent it, and otherwise None."""
        return notice_in(str(self.event_name), self.data, self.tool_call_id is not None)


def notice_event(notice: TurnNotice) -> CustomEvent:
    return CustomEvent(event_name=NOTICE_NAMES[type(notice)], data=to_data(notice))


class ToolCallErrorEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_ERROR):
    """A tool call has failed. The model is told, a `ToolCallEndEvent` follows, and the turn goes on."""

    arguments: ToolCallArguments
    error: BaseException
    error_message: str
    error_type: str
    """The name of the error's class."""
    execution_time: float
    """The seconds that the call has taken."""
    parent_tool_call_id: str | None = None
    """If code in a `PyRepl` has made this call, this is the id of the call that runs that code."""


class ToolCallEndEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_END):
    """A tool call has ended, and `success` and `status` say how."""

    arguments: ToolCallArguments
    result: ToolResult
    """What the tool has returned or, after a failure, the error text that the model gets."""
    execution_time: float
    """The seconds that the call has taken, with any hooks and waits."""
    success: bool
    parent_tool_call_id: str | None = None
    """If code in a `PyRepl` has made this call, this is the id of the call that runs that code."""
    status: CallStatus = "done"
    """How the call has ended. A "cancelled" one never started. An "interrupted" one may have had effects."""
    text: str = ""
    """The result as the model gets it."""
    files: list[Part] = field(default_factory=list)
    """The images, documents and audio that the model gets with the result."""
    shown_error: str = ""
    """What an end user may see of a failure: the words of a `ToolError`, and nothing of any other error."""
    refusal_reason: str = ""
    """The reason that was given, if the call was refused."""
    is_private: bool = False
    """The result is for the model alone, and an end user must not be shown it."""
    was_run: bool = True
    """The tool's own function has been called, since the turn was last resumed."""
    is_deferred: bool = False
    """The call awaits approval by somebody else, and its result only says so."""

    def for_batch(self) -> ToolCallResult:
        """Give this call's entry in `ToolCallsBatchEndEvent.tool_results`."""
        return ToolCallResult(
            tool_name=self.tool_name,
            tool_call_id=self.tool_call_id,
            result=snapshot_of(self.result),
            execution_time=self.execution_time,
            success=self.success,
            error=None if self.success else self.text.removeprefix(ERROR_PREFIX),
        )

    @classmethod
    def _restore(cls, values: dict[str, Any]) -> ReActEvent:
        if "status" not in values:
            values |= {"status": "done" if values["success"] else "failed", "text": to_text(values["result"])}
        return cls(**{"was_run": values["success"], **values})


def snapshot_of(result: Any) -> Any:
    try:
        return copy_data(result)
    except RecursionError:  # it contains itself
        return result


class ToolCallsBatchEndEvent(ReActEvent, event_type=ReActEventType.TOOL_CALLS_BATCH_END):
    """All the tool calls of one reply have ended."""

    tool_results: list[ToolCallResult]
    batch_size: int
    total_execution_time: float
    """The seconds from the batch's start to its end."""
    success_count: int
    error_count: int


def batch_totals(results: list[ToolCallResult]) -> dict[str, Any]:
    """The fields of a `ToolCallsBatchEndEvent` that follow from its results."""
    successes = sum(result["success"] for result in results)
    counts = {"success_count": successes, "error_count": len(results) - successes}
    return {"tool_results": results, "batch_size": len(results), **counts}


class HandoffEvent(ReActEvent, event_type=ReActEventType.HANDOFF):
    """The agent has passed the turn to one of its `handoffs`, which sends the events that follow."""

    from_agent: str
    to_agent: str


class ReactIterationEndEvent(ReActEvent, event_type=ReActEventType.REACT_ITERATION_END):
    """An iteration has ended, which is one model call and the tool calls of its reply."""

    messages: Lazy[MessageList] = Lazy()
    iteration_time: float
    """The seconds that the iteration has taken."""
    tool_calls_count: int
    answer: Verdict | None = None
    """What has become of the reply, if it was an answer. After a rejection, discard its text."""


class ReactEndEvent(ReActEvent, event_type=ReActEventType.REACT_END):
    """A turn has ended, and `status` says how. This is its last event, with the answer and the totals."""

    final_response: str
    final_messages: Lazy[MessageList] = Lazy()
    """The history, which the next turn can start from."""
    total_iterations: int
    total_execution_time: float
    """The seconds that the turn has taken."""
    total_tool_calls: int
    total_llm_calls: int
    """The turn's own model calls, without those of agents inside it. A retried call counts once."""
    total_token_usage: LLMUsage | None = None
    """The turn's tokens, with those of agents inside it and of summaries. None if the provider gave none."""
    total_cost: LazyCost = LazyCost()
    """What the turn has cost in US dollars, as a `Decimal`. It is None if any call's price is unknown."""
    aborted: bool = False
    """An abort or a spent budget has stopped the turn."""
    abort_reason: str = ""
    limit: str | None = None
    """The limit that was reached, if any: a field of `Limits`, "quota", "max_tool_calls" or "max_tokens"."""
    quota_renews: datetime | None = None
    """When the user's `Quota` renews, if it has ended the turn."""
    error_message: str | None = None
    error_type: str | None = None
    """The name of the error's class, if the turn has failed."""
    pending: list[PendingCall] = field(default_factory=list)
    """The tool calls that wait for an answer, if the turn is paused."""

    _in_extra: ClassVar[dict[str, str]] = {"error": "error_message"} | {
        name: name for name in ("aborted", "abort_reason", "limit", "quota_renews", "error_type", "pending")
    }

    @property
    def status(self) -> Status | Literal["failed"]:
        """How the turn has ended: "completed", "aborted", "paused", "failed" or at a "limit"."""
        if self.error_type or self.pending:
            return "failed" if self.error_type else "paused"
        if self.aborted and self.limit in (None, *ANSWER_LIMITS):
            return "aborted"
        return "limit" if self.limit else "completed"


ANSWER_LIMITS = ("max_tool_calls", "max_tokens")
"""The limits under which a turn still answers: the first forces the answer, and the second cuts it."""


STREAMED_EVENTS = frozenset({LLMChunkArriveEvent, ToolCallArgumentsDeltaEvent, PartialOutputEvent})
"""Pieces of a reply in progress. None is delivered after an abort."""
