"""The three protocols, and which of them carries a request."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agentfn.messages.content import files_in
from agentfn.models.base import ModelCall
from agentfn.models.protocols.anthropic import writer as anthropic_writer
from agentfn.models.protocols.anthropic.reader import AnthropicReader
from agentfn.models.protocols.attachments import form_of
from agentfn.models.protocols.chat import writer as chat_writer
from agentfn.models.protocols.chat.reader import ChatReader
from agentfn.models.protocols.responses import writer as responses_writer
from agentfn.models.protocols.responses.reader import ResponsesReader
from agentfn.models.providers import Provider
from agentfn.models.reply.chunks import Reader


class Protocol(NamedTuple):
    api: str
    path: str
    body: Callable[[ModelCall, dict[str, Any], Provider], dict[str, Any]]
    """The request in the protocol's own form. It may change the fields that it is given."""
    reader: Callable[[], Reader]


CHAT = Protocol("chat", "/chat/completions", chat_writer.body, lambda: ChatReader(keeps_original=True))
RESPONSES = Protocol("responses", "/responses", responses_writer.body, ResponsesReader)
ANTHROPIC = Protocol("anthropic", "/v1/messages", anthropic_writer.body, AnthropicReader)
PROTOCOLS = {protocol.api: protocol for protocol in (CHAT, RESPONSES, ANTHROPIC)}


def protocol_for(
    api: str,
    provider: Provider,
    call: ModelCall,
    needs_responses: Callable[[], bool],
    needs_chat: Callable[[], bool],
) -> Protocol:
    """A Chat Completions model goes by Responses where `provider.responses` says so."""
    if api != "chat":
        return PROTOCOLS[api]
    match provider.responses:
        case "always":
            return RESPONSES
        case "for_tools" if call.tools or needs_responses():
            return RESPONSES
        case "preferred" | "if_needed" if needs_responses():
            return RESPONSES
        case "preferred" if not needs_chat():
            return RESPONSES
    return CHAT


def needs_responses(call: ModelCall, provider: Provider) -> bool:
    return bool(call.provider_tools) or ("PDF at a URL" in _forms(call) - provider.file_shapes.keys())


def needs_chat(call: ModelCall, extra_body: dict[str, Any]) -> bool:
    """Whether the request has something that was written for Chat Completions and has no other form."""
    return bool(
        call.fields.keys() - responses_writer.FIELDS - responses_writer.TRANSLATED_FIELDS
        or extra_body.keys() - responses_writer.FIELDS
        or "audio" in _forms(call)
        or any(message.get("name") for message in call.messages)
    )


def _forms(call: ModelCall) -> set[str | None]:
    contents = (message["content"] for message in call.messages if type(message.get("content")) is list)
    return {form_of(part) for content in contents for part in files_in(content)}
