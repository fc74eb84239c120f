"""How a client and its worker, who share no objects, tell whether they have the same hook or option."""

import inspect
import re
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import ConfigError
from agentfn.loop.hooks import Hooks, having
from agentfn.loop.limits import Limits
from agentfn.loop.spec import Spec
from agentfn.messages.history import digest
from agentfn.models.base import LLM_Interface
from agentfn.pending import LATER
from agentfn.tools.toolkit import Toolkit

DEPTH = 6
_CLIENTS_OPTIONS = {
    *("name", "self_reference", "self_reference_key", "template_params", "answers"),  # stored with the run
    *("return_mode", "enable_event", "abort_signal", "inbox"),  # for the reader
}
_WORKERS_METHODS = ("redact", "before_model", "around_tool", "review")

_hook_names: dict[int, str] = {}
"""By `id()`. A hook keeps the name that it got first, since its work may change its attributes."""


def hook_name(hook: Hooks, origin: str = "") -> str:
    """The hook's class, and a digest of its settings or else the `origin` that stands for them."""
    if id(hook) not in _hook_names:
        _hook_names[id(hook)] = f"{type(hook).__qualname__} {origin or fingerprint(hook)}"
        weakref.finalize(hook, _hook_names.pop, id(hook), None)
    return _hook_names[id(hook)]


def fingerprint(code: object) -> str:
    """A digest of a function or an object, with what it holds."""
    members = [] if inspect.isroutine(code) else inspect.getmembers_static(code)
    own = {name: value for name, value in members if not name.startswith("__")}
    return digest(_outline([code, own], DEPTH, opens_objects=True), 8)


def set_apart(spec: ChatSpec) -> dict[str, str]:
    """What the agent has got since its decorator that no run can carry, with a digest of each."""
    options: Mapping[str, Any] = spec.options
    names = spec.times_set.keys() - _CLIENTS_OPTIONS - {"hooks"}
    names -= {"approve"} if options["approve"] is LATER else set()
    names -= {"too_long_to_file"} if options["too_long_to_file"] else set()
    # Two objects of one class look alike, so the count tells a further `using` from the worker's own.
    apart = {name: digest(_outline([spec.times_set[name], options[name]], DEPTH), 8) for name in names}
    hooks = [each for method in _WORKERS_METHODS for each in having(method, spec.hooks)]
    apart |= {f"the hook {type(each).__qualname__}": "" for each in hooks if "hooks" in spec.times_set}
    return apart | {f"the observer {_name(each)}": "" for each in spec.observers}


def check_travels(clients: dict[str, str], workers: dict[str, str]) -> None:
    if missing := sorted(name for name, value in clients.items() if workers.get(name) != value):
        raise ConfigError(
            f"{', '.join(missing)} cannot travel from a RemoteAgent to its worker, whose agent differs. Give "
            "RemoteAgent the agent that the worker serves, and make the change in the worker's setup."
        )


def _name(value: object) -> str:
    """A name without its module, which depends on how the file was loaded."""
    return getattr(value, "__qualname__", type(value).__qualname__)


def _outline(value: Any, depth: int, opens_objects: bool = False) -> str:
    """A value as text that is the same in each process. An object is known by its class, unless opened."""
    if isinstance(value, str | bytes | int | float | Limits | None):
        return repr(value)
    parts = [_outline(each, depth - 1, opens_objects) for each in _parts(value, opens_objects) if depth]
    return f"{_name(value)}({', '.join(sorted(parts) if isinstance(value, set | frozenset) else parts)})"


def _parts(value: Any, opens_objects: bool) -> list[Any]:
    match value:
        case Mapping():
            return [*value.keys(), *value.values()]
        case list() | tuple() | set() | frozenset():
            return [*value]
        case Toolkit():
            return [*value.by_name, *value.provider_tools]
        case LLM_Interface():
            return [value.model_name]
        case Spec():
            return [value.name]
        case re.Pattern():
            return [value.pattern, value.flags]
    if not opens_objects or isinstance(value, type) or inspect.ismodule(value):
        return []
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(function := getattr(value, "__wrapped__", value)):
        held = [function.__code__.co_consts, function.__code__.co_names, function.__defaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # its variable has no value yet
                held.append(cell.cell_contents)
        return held
    return [getattr(value, "__dict__", None) or re.sub(r" at 0x.*", "", repr(value))]
