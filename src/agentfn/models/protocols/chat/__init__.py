"""OpenAI's Chat Completions protocol, which most servers speak."""
