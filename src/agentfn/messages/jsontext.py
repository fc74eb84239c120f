"""JSON as providers need it: no lone surrogates, no unbounded nesting, no lost digits."""

import json
import math
from collections.abc import Iterable, Iterator, Sized
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from agentfn.values import NoJSONForm, builtin_form

MAX_JSON_DEPTH = 100

T = TypeVar("T")


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels")


class WrittenNumber(float):
    """A number whose digits a float would change, such as `12.50`. It is encoded as it was written."""

    text: str


def _number(text: str) -> float:
    if repr(number := float(text)) != text:
        number = WrittenNumber(number)
        number.text = text
    return number


def with_plain_numbers(data: Any) -> Any:
    """Exact data in types that every JSON library takes. A whole number that a float rounds is an int."""
    if isinstance(data, dict):
        return {key: with_plain_numbers(item) for key, item in data.items()}
    if isinstance(data, list):
        return [*map(with_plain_numbers, data)]
    if not isinstance(data, WrittenNumber):
        return data
    if 2**53 <= abs(data) < math.inf and (written := Decimal(data.text)) != Decimal(repr(data)):
        return int(written) if written == int(written) else float(data)
    return float(data)


def well_formed(text: str) -> str:
    """Join split surrogate pairs and replace lone halves, which providers reject, with U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def copy_data(value: T) -> T:
    """Copy the dicts and lists in a value; everything else is shared."""
    data: Any = value
    if type(data) is dict:
        data = {key: item if type(item) is str else copy_data(item) for key, item in data.items()}
    elif type(data) is list:
        data = [copy_data(item) for item in data]
    return data  # type: ignore[no-any-return]


def _if_sized(items: Iterable[Any]) -> list[Any]:
    # An iterator may be endless, and reading it would use it up.
    if isinstance(items, Iterator) or not isinstance(items, Sized):
        raise NoJSONForm(items)
    return [*items]


def _plain(value: Any) -> Any:
    if type(value) is WrittenNumber:
        return msgspec.Raw(value.text)
    try:
        return builtin_form(value, _if_sized)
    except NoJSONForm as error:
        return error.label


def to_data(value: Any) -> Any:
    """Any value as JSON-ready data. What has no JSON form becomes its text, or its type's name."""
    try:
        return msgspec.to_builtins(value, enc_hook=_plain, str_keys=True, builtin_types=(WrittenNumber,))
    except (TypeError, ValueError, RecursionError):
        return str(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain)
_sorting_encoder = msgspec.json.Encoder(enc_hook=_plain, order="sorted")
_decode_exactly = msgspec.json.Decoder(float_hook=_number).decode


def _with_good_text(data: Any) -> Any:
    if isinstance(data, dict):
        return {_with_good_text(key): _with_good_text(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [*map(_with_good_text, data)]
    return well_formed(data) if isinstance(data, str) else data


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        return _encoder.encode(_with_good_text(to_data(value)))


def to_json(value: Any) -> str:
    return encode(value).decode()


def encode_sorted(value: Any) -> bytes:
    """The same bytes for equal data, whatever a database has done to the order of its keys."""
    try:
        return _sorting_encoder.encode(value)
    except UnicodeEncodeError:
        return _sorting_encoder.encode(msgspec.json.decode(encode(value)))


def to_text(value: Any) -> str:
    """A string as it is, anything else as JSON."""
    return well_formed(value) if isinstance(value, str) else encode(to_data(value)).decode()


def decode(text: str | bytes, exact: bool = False, mends: bool = False) -> Any:
    """Parse JSON, allowing the raw line ends and half surrogates that models put in strings.

    `exact` is for data that will be validated or encoded again. Such data may hold a `WrittenNumber`.
    `mends` replaces what strict JSON cannot hold, such as those half surrogates.
    """
    try:
        try:
            value = _decode_exactly(text) if exact else msgspec.json.decode(text)
        except ValueError:
            text = text if isinstance(text, str) else text.decode(errors="replace")
            value = json.loads(text, strict=False, parse_float=_number if exact else None)
            value = msgspec.json.decode(encode(value)) if mends else value
    except RecursionError:
        raise TooDeep from None
    if len(text) <= 2 * MAX_JSON_DEPTH:  # too short to nest that deep
        return value
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [item for box in containers for item in (box.values() if isinstance(box, dict) else box)]
    raise TooDeep
