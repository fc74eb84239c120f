"""Reading a chunk."""

from typing import Any

__all__ = ["extract_content_from_stream_response"]


def extract_content_from_stream_response(chunk: Any, func_name: str = "") -> str:
    """Give the text of a streamed chunk, agentfn's or the OpenAI SDK's, or "". `func_name` is ignored."""
    choices = getattr(chunk, "choices", None)
    return (getattr(choices[0].delta, "content", None) or "") if choices else ""
