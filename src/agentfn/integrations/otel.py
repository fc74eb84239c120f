"""Turns, model calls and tool calls as OpenTelemetry spans, named by the GenAI conventions."""

import re
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from agentfn.errors import ToolError, needs_extra
from agentfn.events import types as events
from agentfn.events.base import ReActEvent
from agentfn.events.notices import CompactionEnded, CompactionStarted, LeftOut
from agentfn.loop.model_calls.side_call import SideCallStartEvent
from agentfn.loop.plugin import Draft, Plugin
from agentfn.loop.stream import standing_plugins
from agentfn.messages.content import text_of
from agentfn.messages.history import Message
from agentfn.messages.jsontext import decode, to_text, well_formed
from agentfn.messages.wire import LLMUsage
from agentfn.models.base import Model

with needs_extra("otel"):
    from opentelemetry import context, trace

__all__ = ["instrument"]

_PROVIDER_NAMES = {
    "gemini": "gcp.gemini",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    "moonshot": "moonshot_ai",
}
"""OpenTelemetry's names for the providers that we name differently."""

_PROVIDER_HOSTS = {
    r"api\.perplexity\.ai": "perplexity",
    r"api\.cohere\.(ai|com)": "cohere",
    r"bedrock-.*\.(amazonaws\.com|api\.aws)": "aws.bedrock",
    r"(.*-)?aiplatform\.googleapis\.com": "gcp.vertex_ai",
    r".*\.(services|models|inference)\.ai\.azure\.com": "azure.ai.inference",
    r".*\.ml\.cloud\.ibm\.com": "ibm.watsonx.ai",
}
"""OpenTelemetry's names for the providers that have none of ours."""

_REQUEST_FIELDS = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    **{name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "seed")},
    **{name: name for name in ("frequency_penalty", "presence_penalty")},
}


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, capture_content: bool = False
) -> Callable[[], None]:
    """Trace turns, model calls and tool calls with OpenTelemetry, from now on.

    It needs the `otel` extra. A second call replaces the first.

    Args:
        tracer_provider: The provider to use in place of the application's global one.
        capture_content: Also record messages, tool arguments, results and the text of errors.

    Returns:
        A function that switches tracing off.
    """
    _switch_off()
    tracer = trace.get_tracer("agentfn", tracer_provider=tracer_provider)
    standing_plugins.append(partial(_Spans, tracer, capture_content))
    return _switch_off


def _switch_off() -> None:
    standing_plugins[:] = [make for make in standing_plugins if getattr(make, "func", None) is not _Spans]


