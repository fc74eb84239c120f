"""Checking a decorator's other keywords, which are sent to the provider as request fields."""

import warnings
from collections.abc import Mapping
from typing import Any

_OPTIONS = (
    *("llm_interface", "toolkit", "max_tool_calls", "stream", "return_mode", "enable_event"),
    *("self_reference", "self_reference_key", "strict_signature", "limits", "approve", "auto_compact"),
    *("output_mode", "output_retries", "system_prompt_template", "user_prompt_template"),
)
_OPTIONS_OR_FIELDS = ("hooks", "handoffs", "output_type")

_ADVICE = {
    "retries max_retries num_retries": "Set max_retries on the model, or output_retries on the decorator.",
    "retry_delay context_window": "Set it on the model.",
    "deps_type deps": "Give tools what they need with agent.using(deps=...), or with functools.partial.",
    "output_type result_type response_model": "Give @llm_chat a type as output_type, or use @llm_function.",
    "system_prompt instructions description": "Write a docstring, or call agent.using(instructions=...).",
    "hook hooks middleware": "Give objects of Hooks subclasses as hooks=[...].",
    "handoff handoffs": "Give @llm_chat other chat agents as handoffs=[...].",
    "template_params": "Give it to the call, as _template_params.",
    "name": "An agent has its function's name.",
    "model_settings": "Give each setting as a keyword of its own.",
    "max_turns max_iterations max_steps usage_limits": "Use max_tool_calls, or limits=Limits(...).",
    "toolsets mcp_toolsets": "Put tools and other agents in toolkit=[...].",
    "memory checkpointer": "Use self_reference=SelfReference(...).",
    "callbacks verbose": "Read the call's events, or use with_event_observer.",
}
"""For keywords that are options elsewhere, mostly in other agent libraries."""


def is_field(value: Any) -> bool:
    """Whether `hooks`, `handoffs` or `output_type` is meant for the provider, and is not the option."""

    def is_json(data: Any) -> bool:
        inner = data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else None
        return isinstance(data, str | int | float | None) if inner is None else all(map(is_json, inner))

    return is_json(value) and value not in ([], ())


def check_fields(fields: Mapping[str, Any]) -> None:
    if not isinstance(fields, Mapping):
        raise TypeError(f"fields must be a dict of request fields, not {type(fields).__name__}")
    for name, value in fields.items():
        if name in _OPTIONS or name.startswith("_"):
            raise TypeError(f"{name} is not an option of this decorator")
        if name in ("tools", "messages") or (name == "n" and value != 1):
            raise TypeError(f"{name} cannot be sent to the provider from here: give tools as toolkit=[...]")
        if name in ("api_key", "api_keys", "base_url"):
            raise TypeError(f"{name} belongs to the model, as in OpenAICompatible(key, model_name, base_url)")
        if name in ("response_format", "extra_body", "extra_headers", "extra_query") and not isinstance(
            value, dict | None
        ):
            raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
        if name == "extra_headers" and not all(
            isinstance(text, str) and text.isprintable() for text in (value or {}).values()
        ):
            raise TypeError("the values of extra_headers must be text on one line")
        if name == "timeout" and not (isinstance(value, int | float | None) or hasattr(value, "read")):
            raise TypeError(f"timeout must be a number of seconds, not {type(value).__name__}")
        if value is not None and (advice := _advice(name, value)):
            warnings.warn(
                f"{name} is sent to the provider. {advice} To send it on purpose, use extra_body.",
                stacklevel=6,
            )


def _advice(name: str, value: Any) -> str | None:
    import difflib

    if known := next((advice for names, advice in _ADVICE.items() if name in names.split()), None):
        return known
    if meant := difflib.get_close_matches(name, (*_OPTIONS, *_OPTIONS_OR_FIELDS), n=1, cutoff=0.8):
        return f"Did you mean {meant[0]}?"
    return "It is no option of this decorator, and its value is not JSON." if callable(value) else None
