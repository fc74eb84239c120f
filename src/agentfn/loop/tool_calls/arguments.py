"""A call's arguments are validated once, so that the tool gets what its approver and its hooks have seen."""

import copy
from contextlib import suppress
from typing import Any

from agentfn.errors import ToolError
from agentfn.messages.jsontext import decode, encode_sorted, to_json
from agentfn.tools.tool import Tool

Arguments = dict[str, Any]


def copied(arguments: Arguments) -> Arguments:
    """A copy for one reader, who then cannot alter the call. A value that cannot be copied is shared."""
    copies = dict(arguments)
    for name, value in arguments.items():
        with suppress(Exception):
            copies[name] = copy.deepcopy(value)
    return copies


def as_approved(tool: Tool, text: str, shown: Arguments) -> Arguments:
    """The arguments of a call that was shown in another process, where a default may have been different."""
    arguments, given = tool.read_arguments(text), decode(text, exact=True)
    now = _as_input(tool.arguments_as_data(arguments), arguments)
    # A parameter may have gone since.
    shown = _as_input({name: value for name, value in shown.items() if name in now}, arguments)
    if now == shown:
        return arguments
    with suppress(ToolError):
        arguments = tool.read_arguments(to_json(_filled(given, now, shown)))
        if _in_any_order(_as_input(tool.arguments_as_data(arguments), arguments)) == _in_any_order(shown):
            return arguments
    raise ToolError(
        "the tool has changed, and can no longer run with the arguments that were shown for approval. "
        "It was not run. Call it again to ask anew."
    )


def _as_input(data: Any, value: Any) -> Any:
    """The data of a validated value as a model would give it: by alias, and without what is computed."""
    if isinstance(data, list) and isinstance(value, list | tuple) and value:
        return [_as_input(item, value[min(place, len(value) - 1)]) for place, item in enumerate(data)]
    if not isinstance(data, dict):
        return data
    kind = type(value)
    members = value if isinstance(value, dict) else {name: getattr(value, name, None) for name in data}
    computed = {*getattr(kind, "model_computed_fields", ())}
    computed |= {name for name, each in getattr(kind, "__dataclass_fields__", {}).items() if not each.init}
    aliases = {name: each.validation_alias for name, each in getattr(kind, "__pydantic_fields__", {}).items()}
    return {
        alias if isinstance(alias := aliases.get(name), str) else name: _as_input(item, members.get(name))
        for name, item in data.items()
        if name not in computed
    }


def _filled(given: Any, now: Any, shown: Any) -> Any:
    """What the model has given, with the shown value wherever validation now makes another of it."""
    if isinstance(given, dict) and isinstance(now, dict) and isinstance(shown, dict):
        differing = (name for name in shown if name not in now or now[name] != shown[name])
        return given | {name: _filled(given.get(name), now.get(name), shown[name]) for name in differing}
    if all(isinstance(each, list) for each in (given, now, shown)) and len(given) == len(now) == len(shown):
        return [g if n == s else _filled(g, n, s) for g, n, s in zip(given, now, shown, strict=True)]
    return shown


def _in_any_order(value: Any) -> Any:
    """A set is shown as a list, whose order differs from process to process."""
    if isinstance(value, dict):
        return {name: _in_any_order(item) for name, item in value.items()}
    return sorted(map(_in_any_order, value), key=encode_sorted) if isinstance(value, list) else value
