"""Opening recordings of format 1, which hold requests in forms that agentfn no longer sends.

What would be sent today cannot always be worked out from such a request. So both it and the live one are
reduced to what the two forms share, and are compared in that.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from agentfn.agents.prompt import PRINCIPLES
from agentfn.messages.history import Message
from agentfn.messages.jsontext import encode
from agentfn.models.reply.chunks import as_dict, dicts_in
from agentfn.models.secrets import shown_fields
from agentfn.tools.schemas.tool_schema import mended

Request = dict[str, Any]

_NOTICE = r"<resumed>\nThis turn was interrupted[^\n]*\n</resumed>"


def migrate(requests: Iterable[Request]) -> Callable[[Request], Request]:
    """Mend and mask the recorded requests in place, and give the function that reduces a request."""
    matched_by_name: set[str] = set()  # tools whose recorded schema has references that are now resolved
    for request in requests:
        request["fields"] = shown_fields(as_dict(request.get("fields")))
        if "provider_tools" in request:
            request["provider_tools"] = shown_fields(dicts_in(request["provider_tools"]))
        for tool in dicts_in(request.get("tools")):
            with suppress(KeyError, TypeError, ValueError):
                function = tool["function"]
                function["parameters"] = mended(function["parameters"])
                if _has_unresolved_references(function["parameters"]):
                    matched_by_name.add(function["name"])

    def reduced(request: Request) -> Request:
        names = ((as_dict(tool.get("function")).get("name"), tool) for tool in dicts_in(request.get("tools")))
        tools = [name if name in matched_by_name else tool for name, tool in names]
        messages = [*filter(None, map(_without_notice, dicts_in(request.get("messages"))))]
        return request | {"messages": _without_principles(messages), "tools": tools}

    return reduced


def _without_principles(messages: list[Message]) -> list[Message]:
    """Remove the PRINCIPLES reminder, which format 1 may have in any system prompt that comes with tools."""
    match messages:
        case [{"role": "system", "content": str(prompt)} as system, *rest] if prompt.endswith(PRINCIPLES):
            prompt = prompt.removesuffix(PRINCIPLES).removesuffix("\n\n")
            return [system | {"content": prompt}, *rest] if prompt else rest
    return messages


def _without_notice(message: Message) -> Message | None:
    """Remove a resumed turn's notice, which has other words now, and has left the system prompt."""
    if not isinstance(content := message.get("content"), str):
        return message
    if re.fullmatch(_NOTICE, content):
        return None
    is_prompt = message.get("role") == "system"
    return (
        message | {"content": re.sub(f"\n\n{_NOTICE}|^{_NOTICE}\n\n", "", content)} if is_prompt else message
    )


def _has_unresolved_references(schema: dict[str, Any]) -> bool:
    sections = ("$defs", "definitions")
    defined = {f"#/{section}/{name}" for section in sections for name in schema.get(section, ())}
    return not {"#", *defined}.issuperset(re.findall(r'"\$ref":"([^"]*)"', encode(schema).decode()))
