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
ToolDefinitionList = list[dict[str, Any]]
ToolResult = Any
Status = Literal["completed", "aborted", "limit", "paused"]
CallStatus = Literal["done", "failed", "refused", "cancelled", "interrupted"]
Verdict = Literal["accepted", "rejected"]
CommonFields = tuple[datetime, str, str, int, EventOrigin]


class ToolCallResult(TypedDict):
    tool_name: str
    tool_call_id: str
    result: ToolResult
    execution_time: float
    success: bool
    error: str | None


class ReactStartEvent(ReActEvent, event_type=ReActEventType.REACT_START):
    user_task_prompt: str
    initial_messages: Lazy[MessageList] = Lazy()
    available_tools: Lazy[ToolDefinitionList] = Lazy()
    preparation_time: float = 0.0
    """The seconds before this event, for the memory, the `on_message` hooks, the tools and the prompt."""


class ReactIterationStartEvent(ReActEvent, event_type=ReActEventType.REACT_ITERATION_START):
    current_messages: Lazy[MessageList] = Lazy()


class UserMessageEvent(ReActEvent, event_type=ReActEventType.USER_MESSAGE):
    """A message that steers the turn has joined the history."""

    message: dict[str, Any]


class LLMCallStartEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_START):
    """One attempt at a model call. `messages` is the request, system prompt included."""

    messages: Lazy[MessageList] = Lazy()
    tools: Lazy[ToolDefinitionList] = Lazy()
    llm_kwargs: dict[str, Any]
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
    chunk: LLMStreamChunk
    accumulated_content: Lazy[str] = _Accumulated()
    chunk_index: int

    _derived: ClassVar[tuple[str, ...]] = ("accumulated_content",)
    if TYPE_CHECKING:  # the source of `accumulated_content`; real class attributes would slow each chunk
        _text = StringIO()
        _length = 0

    @property
    def delta(self) -> str:
        """The new text."""
        return self.chunk.choices[0].delta.content or ""

    @property
    def reasoning_delta(self) -> str:
        """The new reasoning text."""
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


class ToolCallArgumentsDeltaEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_ARGUMENTS_DELTA):
    """New text of one top-level argument: decoded for a string, JSON text for anything else."""

    argname: str
    argcontent_delta: str
    is_json: bool = False
    """Whether the delta is JSON text, because the argument is not a string."""


class PartialOutputEvent(ReActEvent, event_type=ReActEventType.PARTIAL_OUTPUT):
    """A typed answer so far, as JSON data that has not been validated."""

    partial: Any
    shown: LazyData = LazyData()
    """What an end user may see of it: none of the type's private fields. None if that is nothing."""


class ProviderToolEvent(_CallEvent, event_type=ReActEventType.PROVIDER_TOOL):
    """The provider has started or finished one of its own tools. `data` is its report, in its own form."""

    status: Literal["started", "finished"]
    data: dict[str, Any]


class LLMCallEndEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_END):
    """`messages` is the request followed by the reply."""

    response: LLMResponse
    messages: Lazy[MessageList] = Lazy()
    tool_calls: list[ToolCall]
    execution_time: float
    usage: LLMUsage | None = None
    content: str = ""
    reasoning_details: list[dict[str, Any]] | None = None
    citations: list[Citation] = field(default_factory=list)
    cost: LazyCost = LazyCost()


class LLMCallErrorEvent(ReActEvent, event_type=ReActEventType.LLM_CALL_ERROR):
    """Ends a failed attempt, whose streamed text should be discarded. With `will_retry`, another follows."""

    error: BaseException
    error_message: str
    error_type: str
    messages: Lazy[MessageList] = Lazy()
    llm_kwargs: dict[str, Any]
    will_retry: bool = False
    fallback: str | None = None
    """The name of the model that is asked next, if that is another."""
    failover: bool = False
    """The worker was lost during the attempt."""

    _in_extra: ClassVar[dict[str, str]] = {"fallback": "fallback", "failover": "failover"}


class ValidatedOutputEvent(ReActEvent, event_type=ReActEventType.VALIDATED_OUTPUT):
    """The reply is a valid value of its type. A `review` hook may still reject it."""

    shown: LazyData = LazyData()
    """The value as JSON data, as its type writes it."""


class ToolCallsBatchStartEvent(ReActEvent, event_type=ReActEventType.TOOL_CALLS_BATCH_START):
    tool_calls: list[ToolCall]
    batch_size: int


class ToolCallStartEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_START):
    arguments: ToolCallArguments
    tool_call: ToolCall
    parent_tool_call_id: str | None = None
    """If a cell has made this call, the id of the call that runs the cell."""


