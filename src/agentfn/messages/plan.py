"""A model's plan. The history is its only store, so a compaction must carry it over."""

from typing import Literal

from typing_extensions import TypedDict

from agentfn.messages.content import text_of
from agentfn.messages.history import MessageList

PLAN_TOOL = "update_plan"
MARKS = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}

_HEADING = "Your plan:\n"
_AFTER_SUMMARY = "\n\nThe latest result of update_plan in that part, word for word:\n"


class PlanStep(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "done"]


def plan_text(steps: list[PlanStep]) -> str:
    return _HEADING + ("\n".join(f"{MARKS[step['status']]} {step['text']}" for step in steps) or "(no steps)")


def latest_plan(history: MessageList, kept: MessageList) -> str:
    """The last plan among the results in `history` that are not in `kept`, or ""."""
    plan, ids, kept_ids = "", set(), {id(message) for message in kept}
    for message in history:
        if message["role"] == "assistant":
            calls = message.get("tool_calls") or ()
            ids = {call.get("id") for call in calls if call["function"].get("name") == PLAN_TOOL}
        elif message["role"] == "tool" and message.get("tool_call_id") in ids and id(message) not in kept_ids:
            text = text_of(message.get("content"))
            plan = text if text.startswith(_HEADING) else plan
    return plan


def with_plan(summary: str, plan: str) -> str:
    summary = summary.replace(_AFTER_SUMMARY, _AFTER_SUMMARY.replace("\n", " "))
    return summary + _AFTER_SUMMARY + plan if plan else summary


def split_plan(text: str) -> tuple[str, str]:
    """The summary and the plan that `with_plan` has joined."""
    return text.partition(_AFTER_SUMMARY)[::2]
