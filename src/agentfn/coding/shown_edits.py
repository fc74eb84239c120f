"""Keeps an approved `replace_all` to the places that its approver was shown."""

from typing import Any

from agentfn.errors import ToolError
from agentfn.messages.history import digest
from agentfn.tools.call_context import Caller

_REMEMBERED = 1000


class ShownEdits:
    """A `Memo` of how many places each edit had when it was shown."""

    def __init__(self) -> None:
        self._counts: dict[tuple[Any, str], int] = {}

    def note(self, caller: Caller, path: str, old: str, count: int) -> None:
        self.restore(caller, [_name_of(path, old), count])

    def check(self, caller: Caller, path: str, old: str, count: int) -> None:
        if (shown := self._counts.pop((caller.reply, _name_of(path, old)), count)) != count:
            raise ToolError(
                f"{path} has changed: old was there {shown} time(s) when this edit was approved, and now "
                f"{count}. Nothing changed. Read the file again."
            )

    def save(self, caller: Caller, arguments: dict[str, Any]) -> list[Any] | None:
        """This is a stored format."""
        name = _name_of(arguments.get("path"), arguments.get("old"))
        return [name, count] if (count := self._counts.pop((caller.reply, name), 0)) else None

    def restore(self, caller: Caller, saved: list[Any]) -> None:
        self._counts[caller.reply, saved[0]] = saved[1]
        for key in [*self._counts][:-_REMEMBERED]:  # those of refused calls
            self._counts.pop(key, None)


def _name_of(path: object, old: object) -> str:
    return digest(repr([path, old]), 24)