class ToolApprovalRequestEvent(_CallEvent, event_type=ReActEventType.TOOL_APPROVAL_REQUEST):
    """A call waits for its approver, which is handed an event like this one. `arguments` are validated."""

    arguments: ToolCallArguments
    id: str = ""
    """The id by which to answer this request later, or from another process."""


class CustomEvent(ReActEvent, event_type=ReActEventType.CUSTOM_EVENT):
    event_name: str
    data: Any = None
    tool_name: str | None = None
    tool_call_id: str | None = None

    @property
    def notice(self) -> Notice | None:
        """`data` in typed form, if this event is one of the library's own."""
        return notice_in(str(self.event_name), self.data, self.tool_call_id is not None)


def notice_event(notice: TurnNotice) -> CustomEvent:
    return CustomEvent(event_name=NOTICE_NAMES[type(notice)], data=to_data(notice))


class ToolCallErrorEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_ERROR):
    """Comes just before a `ToolCallEndEvent` with `success=False`."""

    arguments: ToolCallArguments
    error: BaseException
    error_message: str
    error_type: str
    execution_time: float
    parent_tool_call_id: str | None = None


class ToolCallEndEvent(_CallEvent, event_type=ReActEventType.TOOL_CALL_END):
    """`result` is what the tool returned or, after a failure, the error text that the model gets."""

    arguments: ToolCallArguments
    result: ToolResult
    execution_time: float
    success: bool
    parent_tool_call_id: str | None = None
    status: CallStatus = "done"
    """A "cancelled" call never started. An "interrupted" one may have had its effect."""
    text: str = ""
    """The result as the model gets it."""
    files: list[Part] = field(default_factory=list)
    """The attachments that the model gets with it."""
    shown_error: str = ""
    """What an end user may see of a failure: the words of a `ToolError`, and nothing of any other error."""
    refusal_reason: str = ""
    is_private: bool = False
    """The result is for the model alone, and an end user must not be shown it."""
    was_run: bool = True
    """The tool's own function has been called, since the turn was last resumed."""
    is_deferred: bool = False
    """The call awaits approval by somebody else, and its result only says so."""

    def for_batch(self) -> ToolCallResult:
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
    tool_results: list[ToolCallResult]
    batch_size: int
    total_execution_time: float
    success_count: int
    error_count: int


def batch_totals(results: list[ToolCallResult]) -> dict[str, Any]:
    """The fields of a `ToolCallsBatchEndEvent` that follow from its results."""
    successes = sum(result["success"] for result in results)
    counts = {"success_count": successes, "error_count": len(results) - successes}
    return {"tool_results": results, "batch_size": len(results), **counts}


class HandoffEvent(ReActEvent, event_type=ReActEventType.HANDOFF):
    """The turn goes on under another agent, whose name is the `func_name` of the events that follow."""

    from_agent: str
    to_agent: str


class ReactIterationEndEvent(ReActEvent, event_type=ReActEventType.REACT_ITERATION_END):
    messages: Lazy[MessageList] = Lazy()
    iteration_time: float
    tool_calls_count: int
    answer: Verdict | None = None
    """What has become of the reply, if it was an answer. After a rejection, discard its text."""


class ReactEndEvent(ReActEvent, event_type=ReActEventType.REACT_END):
    """A turn's last event."""

    final_response: str
    final_messages: Lazy[MessageList] = Lazy()
    total_iterations: int
    total_execution_time: float
    total_tool_calls: int
    total_llm_calls: int
    total_token_usage: LLMUsage | None = None
    total_cost: LazyCost = LazyCost()
    aborted: bool = False
    """An abort or a spent budget has stopped the turn."""
    abort_reason: str = ""
    limit: str | None = None
    """The field of `Limits` that is spent, "quota", or one of `ANSWER_LIMITS`."""
    quota_renews: datetime | None = None
    error_message: str | None = None
    error_type: str | None = None
    pending: list[PendingCall] = field(default_factory=list)

    _in_extra: ClassVar[dict[str, str]] = {"error": "error_message"} | {
        name: name for name in ("aborted", "abort_reason", "limit", "quota_renews", "error_type", "pending")
    }

    @property
    def status(self) -> Status | Literal["failed"]:
        if self.error_type or self.pending:
            return "failed" if self.error_type else "paused"
        if self.aborted and self.limit in (None, *ANSWER_LIMITS):
            return "aborted"
        return "limit" if self.limit else "completed"


ANSWER_LIMITS = ("max_tool_calls", "max_tokens")
"""The limits under which a turn still answers: the first forces the answer, and the second cuts it."""


STREAMED_EVENTS = frozenset({LLMChunkArriveEvent, ToolCallArgumentsDeltaEvent, PartialOutputEvent})
"""Pieces of a reply in progress. None is delivered after an abort."""
