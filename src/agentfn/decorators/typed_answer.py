"""The plugin that holds a turn to a return type."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from agentfn.decorators.output import NoJSON, ReturnType
from agentfn.errors import (
    BadRequestError,
    ContextOverflowError,
    ModelError,
    OutputError,
    ServerError,
    TruncatedError,
)
from agentfn.events.types import PartialOutputEvent
from agentfn.loop.plugin import Draft, Plugin
from agentfn.loop.turn import Turn
from agentfn.messages.content import files_in
from agentfn.messages.deferred import GrowingText
from agentfn.messages.jsontext import copy_data
from agentfn.messages.wire import LLMResponse
from agentfn.models.think_tags import without_thinking

OutputMode = Literal["auto", "schema", "prompt"]

PARTIAL_GROWTH = 1 / 64
"""How much a reply must grow between two partial values. A fixed share keeps their total cost linear."""

_ABOUT_SCHEMA = re.compile(
    r"(?i)response.format|output_config|text\.format|schema|structured.output|grammar"
    r"|json.mode|response mime type"
)


@dataclass
class OutputRules:
    mode: OutputMode
    retries: int
    rejected_by: set[str] = field(default_factory=set)
    """The models that have rejected this function's schema."""


class TypedAnswer(Plugin):
    """`returns` is None for plain text."""

    watches_text = True

    def __init__(self, name: str, returns: ReturnType | None, rules: OutputRules) -> None:
        self.value: Any = None
        self._name = name
        self._returns = returns
        self._rules = rules
        self._retries_left = rules.retries
        self._enforced_on: str | None = None
        self._fitted = False
        """The last request had the schema in a provider's subset, so the reply may be in that form."""
        self._schema_waits = False
        """The schema was held back from the last request, to leave the tools usable."""
        self._tools_done = False
        self._shown: Any = None
        self._shown_length = 0

    async def prepare(self, turn: Turn, draft: Draft) -> None:
        model, rules = draft.model, self._rules
        self._enforced_on, self._schema_waits, self._shown, self._shown_length = None, False, None, 0
        self._fitted, self._transcript = False, turn.transcript
        available = model._traits.schema_mode and model._source not in rules.rejected_by
        if start := turn.transcript.turn:  # a value that was computed without an argument would be wrong
            draft.needed_files = files_in(start.message["content"])
        if self._returns is None or "response_format" in draft.fields:
            return
        if rules.mode == "prompt" or (rules.mode == "auto" and not available):
            return
        form = self._returns.response_format(model._traits.schema_subset)
        if rules.mode == "auto" and model._traits.schema_subset and not form["json_schema"]["strict"]:
            return  # the type is beyond the provider's subset, so the prompt and the validation must do
        if (draft.tools or draft.provider_tools) and not model._traits.schema_with_tools:
            if not self._tools_done:
                self._schema_waits = True
                return
            draft.fields["tool_choice"] = "none"
        draft.fields["response_format"] = form
        self._enforced_on = model._source
        self._fitted = bool(model._traits.schema_subset and form["json_schema"]["strict"])

    def recover(self, error: ModelError) -> bool:
        if (
            self._enforced_on is None
            or self._rules.mode != "auto"
            or not isinstance(error, BadRequestError | ServerError)
            or isinstance(error, ContextOverflowError)
            or not _ABOUT_SCHEMA.search(str(error))
        ):
            return False
        self._rules.rejected_by.add(self._enforced_on)
        return True

    def text_grew(self, turn: Turn, text: GrowingText, ended: bool) -> None:
        if not ended and text.length <= self._shown_length * (1 + PARTIAL_GROWTH):
            return
        self._shown_length = text.length
        partial = (
            self._returns.partial(text.read(), self._fitted)
            if self._returns
            else without_thinking(text.read()) or None
        )
        if partial is not None and partial != self._shown:
            self._shown = partial
            turn.emit(PartialOutputEvent(partial=copy_data(partial)))

    def review(self, reply: LLMResponse) -> str | None:
        # Text may have begun in replies that the provider paused. A value is whole in the last one.
        text = str(reply) if self._returns else self._transcript.answer or ""
        if reply.choices[0].finish_reason == "length":
            raise TruncatedError(
                f"the token limit cut {self._name}'s reply; raise max_tokens. It ends: {text[-200:]}"
            )
        try:
            answer = without_thinking(text)
            if (text.strip() or reply.choices[0].message.reasoning) and not answer.strip():
                raise NoJSON("- the reply has thinking but no answer")
            self.value = self._returns.parse(answer, self._fitted) if self._returns else answer
        except ValueError as problems:
            # Prose after tool use is no failure yet: the schema has not been enforced so far.
            self._retries_left -= not (self._schema_waits and isinstance(problems, NoJSON))
            self._tools_done = True
            if self._retries_left < 0:
                shown = text if len(text) <= 4000 else f"{text[:3000]} [...] {text[-1000:]}"
                error = OutputError(f"{self._name} got no valid value:\n{problems}\nThe last reply:\n{shown}")
                error.reply = text
                raise error from None
            wanted = "JSON that fits the schema" if self._returns else "the answer"
            return f"That reply cannot be used:\n{problems}\nReply again, with only {wanted}."
        return None
