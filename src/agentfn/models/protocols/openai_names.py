"""Field names that both of OpenAI's protocols need, since one model may use either."""

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")

FOLLOWER = "followed_by"
"""Our note on a reasoning item, which names the item after it. Responses takes the two back only together."""
