"""Switches that hold for the whole process, threads included."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from agentfn.models.base import LLM_Interface, Switches
from agentfn.models.named import as_model

M = TypeVar("M", bound=LLM_Interface)


@contextmanager
def use_model(model: M) -> Iterator[M]:
    """Turns that start inside the block use this model in place of their agent's own."""
    with Switches.stand_in.set_to(as_model(model)):
        yield model


@contextmanager
def block_real_models(blocked: bool = True) -> Iterator[None]:
    """Inside the block, a call to a model over HTTP or to a `LocalModel` fails before it is sent."""
    with Switches.real_calls_blocked.set_to(blocked):
        yield
