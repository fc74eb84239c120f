"""Switches that hold for the whole process, threads included."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from agentfn.models.base import LLM_Interface, Switches
from agentfn.models.named import as_model

M = TypeVar("M", bound=LLM_Interface)


@contextmanager
def use_model(model: M) -> Iterator[M]:
    """Make every agent use this model in place of its own, for turns that start inside the `with` block.

    It holds for the whole process, other threads included. The block gives the model.
    """
    with Switches.stand_in.set_to(as_model(model)):
        yield model


@contextmanager
def block_real_models(blocked: bool = True) -> Iterator[None]:
    """Inside the `with` block, a call to a real model raises `ConfigError` before anything is sent.

    That covers models over HTTP and `LocalModel`. `blocked=False` allows them again in an inner block.
    """
    with Switches.real_calls_blocked.set_to(blocked):
        yield
