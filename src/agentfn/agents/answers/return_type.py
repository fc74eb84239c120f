"""A return type: its schema, and its value in what a model really writes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentfn.agents.answers.schema_subsets import SUBSETS, restored, within
from agentfn.errors import ConfigError
from agentfn.messages.jsontext import TooDeep, decode, to_text
from agentfn.models.reply.think_tags import without_thinking
from agentfn.tools.json_type import JsonType
from agentfn.tools.schemas.plain import Schema, map_subschemas, options_of, subschemas_of, values_of, wrapped

_WRAPPER = "value"
"""Providers enforce only a schema with an object at the top, so any other type goes under this key."""

_WORDS = {"true": True, "false": False, "null": None, "none": None}


class NoJSON(ValueError):
    """The reply is prose, not a value that happens to be wrong."""


class ReturnType:
    def __init__(self, annotation: Any, owner: str) -> None:
        import pydantic

        try:
            self._type = JsonType(annotation)
        except pydantic.PydanticUserError as error:
            raise ConfigError(
                f"the return type of {owner} cannot be read from JSON: {error.message}"
            ) from None
        schema = self._type.schema
        choices = {str(each): each for option in options_of(schema, schema) for each in values_of(option)}
        folded = {name.lower(): choice for name, choice in choices.items()}
        self._choices = (folded if len(folded) == len(choices) else {}) | choices
        self._wrapped = schema.get("type") != "object"
        self.schema: Schema = wrapped(_WRAPPER, schema) if self._wrapped else schema
        self.schema_text = to_text(self.schema)
        self._formats: dict[str | None, dict[str, Any]] = {}

    def response_format(self, subset: str | None) -> dict[str, Any]:
        """The request field that enforces the schema. It is `strict` if the subset can describe the type."""
        if subset not in self._formats:
            fitted = within(SUBSETS[subset], self.schema) if subset in SUBSETS else None
            schema = fitted or _closed(self.schema)
            strict = fitted is not None if subset else _fits_strict_mode(schema)
            json_schema = {"name": "answer", "schema": schema, "strict": strict}
            self._formats[subset] = {"type": "json_schema", "json_schema": json_schema}
        return self._formats[subset]

    def parse(self, reply: str, fitted: bool, may_guess: bool = False) -> Any:
        """The value in a reply. A ValueError says, in words for the model, why there is none.

        `fitted` says that the reply was written for the schema as it is within a provider's subset.
        """
        text = reply.strip()
        for candidate in _candidates(text):
            try:
                data = decode(candidate, exact=True)
            except TooDeep:
                raise
            except ValueError:
                continue
            # A bare number may stand for a `Literal` string that is spelt the same.
            return self._validate(self._choices.get(candidate, data), fitted, may_guess)
        return self._bare(_unfenced(text) if text.startswith("```") and text.endswith("```") else text)

    def _bare(self, text: str) -> Any:
        """A value that is not written as JSON, such as `True.` or `up`."""
        word = text.strip("*`'\"").removesuffix(".").strip("*`'\" !\n")
        if word.startswith(("{", "[")):
            raise ValueError("- the reply is not valid JSON")
        readings = [table[w] for table in (self._choices, _WORDS) for w in (word, word.lower()) if w in table]
        for reading in [*readings, text, word] if word else ():
            with suppress(ValueError):
                return self._validate(reading)
        raise NoJSON("- the reply is not JSON, nor a bare value of the right type")

    def partial(self, reply: str, fitted: bool) -> Any:
        """The part of the value that an unfinished reply already holds, or None."""
        from pydantic_core import from_json

        text = without_thinking(reply)
        if (start := re.search(r"[{\[]", text)) is None:
            return None
        try:
            data = from_json(text[start.start() :], allow_partial="trailing-strings")
        except ValueError:
            return None
        data = restored(data, self.schema, is_whole=False) if fitted else data
        return data.get(_WRAPPER) if self._wrapped and isinstance(data, dict) else data

    def _validate(self, data: Any, fitted: bool = False, may_guess: bool = False) -> Any:
        if self._wrapped and not (isinstance(data, dict) and data.keys() == {_WRAPPER}):
            data = {_WRAPPER: data}
        data = restored(data, self.schema) if fitted else data
        if self._wrapped:
            data = data[_WRAPPER]
        value = self._type.validate(data, may_guess)
        if isinstance(data, bool) and type(value) in (int, float):
            raise ValueError("- the value: Input should be a number")
        return value


def is_meant_as_json(reply: str) -> bool:
    """Whether the text is an attempt at JSON. Markdown may start with a bracket or a fence too."""
    if (text := reply.strip()).startswith(("{", "```json")):
        return True
    with suppress(ValueError):
        return isinstance(decode(_unfenced(text) if text.startswith("```") else text), dict | list)
    return False


def _candidates(text: str) -> Iterator[str]:
    """Where the JSON may be, from the most literal reading on."""
    yield text
    if not text.startswith(("{", "[", "`")):  # thinking may lack its opening tag, which was in the prompt
        text = text.rpartition("</think>")[2].strip()
        yield text
    # Prose may quote a number or a list in passing, so among prose only these count as the answer:
    # a list or an object in a fence, and an object after a lead-in.
    fenced = _unfenced(text)
    if fenced.startswith(("{", "[")) or re.fullmatch(r"```[^`]*(```)?", text):
        yield fenced
    if start := re.search(r"(?:^|:)[ \t]*(\{)", text, re.MULTILINE):
        yield "" if "[" in text[: start.start(1)] else text[start.start(1) : text.rfind("}") + 1]


def _unfenced(text: str) -> str:
    """What is inside a code fence, closed or not."""
    opening = re.search(r"```(?:json\b|[A-Za-z]*[ \t]*\r?\n)?", text, re.IGNORECASE)
    if opening is None:
        return text
    inside = text[opening.end() :]
    before, closing, after = inside.rpartition("```")
    return (before if closing and '"' not in after.partition("\n")[0] else inside).strip()


def _closed(schema: Schema) -> Schema:
    schema = map_subschemas(schema, _closed)
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def _fits_strict_mode(schema: Schema) -> bool:
    """OpenAI enforces only schemas in which every value has a type and every field is required."""
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema["properties"])
    ):
        return False
    has_type = bool(schema.keys() & {"type", "anyOf", "$ref"})
    return has_type and all(map(_fits_strict_mode, subschemas_of(schema)))
