"""What is stored of a call and of the answers that it gets, for whichever process runs it."""

import json
import os
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.for_user import accounts_of
from agentfn.agents.function_runs import FunctionRunSpec
from agentfn.errors import ConfigError, ToolError, refused
from agentfn.loop.controls.redaction import Redactor
from agentfn.memory.users.account import Allowance
from agentfn.messages.history import MessageList
from agentfn.messages.jsontext import decode, to_data, to_json
from agentfn.messages.steps import TurnStarted
from agentfn.pending import LATER
from agentfn.storage.runs.client_writes import NewRun
from agentfn.storage.runs.state import NOT_YET
from agentfn.storage.schema import OWN_KEY
from agentfn.tools.results import Result, read_result
from agentfn.tools.tool import Tool
from agentfn.view.timeline import Arrival

Setup = Callable[[Any], Any]


class ClientTool(Struct):
    """A tool that a web client has declared, and runs itself. This is a stored format."""

    name: str
    description: str
    parameters: dict[str, Any] | None

    def as_tool(self) -> Tool:
        return Tool(self.name, self.description, parameters=self.parameters, external=True)


class StoredCall(Struct, omit_defaults=True):
    """A call, as an attempt needs it. This is a stored format."""

    agent: str
    key: str
    start: TurnStarted
    """Its `run_id` is random, since the caller's may be used again once the run is pruned."""
    history: MessageList | None
    """Empty for a typed function."""
    arguments: dict[str, Any]
    """The call's arguments, which forks inherit. For a typed function, what its user sees."""
    too_long_to_file: bool
    client_approves: bool
    shared_params: dict[str, str] = {}
    """The template values that nested agents get."""
    screened_by: list[str] = []
    """The names of the hooks whose `on_message` the client has run."""
    arrival: Arrival | None = None
    """For a thread's turn, the times from before there was a run to have events."""
    has_approver: bool = False
    """The call has named its own approver, which takes precedence over one from `setup`."""
    pauses: bool = False
    """The client's approver is `LATER`."""
    answers: dict[str, Any] = {}
    """Answers to an earlier turn that is paused on the key."""
    run_data: Any = None
    in_thread: bool = False
    """The run is a web thread's turn: it is `kept`, its key overrides one from `setup`, and it can pause."""
    client_tools: list[ClientTool] = []
    unscreened: str = ""
    """If a hook has changed the message, its digest from before, too short to give away what was removed."""
    from_step: int | None = None
    """For an edit, in place of `history`: how many of its key's steps the turn starts from."""
    is_served: bool = False
    """The run was started inside a web user's turn, so a call that has no approver pauses it."""
    within_user: bool = False
    """The run was started inside any user's turn."""
    quotas: list[Allowance] = []
    """Those of the turn that has started it."""
    note: str = ""
    """If news has started the run, what the user sees in its place."""
    lines: str = ""
    """A typed function's arguments as text, if its system prompt has them."""

    @property
    def row(self) -> NewRun:
        return NewRun(self.agent, self.key, self.in_thread, int(bool(self.start.news)))

    def redacted(self, redactor: Redactor) -> "StoredCall":
        """A copy without what must not be stored. The message and the template's values are clean already."""
        return replace(
            self,
            history=self.history and [*map(redactor.message, self.history)],
            arguments={name: redactor.data(value) for name, value in self.arguments.items()},
            lines=self.lines and redactor.text(self.lines),
            shared_params={name: redactor.text(value) for name, value in self.shared_params.items()},
            answers={call_id: redacted_answer(each, redactor) for call_id, each in self.answers.items()},
        )

    def check_is_same(self, run_id: str, again: "StoredCall") -> None:
        """Raise unless `again` repeats this call. Any other must not get this run's answer and history."""
        first, again = self, msgspec.json.decode(to_json(again), type=StoredCall)
        has_no_key = first.key.startswith(OWN_KEY) and again.key.startswith(OWN_KEY)
        was_same_message = first.unscreened and first.unscreened == again.unscreened
        same = {
            "another memory key": has_no_key or first.key == again.key,
            "another message": was_same_message or first.start.message == again.start.message,
            "other arguments": first.lines == again.lines,
            "another history": first.history == again.history,
            "other template values": first.start.template_params == again.start.template_params,
            "other _run_data": first.run_data == again.run_data,
            "other _answers": first.answers == again.answers,
        }
        if difference := next((words for words, is_same in same.items() if not is_same), None):
            raise ConfigError(
                f"the run {run_id!r} was started with {difference}; give this call an id of its own, "
                "or read that run with attach()"
            )


