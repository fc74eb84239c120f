"""`Row`: what a job gives for one input."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic

from typing_extensions import TypeVar

In = TypeVar("In", default=Any, covariant=True)
Value = TypeVar("Value", default=Any, covariant=True)


@dataclass(slots=True)
class Row(Generic[In, Value]):
    """What `agent.job` yields for one input: its `value`, or else the `error` that it has failed with."""

    index: int
    """The input's place among the inputs, from 0."""
    input: In
    value: Value | None = None
    """The function's value, or the chat agent's answer. It is None if the row has failed."""
    error: Exception | None = None
    cost: Decimal | None = Decimal(0)
    """What was paid for the row in US dollars, in this run or an earlier one. None if a price is unknown.

    Of equal inputs, one has the cost and the others have 0, so that the rows add up to what was paid.
    """
    from_store: bool = False
    """An earlier run or an equal input has given the answer, so no model was asked now."""
