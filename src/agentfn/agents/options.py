"""The options of the decorators, of `using` and of a call, and how each changes a spec."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from msgspec.structs import replace

from agentfn.agents.answers.typed_answer import OutputMode
from agentfn.agents.fields import check_fields
from agentfn.agents.inbox import Inbox
from agentfn.agents.spec import AgentSpec, Instructions, ReturnMode
from agentfn.errors import ConfigError
from agentfn.loop.abort import AbortSignal
from agentfn.loop.hooks import Hooks
from agentfn.loop.limits import Limits
from agentfn.loop.spec import Approver
from agentfn.models.base import LLM_Interface, Switches
from agentfn.models.named import resolve_model
from agentfn.models.secrets import note_fields
from agentfn.pending import LATER
from agentfn.tools.toolkit import toolkit_of

if TYPE_CHECKING:
    from agentfn.memory.reference import SelfReference

S = TypeVar("S", bound=AgentSpec)

TOOLKIT_PARAM = "__self_reference_toolkit_override"
"""SimpleLLMFunc's programs give a call its toolkit as this entry of the template's values."""


class CallKeywords(TypedDict, total=False):
    _template_params: Mapping[str, Any] | None
    _abort_signal: AbortSignal | None
    _too_long_to_file: bool
    _self_reference_key: str | None
    _approve: Approver | None
    _answers: Mapping[str, Any] | None
    _inbox: Inbox | None


class Options(TypedDict, total=False):
    """What `using` takes on both kinds of agent, besides `enable_event`."""

    model: LLM_Interface | str
    llm_interface: LLM_Interface | str
    deps: Any
    instructions: Instructions | None
    fields: Mapping[str, Any]
    toolkit: Iterable[Any] | None
    hooks: Iterable[Hooks] | None
    max_tool_calls: int | None
    stream: bool
    limits: Limits | None
    output_mode: OutputMode
    output_retries: int
    template_params: Mapping[str, Any] | None
    abort_signal: AbortSignal | None
    too_long_to_file: bool
    self_reference_key: str | None
    approve: Approver | None
    answers: Mapping[str, Any] | None
    inbox: Inbox | None


class ChatOptions(Options, total=False):
    return_mode: ReturnMode | None
    self_reference: "SelfReference | None"
    auto_compact: bool | None
    handoffs: Iterable[Any] | None
    strict_signature: bool


class FunctionOptions(Options, total=False):
    system_prompt_template: str | None
    user_prompt_template: str | None


_KINDS: dict[str, tuple[Any, str]] = {
    "template_params": (Mapping, "of type Mapping"),
    "abort_signal": (AbortSignal, "of type AbortSignal"),
    "approve": (Callable, "a function of the pending call"),
    "answers": (Mapping, "a dict of answers by the ids of pending calls"),
    "inbox": (Inbox, "an Inbox"),
    "limits": (Limits, "a Limits"),
    "instructions": ((str, Callable), "text or a function of the Context"),
}
_CHOICES = {"return_mode": ("text", "raw", "native", None), "output_mode": ("auto", "schema", "prompt")}


def _check(name: str, value: Any, prefix: str = "") -> None:
    if name in _KINDS and not (value is None or isinstance(value, _KINDS[name][0])):
        raise TypeError(f"{prefix}{name} must be {_KINDS[name][1]}, not {type(value).__name__}")
    if name in _CHOICES and value not in _CHOICES[name]:
        first, second, third, *_ = _CHOICES[name]
        raise ConfigError(f"{name} must be {first!r}, {second!r} or {third!r}, not {value!r}")
    is_count = name == "output_retries" or (name == "max_tool_calls" and value is not None)
    if is_count and (type(value) is not int or value < 0):
        or_none = " or None" * (name == "max_tool_calls")
        raise ConfigError(f"{name} must be a whole number of at least 0{or_none}, not {value!r}")


def listed(name: str, value: Any) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable | None):
        what = "Hooks objects" if name == "hooks" else "agents"
        raise TypeError(f"{name} must be a list of {what}, not {type(value).__name__}")
    return list(value or ())


def checked_key(key: Any) -> str | None:
    if key is None:
        return None
    from agentfn.memory.store import check_key  # memory is imported only if it is used

    return check_key(key)


def changed(spec: S, options: Mapping[str, Any]) -> S:
    """The spec with these options. Those that may name other agents come as the spec's own fields."""
    changes: dict[str, Any] = {}
    for name, value in options.items():
        _check(name, value)
        match name:
            case "model" | "llm_interface":
                if inspect.isfunction(value):
                    raise TypeError("the decorator needs a model, as in @llm_chat('openai/gpt-6-sol')")
                changes["model"] = resolve_model(value)
            case "fields":
                check_fields(value)
                note_fields(dict(value))
                changes[name] = {**spec.fields, **value}
            case "hooks":
                changes[name] = tuple(listed(name, value))
                if odd := [each for each in changes[name] if not isinstance(each, Hooks)]:
                    raise TypeError(
                        f"hooks takes objects of Hooks subclasses, as in [Mine()], not {odd[0]!r:.80}"
                    )
            case "template_params":
                params = _without_toolkit(value or {}, changes)
                changes |= {name: None if value is None else params, "shared_params": dict(params)}
            case "self_reference_key":
                changes |= {"users_key": checked_key(value), "own_key": None}
            case "self_reference" if value is not None:
                from agentfn.memory.reference import SelfReference

                if not isinstance(value, SelfReference):
                    raise TypeError(f"self_reference must be a SelfReference, not {type(value).__name__}")
                changes[name] = value
            case "strict_signature":
                pass
            case _:
                changes |= _as_fields(name, value)
    return replace(spec, **changes)


def _without_toolkit(params: Mapping[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """The template's values. A toolkit among them goes into `changes`."""
    values = dict(params)
    if (tools := values.pop(TOOLKIT_PARAM, None)) is not None:
        changes["toolkit"] = toolkit_of(tools, TOOLKIT_PARAM)
    return values


def _as_fields(name: str, value: Any) -> dict[str, Any]:
    if name == "inbox":
        return {"mailbox": value and value._mailbox}
    return {name: checked_answers(value or {}) if name == "answers" else value}


def checked_answers(answers: Mapping[str, Any]) -> dict[str, Any]:
    _check("answers", answers)
    if odd := [key for key in answers if not isinstance(key, str)]:
        raise TypeError(f"answers go by the id of each pending call, not by {odd[0]!r:.80}")
    return {call_id: answer for call_id, answer in answers.items() if answer is not LATER}


def for_call(spec: S, keywords: Mapping[str, Any]) -> S:
    """The spec with the call-time keywords. One that is None leaves what `using` has set."""
    changes: dict[str, Any] = {}
    for keyword, value in keywords.items():
        if keyword not in CallKeywords.__optional_keys__:
            known = ", ".join(CallKeywords.__annotations__)
            raise TypeError(f"{spec.name}() has no keyword {keyword}; the call-time keywords are {known}")
        _check(name := keyword[1:], value, "_")
        if value is None:
            continue
        if name == "self_reference_key":
            changes["users_key"] = checked_key(value)
        elif name == "template_params":
            changes["call_params"] = _without_toolkit(value, changes)
        else:
            changes |= _as_fields(name, value)
    if stand_in := Switches.stand_in.value:
        changes["model"] = changes["stand_in"] = stand_in
    return replace(spec, **changes) if changes else spec