class _Spans(Plugin):
    """One turn's spans.

    Each is made current in the task whose work it covers: the turn's, or one tool call's. Those tasks
    have contexts of their own that end with them, so nothing is detached and nothing reaches the caller.
    """

    _model: Model
    """The model of the latest request."""

    def __init__(self, tracer: trace.Tracer, capture_content: bool) -> None:
        self._tracer = tracer
        self._capture_content = capture_content
        self._began = time.time_ns()  # so that the span covers a wait for the memory key
        self._context = context.get_current()
        self._agent: trace.Span = trace.INVALID_SPAN
        self._chat: trace.Span = trace.INVALID_SPAN
        self._tools: dict[str, trace.Span] = {}

    def fit(self, draft: Draft) -> None:
        self._model = draft.model

    def observe(self, event: ReActEvent) -> None:
        match event:
            case events.ReactStartEvent():
                self._start_agent(event)
            case events.LLMCallStartEvent():
                self._start_chat(event)
            case events.LLMCallEndEvent():
                self._record_reply(self._chat, event)
                self._end_chat()
            case events.LLMCallErrorEvent():
                self._fail(self._chat, event.error_type, event.error_message)
                self._end_chat()
            case events.ToolCallStartEvent():
                self._start_tool(event)
            case events.ToolCallErrorEvent():
                self._fail(span := self._tools[event.tool_call_id], event.error_type, event.error_message)
                if not isinstance(event.error, ToolError):
                    self._record_exception(span, event)
            case events.HandoffEvent():
                self._agent.add_event("agentfn.handoff", {"from": event.from_agent, "to": event.to_agent})
            case events.ToolCallEndEvent():
                span = self._tools.pop(event.tool_call_id)
                self._content(span, "gen_ai.tool.call.result", lambda: event.text)
                span.end()
            case events.CustomEvent(notice=CompactionStarted(reason=reason) | CompactionEnded(reason=reason)):
                self._agent.add_event(f"agentfn.{event.event_name}", {"reason": reason})
            case events.CustomEvent(notice=LeftOut(kind=kind)):
                self._agent.add_event("agentfn.left_out", {"kind": kind})
            case events.ReactEndEvent():
                self._end_agent(event)

    def _start(
        self, name: str, attributes: dict[str, Any], parent: trace.Span | None = None, **options: Any
    ) -> trace.Span:
        """A span's name is its operation, and then the agent, model or tool."""
        attributes = _known({"gen_ai.operation.name": name.partition(" ")[0], **attributes})
        within = trace.set_span_in_context(parent, self._context) if parent else self._context
        span = self._tracer.start_span(name, within, attributes=attributes, **options)
        context.attach(trace.set_span_in_context(span, self._context))
        return span

    def _start_agent(self, event: events.ReactStartEvent) -> None:
        attributes = {
            "gen_ai.agent.name": event.func_name,
            "gen_ai.conversation.id": event.origin.memory_key,
            "agentfn.trace_id": event.trace_id,
            "agentfn.fork_id": event.origin.fork_id,
        }
        self._agent = self._start(f"invoke_agent {event.func_name}", attributes, start_time=self._began)
        self._context = context.get_current()
        asked = {"role": "user", "content": event.user_task_prompt}
        self._content(self._agent, "gen_ai.input.messages", lambda: [_message(asked)])

    def _start_chat(self, event: events.LLMCallStartEvent) -> None:
        side_call = event if isinstance(event, SideCallStartEvent) else None
        called, purpose = (side_call.model, side_call.purpose) if side_call else (self._model, None)
        server = urlsplit(f"//{called.host}")
        provider = _provider_of(called, server.hostname or "")
        model = {"gen_ai.provider.name": provider, "gen_ai.request.model": event.model_name}
        if purpose is None:
            self._agent.set_attributes(_known(model))
        attributes = {
            **model,
            "server.address": server.hostname,
            "server.port": server.port,
            "agentfn.purpose": purpose,
            "gen_ai.request.stream": event.stream,
            "gen_ai.conversation.id": event.origin.memory_key,
        }
        for name, value in event.llm_kwargs.items():
            if name in _REQUEST_FIELDS:
                attributes[f"gen_ai.request.{_REQUEST_FIELDS[name]}"] = value
        self._chat = self._start(f"chat {event.model_name}", attributes, kind=trace.SpanKind.CLIENT)
        self._content(self._chat, "gen_ai.input.messages", lambda: [_message(m) for m in event.messages])

    def _record_reply(self, span: trace.Span, event: events.LLMCallEndEvent) -> None:
        reply, reason = event.response, event.response.choices[0].finish_reason
        attributes = {
            "gen_ai.response.id": reply.id or None,
            "gen_ai.response.model": reply.model or None,
            "gen_ai.response.finish_reasons": reason and [reason],
        }
        span.set_attributes(_known(attributes | _usage(event.usage)))
        message = reply.choices[0].message
        self._content(span, "gen_ai.output.messages", lambda: _output(message.model_dump(), reason))

    def _end_chat(self) -> None:
        self._chat.end()
        self._chat = trace.INVALID_SPAN
        context.attach(self._context)

    def _start_tool(self, event: events.ToolCallStartEvent) -> None:
        attributes = {
            "gen_ai.tool.name": event.tool_name,
            "gen_ai.tool.call.id": event.tool_call_id,
            "gen_ai.tool.type": "function",
        }
        cell = self._tools.get(event.parent_tool_call_id or "")
        span = self._start(f"execute_tool {event.tool_name}", attributes, cell)
        self._tools[event.tool_call_id] = span
        self._content(span, "gen_ai.tool.call.arguments", lambda: event.arguments)

    def _end_agent(self, event: events.ReactEndEvent) -> None:
        ending = _known({"agentfn.aborted": event.aborted or None, "agentfn.limit": event.limit})
        ending |= {"agentfn.paused": True} if event.pending else {}
        for span in (self._chat, *self._tools.values()):  # stopped before their end events
            span.set_attributes(ending)
            span.end()
        self._agent.set_attributes(ending | _known(_usage(event.total_token_usage)))
        if event.error_type:
            self._fail(self._agent, event.error_type, event.error_message or "")
        else:
            answer = {"role": "assistant", "content": event.final_response}
            reason = "aborted" if event.aborted else "length" if event.limit == "max_tokens" else "stop"
            self._content(self._agent, "gen_ai.output.messages", lambda: _output(answer, reason))
        self._agent.end()

    def _fail(self, span: trace.Span, kind: str, message: str) -> None:
        span.set_attribute("error.type", kind)
        # An error's text often quotes the arguments or the prompt.
        span.set_status(trace.StatusCode.ERROR, message if self._capture_content else kind)

    def _record_exception(self, span: trace.Span, event: events.ToolCallErrorEvent) -> None:
        """Like `span.record_exception`, but the error's text is recorded only with `capture_content`."""
        attributes = {"exception.type": event.error_type}
        lines = traceback.format_tb(event.error.__traceback__)
        if self._capture_content:
            attributes["exception.message"] = event.error_message
            lines = traceback.format_exception(event.error)
        span.add_event("exception", attributes | {"exception.stacktrace": well_formed("".join(lines))})

    def _content(self, span: trace.Span, name: str, build: Callable[[], Any]) -> None:
        if self._capture_content and span.is_recording():
            span.set_attribute(name, to_text(build()))


def _provider_of(model: Model, host: str) -> str:
    by_host = (name for pattern, name in _PROVIDER_HOSTS.items() if re.fullmatch(pattern, host))
    return next(by_host, _PROVIDER_NAMES.get(model.provider_label, model.provider_label))


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _usage(usage: LLMUsage | None) -> dict[str, Any]:
    if usage is None:
        return {}
    prompt, completion = usage.prompt_tokens_details, usage.completion_tokens_details
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": prompt and prompt.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": prompt and prompt.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": completion and completion.reasoning_tokens,
    }


def _output(message: Message, finish_reason: str | None) -> list[dict[str, Any]]:
    return [_message(message) | {"finish_reason": finish_reason or "stop"}]


def _message(message: Message) -> dict[str, Any]:
    """A message in the conventions' form. Attachments are left out."""
    text = text_of(message.get("content"))
    parts: list[dict[str, Any]] = []
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        parts.append({"type": "reasoning", "content": reasoning})
    if message["role"] == "tool":
        parts.append({"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text})
    elif text:
        parts.append({"type": "text", "content": text})
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        with suppress(ValueError):
            arguments = decode(arguments)
        parts.append({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}
