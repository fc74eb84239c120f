"""The words with which providers end a reply, and what each one means."""

from agentfn.errors import ContextOverflowError, ModelError, RefusalError, ServerError
from agentfn.messages.wire import PAUSED

CUT, FILTERED = "length", "content_filter"
OVERFLOW, MALFORMED, FAILED = "overflow", "malformed", "error"

# Finish reasons, stop reasons and error codes, in lower case. No word has two meanings, and gateways pass
# on those of the model's maker, so every server's replies are read by all of them.
_WORDS = {
    "stop": ("stop", "end_turn", "stop_sequence", "eos", "eos_token"),
    "tool_calls": ("tool_calls", "tool_use", "function_call"),
    PAUSED: ("pause_turn", "compaction"),  # Anthropic
    CUT: ("length", "max_tokens", "continuation"),
    OVERFLOW: ("model_context_window_exceeded", "model_length"),  # Anthropic and Z.ai; Mistral
    FILTERED: (
        *("content_filter", "bio_policy", "cyber_policy", "misalignment_policy_violation"),  # OpenAI, Azure
        "image_content_policy_violation",
        *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii"),  # Gemini
        *("image_safety", "image_prohibited_content", "image_recitation", "model_armor", "escalation"),
        *("guardrail_intervened", "content_filtered"),  # Bedrock, behind a gateway
        "refusal",  # Anthropic
        "sensitive",  # Z.ai
        "data_inspection_failed",  # DashScope
    ),
    MALFORMED: (
        *("function_call_filter", "malformed_function_call", "malformed_response"),  # Gemini
        *("unexpected_tool_call", "too_many_tool_calls"),
        *("tool_use_failed", "output_parse_failed", "json_validate_failed"),  # Groq
        "schema_enforcement_failed",  # Anthropic
    ),
    FAILED: (
        "error",  # OpenRouter, Mistral, Together
        *("other", "missing_thought_signature"),  # Gemini
        *("insufficient_system_resource", "aborted"),  # DeepSeek
        *("abort", "repetition"),  # vLLM
        "network_error",  # Z.ai
        "server_timeout",  # Anthropic
    ),
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words}


def meaning_of(ending: str | None) -> str | None:
    """None for an unknown ending. Gemini adds details after a colon, as in `content_filter: SPII`."""
    return _MEANINGS.get(ending.partition(":")[0].lower()) if ending else None


def finish_reason_for(ending: str) -> str:
    """An ending as Chat Completions names it. One that has no name there keeps the provider's word."""
    meaning = meaning_of(ending)
    return ending if meaning is None or meaning in (OVERFLOW, MALFORMED, FAILED) else meaning


def error_for(ending: str | None) -> ModelError | None:
    """The error that an ending stands for, if it says that the reply must not be used."""
    meaning = meaning_of(ending)
    if meaning == FILTERED:
        return RefusalError(f"the model refused: a content filter stopped the reply ({ending})")
    if meaning == OVERFLOW:
        return ContextOverflowError("the context window was full before the reply ended", code=ending)
    if meaning == MALFORMED:
        return ModelError(f"the provider threw the reply away as malformed ({ending})", code=ending)
    if meaning == FAILED:
        return ServerError(f"the provider ended the reply with an error ({ending})", code=ending)
    return None
