"""Reads a request of the AI SDK's chat transport into a `Submission`."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool

from agentfn.errors import ToolError
from agentfn.messages.content import Part
from agentfn.web.errors import bad_field
from agentfn.web.http import Visit
from agentfn.web.inline_files import file_at, message_of
from agentfn.web.parts import TurnView
from agentfn.web.service import checked_id
from agentfn.web.submitting import Submission, checked_tools, verdict_of


class _Approval(BaseModel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class _UIPart(BaseModel):
    type: str
    text: str | None = None
    url: str | None = None
    filename: str | None = None
    state: str | None = None
    tool_call_id: str | None = Field(None, alias="toolCallId")
    output: Any = None
    error_text: str | None = Field(None, alias="errorText")
    approval: _Approval | None = None


class _UIMessage(BaseModel):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[_UIPart]


class _Tool(BaseModel):
    description: str = ""
    parameters: dict[str, Any] | None = None


class ChatRequest(BaseModel):
    id: str
    messages: list[_UIMessage] = []
    message: _UIMessage | None = None
    """Only the last message, in place of `messages`. The SDK's manual shortens requests this way."""
    tools: dict[str, _Tool] | None = None

    def by_field(self) -> list[tuple[str, _UIMessage]]:
        listed = [(f"messages[{number}]", message) for number, message in enumerate(self.messages)]
        return [*listed, ("message", self.message)] if self.message else listed

    def parts_of_replies(self) -> Iterator[_UIPart]:
        return (part for _, each in self.by_field() if each.role == "assistant" for part in each.parts)


def submission_of(visit: Visit, given: ChatRequest) -> Submission:
    if not (messages := given.by_field()):
        raise bad_field("messages", "there is no message")
    end = max((number for number, (_, m) in enumerate(messages, 1) if m.role == "user"), default=0)
    for field, message in messages[:end][-1:]:
        checked_id(message.id, f"{field}.id")
    declared = given.tools or {}
    tools = {f"tools.{name:.80}": (name, t.description, t.parameters) for name, t in declared.items()}
    return Submission(
        visit.service.thread(visit.user, given.id, "id"),
        [message.id for _, message in messages[:end]],
        lambda: _message(*messages[end - 1]),
        ends_with_message=end == len(messages),
        answers=lambda view: _answers(given, view),
        tools=checked_tools(tools),
    )


def _message(field: str, message: _UIMessage) -> Any:
    pieces: list[str | Part] = []
    for number, part in enumerate(message.parts):
        place = f"{field}.parts[{number}]"
        if part.type == "file":
            pieces.append(file_at(part.url or "", part.filename, f"{place}.url"))
        elif part.type != "text":
            raise bad_field(f"{place}.type", "a user's message has only text and file parts")
        elif part.text is None:
            raise bad_field(f"{place}.text", "Field required")
        else:
            pieces.append(part.text)
    return message_of(pieces, f"{field}.parts")


def _answers(given: ChatRequest, view: TurnView) -> dict[str, Any]:
    waiting = {call.id: (name, call.waits_for) for name, call in view.waiting.items()}
    answers: dict[str, Any] = {}
    for part in given.parts_of_replies():
        name, kind = waiting.get(part.tool_call_id or "", ("", None))
        if kind == "approval" and part.approval and part.approval.id == name:
            if part.approval.approved is not None:
                answers[name] = verdict_of(part.approval.approved, part.approval.reason)
        elif kind == "external" and part.state == "output-available":
            answers[name] = part.output
        elif kind == "external" and part.state == "output-error":
            answers[name] = ToolError(part.error_text or "the tool has failed.")
    return answers
