"""Opening recordings of format 1, which hold requests in forms that agentfn no longer sends.

What would be sent today cannot always be worked out from such a request. So both it and the live one are
reduced to what the two forms share, and are compared in that.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from agentfn.agents.memory import REPL_LOST
from agentfn.agents.prompt import PRINCIPLES
from agentfn.messages.history import Message
from agentfn.messages.jsontext import encode
from agentfn.models.reply.chunks import as_dict, dicts_in
from agentfn.models.secrets import shown_fields
from agentfn.tools.schemas.tool_schema import mended

Request = dict[str, Any]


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
    """Remove the REPL_LOST notice, which has moved from the system prompt to a message of its own."""
    if message.get("content") == REPL_LOST:
        return None
    if message.get("role") != "system" or not isinstance(message.get("content"), str):
        return message
    prompt = message["content"].replace(f"\n\n{REPL_LOST}", "")
    return message | {"content": prompt.removeprefix(f"{REPL_LOST}\n\n")}


def _has_unresolved_references(schema: dict[str, Any]) -> bool:
    sections = ("$defs", "definitions")
    defined = {f"#/{section}/{name}" for section in sections for name in schema.get(section, ())}
    return not {"#", *defined}.issuperset(re.findall(r'"\$ref":"([^"]*)"', encode(schema).decode()))
