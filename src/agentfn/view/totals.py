"""What a turn's model calls add up to."""

from decimal import Decimal
from typing import Any

from msgspec import Struct, to_builtins


class Totals(Struct):
    """This is a stored format. A view has it in its `details`."""

    seconds: float | None = None
    """Up to the latest row's start or end, and without `waited`."""
    waited: float = 0.0
    """The seconds in which the turn did nothing but wait for answers."""
    preparing: tuple[float, float, float] | None = None
    """The `at`, `until` and `seconds` of the turn's work before its first event."""
    model_calls: int = 0
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0
    cost: Decimal | None = None
    lacks_price: bool = False

    def start_over(self, paid: dict[str, Any]) -> None:
        if paid.get("usage"):
            self.tokens_in = self.tokens_cached = self.tokens_out = 0
            self.cost, self.lacks_price = None, False
            self.count(paid)

    def count(self, paid: dict[str, Any]) -> None:
        """Add the details of a model call or a summary."""
        if usage := paid.get("usage"):
            self.tokens_in += usage.get("prompt_tokens") or 0
            self.tokens_out += usage.get("completion_tokens") or 0
            self.tokens_cached += (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            self.lacks_price |= paid.get("cost") is None
            self.cost = None if self.lacks_price else (self.cost or 0) + Decimal(paid["cost"])


def complete_earlier_view(view: dict[str, Any]) -> None:
    """Add what follows from a view of a version that noted only when each part began and ended.

    A tool's or an agent's time may hold a person's there, and a failed model call's a restart.
    """
    totals = Totals()
    for part in view["parts"]:
        details = part.get("details", {})
        if "began" in details and part["kind"] in ("step", "note"):
            totals.model_calls += part["kind"] == "step"
            totals.count(details)
            if "ended" in details and "status" not in part:
                details["seconds"] = details["ended"] - details["began"]
    view["details"]["totals"] = to_builtins(totals)