def check_keywords(spec: ChatSpec, has_approver: bool, has_reader: bool) -> None:
    if spec.call.mailbox is not None:
        raise TypeError("a run takes no Inbox, because it may move to another process: use send(run_id, ...)")
    asks_reader = has_approver and spec.options["approve"] is not LATER
    if not has_reader and (asks_reader or spec.options["abort_signal"]):
        raise TypeError("start() does not stay to abort or approve: give those keywords to attach()")


def request_for(spec: ChatSpec, run_data: Any, has_approver: bool, has_reader: bool) -> StoredCall:
    key, token = spec.memory_key, os.urandom(16).hex()
    if key is not None and key.startswith(OWN_KEY):
        raise ConfigError(f"memory keys that start with {OWN_KEY!r} are reserved")
    if key is not None and run_data is not None and not (spec.key_is_given or spec.user_id):
        raise ConfigError(
            f"{spec.name} has memory, and runs with different _run_data would all share the key {key!r}. "
            "Give the run its user, with runs.using(user_id=...), or give the call a _self_reference_key."
        )
    approver = spec.options["approve"]
    assert spec.call.start is not None
    return StoredCall(
        agent=spec.name,
        key=key or OWN_KEY + token,
        start=replace(spec.call.start, run_id=token),
        history=spec.call.history,
        arguments={name: to_data(value) for name, value in spec.call.arguments.items()},
        too_long_to_file=spec.options["too_long_to_file"],
        client_approves=has_approver if has_reader else approver is None,
        shared_params={str(name): str(value) for name, value in spec.params_for_children.items()},
        has_approver=has_approver,
        pauses=approver is LATER,
        answers={call_id: stored_answer(answer) for call_id, answer in spec.answers.items()},
        run_data=run_data,
        lines=spec.lines_in_prompt if isinstance(spec, FunctionRunSpec) else "",
        is_served=spec.call.asks_user,
        within_user=spec.call.within_user,
        quotas=[allowance for account, allowance in accounts_of(spec).quotas if account.user == spec.user_id],
    )


def checked_run_data(run_data: Any) -> Any:
    """`run_data` after a JSON round trip, so that `setup` gets the same before and after a restart."""
    try:
        return decode(json.dumps(run_data, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise TypeError(f"_run_data must be JSON data: {error}") from None


def stored_answer(answer: Any) -> Any:
    """An answer as JSON data. This is a stored format."""
    if answer is LATER:
        return NOT_YET
    if isinstance(answer, bool | str):
        return answer
    if isinstance(answer, ToolError) and answer.refusal_reason is not None:
        return {"refused": answer.refusal_reason}
    if isinstance(answer, Exception):
        text = str(answer) if isinstance(answer, ToolError) else f"{type(answer).__name__}: {answer}"
        return {"error": text}
    result = read_result(answer)
    return {"value": to_data(result.value), "text": result.text, "files": result.files}


def redacted_answer(stored: Any, redactor: Redactor | None) -> Any:
    if redactor is None or isinstance(stored, bool):
        return stored
    if isinstance(stored, str):
        return redactor.text(stored)
    if "error" in stored or "refused" in stored:
        return {kind: redactor.text(text) for kind, text in stored.items()}
    result = redactor.result(Result(**stored))
    value = redactor.data(stored["value"])
    clean = stored | {"value": value, "text": result.text, "files": result.files}
    return clean if value == stored["value"] else clean | {"is_redacted": True}


def read_answer(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    if stored == NOT_YET:
        return LATER
    if "refused" in stored:
        return refused(stored["refused"])
    return ToolError(stored["error"]) if "error" in stored else Result(**stored)
