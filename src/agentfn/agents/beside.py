"""The context of a user's code that belongs to a turn, but runs outside it."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from msgspec import UNSET

from agentfn.loop.spec import Spec
from agentfn.tools.call_context import CallContext, running_call


class BesideTurn(CallContext):
    """For an observer, and for a hook in a run's client. An agent that either calls is the turn's child."""

    def __init__(self, spec: Spec, memory_key: str | None, has_store_key: bool) -> None:
        self._spec, self._conversation = spec, None if has_store_key else os.urandom(16).hex()
        self.deps = None if spec.options["deps"] is UNSET else spec.options["deps"]
        self.user_id, self.has_user = spec.user_id, spec.has_user
        self.agent_name, self.memory_key, self.redactor = spec.name, memory_key, spec.redactor
        self.has_children = False

    @cached_property
    def parent(self) -> Spec:
        return self._spec.metered().for_hooks()

    def adopt(self, spec: Spec) -> Spec:
        self.has_children = True
        return spec.child(self.parent, lambda: self._conversation)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Inside another turn it changes nothing, since agents are then children of that one."""
        token = running_call.set(running_call.get() or self)
        try:
            yield
        finally:
            running_call.reset(token)

    def around(self, observer: Callable[[Any], Any]) -> Callable[[Any], Any]:
        async def observe(event: Any) -> None:
            with self.entered():
                if inspect.isawaitable(pending := observer(event)):
                    await pending

        return observe
