"""What all events have in common."""

from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum, auto
from functools import cache, partial
from typing import Any, ClassVar, TypedDict, cast, dataclass_transform, get_origin

import msgspec

from agentfn.errors import error_from_data, error_to_data
from agentfn.messages.deferred import Lazy, value_of
from agentfn.messages.jsontext import encode, to_data
from agentfn.messages.wire import LLMStreamChunk


class ReActEventType(StrEnum):
    """The kinds of event, one for each event class. `filter_events` selects events by them."""

    REACT_START = auto()
    REACT_ITERATION_START = auto()
    LLM_CALL_START = auto()
    LLM_CHUNK_ARRIVE = auto()
    LLM_CALL_END = auto()
    LLM_CALL_ERROR = auto()
    TOOL_CALLS_BATCH_START = auto()
    TOOL_CALL_START = auto()
    TOOL_CALL_ARGUMENTS_DELTA = auto()
    TOOL_CALL_END = auto()
    TOOL_CALL_ERROR = auto()
    TOOL_CALLS_BATCH_END = auto()
    REACT_ITERATION_END = auto()
    REACT_END = auto()
    CUSTOM_EVENT = auto()
    PARTIAL_OUTPUT = auto()
    TOOL_APPROVAL_REQUEST = auto()
    PROVIDER_TOOL = auto()
    HANDOFF = auto()
    USER_MESSAGE = auto()
    VALIDATED_OUTPUT = auto()
    WAIT = auto()


class EventOrigin(msgspec.Struct, frozen=True, gc=False):
    """Says which agent and which tool call an event comes from, and where it stands in its stream."""

    session_id: str = ""
    """An id that is the same for the whole stream. In a background run it is the run's id."""
    agent_call_id: str = ""
    """The id of the turn that has sent the event."""
    event_seq: int = 0
    """The event's number in the whole stream, from 1."""
    parent_agent_call_id: str | None = None
    """The id of the turn in which the sender is nested, or None for the outermost agent."""
    fork_id: str | None = None
    """The id of the sender if it is a fork, which is a copy that an agent has started of itself."""
    fork_depth: int = 0
    """How many forks deep the sender is. It is 0 outside a fork."""
    fork_seq: int | None = None
    """The event's number within its fork."""
    selfref_instance_id: str | None = None
    """The id of the `SelfReference` object that the sender uses, if it has memory."""
    memory_key: str | None = None
    """The key of the sender's conversation, if it has memory."""
    source_memory_key: str | None = None
    """In a fork, this is the memory key of the turn that has started it."""
    tool_name: str | None = None
    tool_call_id: str | None = None

    @property
    def is_root(self) -> bool:
        """Whether the outermost agent sent the event, not a fork or a nested agent."""
        return self.parent_agent_call_id is None

    def as_dict(self) -> dict[str, Any]:
        """Give the fields as a dict."""
        return msgspec.structs.asdict(self)


class _Extra:
    """The `extra` field: a dict, made when it is read, with the origin and the `_in_extra` fields."""

    def __get__(self, event: "ReActEvent | None", owner: type | None = None) -> dict[str, Any]:
        if event is None:
            return None  # type: ignore[return-value]  # the dataclass default
        extra: dict[str, Any] = vars(event).setdefault("_extra", {})
        extra.update(_fields_in_extra(event), origin=event.origin.as_dict())
        return extra

    def __set__(self, event: "ReActEvent", extra: dict[str, Any] | None) -> None:
        if extra is not None:
            vars(event)["_extra"] = dict(extra)


class LazyCost(Lazy[Decimal | None]):
    """A field for US dollars, which is None unless it is given."""

    def __get__(self, instance: object, owner: type | None = None) -> Decimal | None:
        return None if instance is None else value_of(vars(instance).get(self.slot))


