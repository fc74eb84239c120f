"""A client's request, in the form that all protocols share, and the checks on its tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException

from agentfn.agents.chat_spec import ChatSpec
from agentfn.errors import ConfigError
from agentfn.loop.detours.handoffs import Transfer
from agentfn.messages.content import UserChatMessage
from agentfn.runs.stored.stored_call import ClientTool
from agentfn.storage.threads import Thread
from agentfn.tools.schemas.plain import target_of
from agentfn.view.parts import TurnView
from agentfn.web.errors import Refused, bad_field
from agentfn.web.service import checked_id, is_id

MAX_PARTS = 500
"""The most texts and files in a request's new messages."""
MAX_CLIENT_TOOLS = 128
MAX_SCHEMA_CHARACTERS = 1_000_000
"""For all of a client's tools together, with each `$ref` written out as it is for the model."""

Content = str | UserChatMessage


class Verdict(Struct):
    approved: bool
    reason: str | None = None

    @property
    def answer(self) -> bool | str:
        return self.approved or self.reason or False


class ClientMessage(Struct):
    """Each protocol adds the content, which is read only if the message is new."""

    id: str
    role: str

    def count_parts(self) -> int:
        raise NotImplementedError

    def read(self, field: str) -> Content:
        raise NotImplementedError


@dataclass
class Submission:
    thread: Thread
    messages: Sequence[tuple[str, ClientMessage]]
    """Each with its field in the request."""
    runs_again: bool | None
    """Whether an unchanged message asks for a new reply. None if the protocol cannot say."""
    request_id: str = ""
    is_whole_history: bool = False
    """The protocol promises that no earlier message is left out."""
    is_resuming: bool = False
    may_be_cut_off: bool = False
    """A new turn counts as `is_cut_off` until its stream has been written to the end."""
    answers: Callable[[TurnView], dict[str, Any]] = lambda _: {}
    """Gives the client's answers to the given turn's calls, also to those that no longer wait."""
    tools: list[ClientTool] = field(default_factory=list)
    context: str = ""
    """What the client's application wants the model to know. The user does not see it."""
    client_data: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def asked(self) -> Sequence[tuple[str, ClientMessage]]:
        """The messages up to the last user message."""
        end = max((n for n, (_, each) in enumerate(self.messages, 1) if each.role == "user"), default=0)
        return self.messages[:end]

    @property
    def message_id(self) -> str:
        """The last user message's id, or "" if there is none."""
        return checked_id(self.asked[-1][1].id, f"{self.asked[-1][0]}.id") if self.asked else ""

    @property
    def ends_with_message(self) -> bool:
        return len(self.asked) == len(self.messages) and not self.is_resuming

    def new_messages(self, is_known: Callable[[str], object]) -> tuple[list[str], list[Content]]:
        """The ids and contents of the last user message, and of those before it with no reply or turn."""
        *earlier, (last_field, last) = self.asked
        new: list[tuple[str, ClientMessage]] = []
        for place, message in reversed(earlier):
            if message.role == "assistant" or is_known(message.id):
                break
            new += [(place, message)] * (message.role == "user")
        if sum(message.count_parts() or 1 for _, message in new) + last.count_parts() > MAX_PARTS:
            raise bad_field(last_field, f"a turn starts with at most {MAX_PARTS} texts and files")
        contents: list[Content] = []
        for place, message in reversed(new):
            try:
                contents.append(message.read(place))
            except Refused as error:
                contents.append(left_out(error))
        ids = [message.id for _, message in reversed(new) if is_id(message.id)]
        return [*ids, self.message_id], [*contents, last.read(last_field)]


def left_out(error: HTTPException) -> str:
    """Stands in for an earlier message that is refused. Clients keep it, so it would block all later ones."""
    return f"[A message was left out: {error.detail}]"


def checked_tools(declared: dict[str, ClientTool]) -> list[ClientTool]:
    """`declared` has each tool under its field in the request."""
    if len(declared) > MAX_CLIENT_TOOLS:
        raise bad_field("tools", f"a client has at most {MAX_CLIENT_TOOLS} tools")
    tools: dict[str, ClientTool] = {}
    total = 0
    for place, tool in declared.items():
        if tool.name in tools:
            raise bad_field(f"{place}.name", "two tools have this name")
        tools[tool.name] = tool
        for size in _sizes(tool.parameters or {}):
            if (total := total + size) > MAX_SCHEMA_CHARACTERS:
                raise bad_field(place, f"the schemas come to over {MAX_SCHEMA_CHARACTERS:,} characters")
        try:
            _ = tool.as_tool().definition
        except ConfigError as error:
            raise bad_field(place, str(error).partition(" Set one with")[0][:300]) from None
    return [*tools.values()]


def check_names(tools: list[ClientTool], spec: ChatSpec) -> None:
    own = {*spec.toolkit.by_name, *(Transfer(target).name for target in spec.handoffs)}
    if taken := [tool.name for tool in tools if tool.name in own]:
        raise bad_field("tools", f"the agent has a tool of its own named {taken[0]}")


def _sizes(root: dict[str, Any]) -> Iterator[int]:
    """Roughly the characters of each value in a schema, as references multiply them."""
    left: list[tuple[Any, tuple[str, ...]]] = [(root, ())]
    while left:
        value, inside = left.pop()
        if isinstance(value, dict):
            yield sum(len(name) + 4 for name in value) + len(inside)
            left += [(item, inside) for item in value.values()]
            if (target := target_of(root, reference := value.get("$ref", ""))) and reference not in inside:
                left.append((target, (*inside, reference)))
        elif isinstance(value, list):
            yield len(value) ** 2 // 10  # the items of some lists are compared with each other
            left += [(item, inside) for item in value]
        else:
            yield len(str(value)) + 1
