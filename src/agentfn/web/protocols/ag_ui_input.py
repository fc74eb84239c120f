"""Reads an AG-UI request into a `Submission`."""

from typing import Any

from ag_ui import core as ag

from agentfn.errors import ToolError
from agentfn.messages.content import Part
from agentfn.web.errors import bad_field
from agentfn.web.http import Visit, validated
from agentfn.web.inline_files import content_of, file_of, message_of, not_inline
from agentfn.web.parts import TurnView
from agentfn.web.service import checked_id
from agentfn.web.submitting import Submission, Verdict, checked_tools, verdict_of


def submission_of(visit: Visit, given: ag.RunAgentInput) -> Submission:
    users = [(number, m) for number, m in enumerate(given.messages) if isinstance(m, ag.UserMessage)]
    end = users[-1][0] + 1 if users else 0
    if users:
        checked_id(users[-1][1].id, f"messages[{end - 1}].id")

    def last_message() -> Any:
        field = f"messages[{end - 1}].content"
        return message_of(_pieces(users[-1][1].content, field), field)

    tools = {f"tools[{n}]": (t.name, t.description, t.parameters) for n, t in enumerate(given.tools or ())}
    return Submission(
        visit.service.thread(visit.user, given.thread_id, "threadId"),
        [message.id for message in given.messages[:end]],
        last_message,
        ends_with_message=end == len(given.messages) and not given.resume,
        answers=lambda view: _verdicts(given, view) | _results(given, view),
        tools=checked_tools(tools),
        request_id=checked_id(given.run_id, "runId"),
    )


def _verdicts(given: ag.RunAgentInput, view: TurnView) -> dict[str, Any]:
    asked = {part.pending.id for part in view.parts if part.pending and part.pending.kind == "approval"}
    verdicts: dict[str, Any] = {}
    for number, entry in enumerate(given.resume or ()):
        if entry.status == "cancelled":  # accept any id: clients must cancel even long-ended interrupts
            verdicts.setdefault(entry.interrupt_id, False)
        elif entry.interrupt_id not in asked:
            raise bad_field(f"resume[{number}].interruptId", "the thread's latest turn has no such interrupt")
        else:
            verdict = validated(Verdict, entry.payload, f"resume[{number}].payload")
            verdicts.setdefault(entry.interrupt_id, verdict_of(verdict.approved, verdict.reason))
    return {name: verdicts[name] for name in view.waiting if name in asked and name in verdicts}


def _results(given: ag.RunAgentInput, view: TurnView) -> dict[str, Any]:
    waiting = {part.id: name for name, part in view.waiting.items() if part.waits_for == "external"}
    return {
        waiting[message.tool_call_id]: ToolError(message.error)
        if message.error
        else content_of(_pieces(message.content, f"messages[{number}].content"))
        for number, message in enumerate(given.messages)
        if isinstance(message, ag.ToolMessage) and message.tool_call_id in waiting
    }


def _pieces(content: str | list[Any], field: str) -> list[str | Part]:
    if isinstance(content, str):
        return [content]
    pieces: list[str | Part] = []
    for number, part in enumerate(content):
        place = f"{field}[{number}].source"
        if isinstance(part, ag.TextPart):
            pieces.append(part.text)
        elif isinstance(part.source, ag.DataSource):
            name = (part.metadata if isinstance(part.metadata, dict) else {}).get("filename")
            pieces.append(file_of(part.source.mime_type, part.source.value, name and str(name), place))
        else:
            raise not_inline(place)
    return pieces