class LazyData(Lazy[Any]):
    """A field for JSON data, which is None unless it is given."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return None if instance is None else value_of(vars(instance).get(self.slot))


now = partial(datetime.now, UTC)


_CLASSES: dict[ReActEventType, type["ReActEvent"]] = {}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
@dataclass(kw_only=True, repr=False, eq=False)
class ReActEvent:
    """The base class of the events by which a turn reports its work. Tell them apart with `isinstance`."""

    event_type: ReActEventType = ReActEventType.CUSTOM_EVENT
    timestamp: datetime = field(default_factory=now)
    """When the event happened, in UTC."""
    trace_id: str = ""
    """An id that the events of one turn share."""
    func_name: str = ""
    """The name of the agent that has sent the event."""
    iteration: int = 0
    """The number of the iteration, from 1. An iteration is one model call and the tool calls of its reply."""
    origin: EventOrigin = EventOrigin()  # noqa: RUF009  # frozen
    """Which agent and which tool call the event comes from, and its number in the stream."""
    extra: _Extra = _Extra()
    """A dict of JSON data with the `origin`, and some of the event's fields once they are set."""

    _derived: ClassVar[tuple[str, ...]] = ()
    """Fields that `to_dict` leaves out."""
    _in_extra: ClassVar[dict[str, str]] = {}
    """Fields that `extra` shows once they are set, by their keys there. `to_dict` has them only there."""

    def __init_subclass__(cls, event_type: ReActEventType | None = None) -> None:
        """A subclass that names its type becomes a dataclass, and the class that `from_dict` makes."""
        if event_type is not None:
            cls.event_type, cls.__annotations__["event_type"] = event_type, ReActEventType
            _CLASSES[event_type] = dataclass(kw_only=True, repr=False, eq=False)(cls)

    def to_dict(self) -> dict[str, Any]:
        """Give the event as JSON data, which `ReActEvent.from_dict` reads back."""
        # The round trip through JSON turns NaN and the infinities into None.
        return msgspec.json.decode(encode(event_data(self)), type=dict[str, Any])

    @staticmethod
    def from_dict(data: dict[str, Any]) -> "ReActEvent":
        """Make an event from what `to_dict` gave. Fields that this version does not know are ignored."""
        kind = _CLASSES[ReActEventType(data["event_type"])]
        if kind._in_extra and (extra := dict(data.get("extra") or ())):
            typed = {name: extra.pop(key) for key, name in kind._in_extra.items() if key in extra}
            data = data | typed | {"extra": extra}
        values = msgspec.convert(data, _form_of(cast(Any, kind)))
        if "error" in values:
            values["error"] = error_from_data(values["error"])
        return kind._restore(values)

    @classmethod
    def _restore(cls, values: dict[str, Any]) -> "ReActEvent":
        return cls(**values)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        common = ReActEvent.__dataclass_fields__
        own = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.name not in common)
        return f"{type(self).__name__}({', '.join(own)})"


_ALWAYS_ENCODABLE = frozenset((str, int, datetime, ReActEventType, EventOrigin, LLMStreamChunk))


@cache
def _stored_fields(kind: Any) -> list[str]:
    return [f.name for f in fields(kind) if f.name not in (*kind._derived, *kind._in_extra.values())]


def _fields_in_extra(event: ReActEvent) -> dict[str, Any]:
    values = {key: getattr(event, name) for key, name in event._in_extra.items()}
    # An error's text may be empty, and is there even so.
    return {key: to_data(value) for key, value in values.items() if value or (key, value) == ("error", "")}


@cache
def _form_of(kind: Any) -> Any:
    """A TypedDict of an event class's fields, so that msgspec converts its stored data in one call."""

    def stored_as(annotation: Any) -> Any:
        is_plain_data = annotation in (BaseException, _Extra, LazyData) or get_origin(annotation) is Lazy
        return Any if is_plain_data else Decimal | None if annotation is LazyCost else annotation

    return TypedDict(kind.__name__, {f.name: stored_as(f.type) for f in fields(kind)}, total=False)  # type: ignore[operator]


def event_data(event: ReActEvent, **replacements: Any) -> dict[str, Any]:
    """An event's fields, ready to encode as JSON. Fields in `replacements` are not read from the event."""
    extra = vars(event).get("_extra")
    replacements["extra"] = {k: v for k, v in extra.items() if k != "origin"} if extra else {}
    if event._in_extra:
        replacements["extra"] |= _fields_in_extra(event)
    data = {}
    for name in _stored_fields(cast(Any, type(event))):
        value = data[name] = replacements[name] if name in replacements else getattr(event, name)
        if type(value) not in _ALWAYS_ENCODABLE:
            data[name] = error_to_data(value) if isinstance(value, BaseException) else to_data(value)
    return data


@cache
def list_fields(event_type: ReActEventType) -> list[str]:
    """The names of this event type's stored fields that hold messages or tool definitions."""
    kind = _CLASSES[event_type]
    return [f.name for f in fields(kind) if get_origin(f.type) is Lazy and f.name not in kind._derived]


def copy_event(event: ReActEvent) -> ReActEvent:
    """A copy that can be given another origin. Its `extra` holds the origin, so that is copied too."""
    twin = object.__new__(type(event))
    twin.__dict__ = vars(event).copy()
    twin.extra = vars(event).get("_extra")
    return twin
