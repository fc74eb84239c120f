"""OpenAI's Chat Completions protocol, which most servers speak."""

import re
from typing import Any, ClassVar

from agentfn.messages.history import Message, MessageList, with_call_ids
from agentfn.models.base import ModelCall
from agentfn.models.chunks import ChatReader
from agentfn.models.http_model import HTTPModel


class OpenAICompatible(HTTPModel):
    """A model at `{base_url}/chat/completions`."""

    _api = "chat"
    _path = "/chat/completions"
    _reader = ChatReader
    _optional_fields: ClassVar = {"stream_options": "stream_options|include_usage"}

    def _body(self, call: ModelCall, fields: dict[str, Any]) -> dict[str, Any]:
        body = {"model": self.model_name, "messages": self._messages(call.messages), **fields}
        if call.tools:
            body["tools"] = call.tools
        else:
            body.pop("tool_choice", None)
            body.pop("parallel_tool_calls", None)
        if not call.stream:
            body.pop("stream_options", None)
            return body
        if self._provider.stream_usage:
            body.setdefault("stream_options", {"include_usage": True})
        return body | {"stream": True}

    def _messages(self, messages: MessageList) -> MessageList:
        provider = self._provider
        if provider.call_id:
            messages = with_call_ids(messages, re.compile(provider.call_id))
        if provider.needs_reasoning_content:
            messages = [{"reasoning_content": "", **m} if m.get("tool_calls") else m for m in messages]
        if provider.stand_in_signature:
            messages = [_signed(message, provider.stand_in_signature) for message in messages]
        if not provider.user_after_tool:
            messages = _bridged(messages)
        return messages


def _signed(message: Message, signature: str) -> Message:
    calls = message.get("tool_calls")
    if not calls or any(call.get("extra_content") for call in calls):
        return message
    first = {**calls[0], "extra_content": {"google": {"thought_signature": signature}}}
    return {**message, "tool_calls": [first, *calls[1:]]}


def _bridged(messages: MessageList) -> MessageList:
    bridged: MessageList = []
    for message in messages:
        if message["role"] == "user" and bridged and bridged[-1]["role"] == "tool":
            bridged.append({"role": "assistant", "content": "I have the results."})
        bridged.append(message)
    return bridged
