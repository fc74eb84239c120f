"""A decorator's keywords that are no options. They are request fields, unless they look like a mistake."""

import warnings
from typing import Any

from agentfn.agents.options import CHAT_OPTIONS, FUNCTION_OPTIONS
from agentfn.models.settings import not_json

_ALL_OPTIONS = CHAT_OPTIONS.by_name | FUNCTION_OPTIONS.by_name
_ADVICE = {
    "retries max_retries num_retries": "Set max_retries on the model, or output_retries on the decorator.",
    "retry_delay context_window": "Set it on the model.",
    "deps_type": "Give tools what they need as deps=..., or with functools.partial.",
    "result_type response_model": "Give @llm_chat a type as output_type, or use @llm_function.",
    "system_prompt description": "Write a docstring, or give instructions=....",
    "hook middleware": "Give objects of Hooks subclasses as hooks=[...].",
    "handoff": "Give @llm_chat other chat agents as handoffs=[...].",
    "model_settings": "Give each setting as a keyword of its own.",
    "max_turns max_iterations max_steps usage_limits": "Use max_tool_calls, or limits=Limits(...).",
    "toolsets mcp_toolsets": "Put tools and other agents in toolkit=[...].",
    "memory checkpointer": "Use self_reference=SelfReference(...).",
    "callbacks verbose": "Read the call's events, or use with_event_observer.",
}
"""For keywords that are options in other agent libraries."""


def check_request_keyword(name: str, value: Any) -> None:
    if name in _ALL_OPTIONS or name.startswith("_"):
        raise TypeError(f"{name} is not an option of this decorator")
    if value is None or not (advice := _advice(name)):
        return
    if not_json(value):
        raise TypeError(f"{name} is no option, and its value is not JSON data. {advice}")
    warnings.warn(
        f"{name} is sent to the provider. {advice} To send it on purpose, put it in fields=.", stacklevel=4
    )


def _advice(name: str) -> str | None:
    import difflib

    if known := next((advice for names, advice in _ADVICE.items() if name in names.split()), None):
        return known
    meant = difflib.get_close_matches(name, _ALL_OPTIONS, n=1, cutoff=0.8)
    return f"Did you mean {meant[0]}?" if meant else None
