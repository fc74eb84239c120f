"""Any library's object as built-in types, whole. Types are known by their methods, so none is imported."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from functools import partial
from types import SimpleNamespace
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_ONLY_AN_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+\b.*>")
_TABLE_PREVIEW = re.compile(r"\[\d+ rows x \d+ columns\]|Length: \d+, dtype|\d,? \.\.\.,? +-?\d[^\]]*\]")
_WHOLE_VALUE_METHODS = ("tolist", "to_pylist", "to_list", "getvalue")
_NEVER_WHOLE = {
    "raise_for_status": "; use the response's text or JSON",
    "savefig": "; save the figure, and use ImgPath",
    "collect explain": "; collect the lazy table first",
    "toarray": "; make the sparse array dense first",
    "tag attrib": "; write the XML element as text",
    "groupdict span": "; take the match's groups",
    "__func__ __self__": "; call the method",
}
"""Advice for objects that can never be shown whole, by the attributes that identify their class."""


class NoJSONForm(Exception):
    """The value has no JSON form: its text is only its type, its address or a preview."""

    def __init__(self, value: object, advice: str = "") -> None:
        super().__init__(f"an object of type {type(value).__name__}, which has no JSON form{advice}")
        self.label = f"<{type(value).__name__}>"


def builtin_form(value: Any, take: Callable[[Iterable[Any]], list[Any]]) -> Any:
    """One level of an object that a JSON encoder does not know. `take` reads what can only be iterated."""
    has = partial(_has, value)
    if callable(getattr(value, "model_dump", None)) and not isinstance(value, type):  # or a proxy for a model
        options = {"fallback": partial(builtin_form, take=take)} if has("__pydantic_serializer__") else {}
        try:
            return value.model_dump(mode="json", **options)
        except ValueError:  # a field holds what Pydantic cannot write
            return value.model_dump()
    if has("itertuples"):
        return _pandas_table(value)
    if has("iloc", "tolist"):
        return _pandas_column(value)
    if has("iter_rows", "columns", "shape"):
        return {"columns": value.columns, "rows": [*value.iter_rows()]}
    if has("dtype", "tolist", "astype"):
        return _numpy_array(value)
    if method := next(filter(has, _WHOLE_VALUE_METHODS), None):
        return getattr(value, method)()
    if has("_asdict", "_fields"):
        return _labelled(value._fields, value)
    if isinstance(value, Mapping):
        return _labelled(value.keys(), value.values())
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, BaseException):
        return _ADDRESS.sub("", f"{type(value).__name__}: {value}".removesuffix(": "))
    if isinstance(value, Iterator):
        return take(value)
    return _by_its_own_account(value, take)


def _by_its_own_account(value: Any, take: Callable[[Iterable[Any]], list[Any]]) -> Any:
    """An object's text, unless that is an address or a preview, or its class offers something better."""
    has = partial(_has, value)
    for names, advice in _NEVER_WHOLE.items():
        if has(*names.split()):
            raise NoJSONForm(value, advice)
    is_array = has("shape", "__getitem__") and value.shape != ()
    has_str = next(base for base in type(value).__mro__ if "__str__" in vars(base)) is not object
    if has("to_dict") and (is_array or not has_str):
        return value.to_dict()
    if is_array:
        raise NoJSONForm(value)
    if not (has_str or isinstance(value, range)):
        if has("keys", "__getitem__") and callable(value.keys):
            keys = [*value.keys()]  # a database row may repeat a name, and iterates its values
            return _labelled(keys, value if isinstance(value, Sequence) else [value[key] for key in keys])
        if isinstance(value, Sequence | Set | ValuesView):
            return take(value)
    text = str(value)
    is_address = not has_str and _ONLY_AN_ADDRESS.fullmatch(text)
    is_abridged = not has_str and has("__len__") and (text.startswith("<") or "..." in text)
    if has("__iter__") and (is_address or is_abridged):
        return take(value)
    if is_address or (_TABLE_PREVIEW.search(text) and not isinstance(value, str)):
        raise NoJSONForm(value)
    return _ADDRESS.sub("", text)


def _has(value: object, *names: str) -> bool:
    return all(hasattr(type(value), name) for name in names)  # an object may answer to any name


def _labelled(labels: Iterable[Any], values: Iterable[Any]) -> Any:
    """Values by their labels: a dict or, if a label repeats, a list of pairs."""
    pairs = [*zip(labels, values, strict=True)]
    return keyed if len(keyed := dict(pairs)) == len(pairs) else pairs


def _has_labels(frame: Any) -> bool:
    index = frame.index
    return any(index.names) or (getattr(index, "start", None), getattr(index, "step", None)) != (0, 1)


def _with_none(frame: Any) -> Any:
    return frame.astype(object).where(frame.notna(), None)


def _pandas_table(frame: Any) -> dict[str, Any]:
    names, rows = frame.columns.tolist(), [*_with_none(frame).itertuples(index=False, name=None)]
    if _has_labels(frame):
        names = ["index" if name is None else name for name in frame.index.names] + names
        labels = frame.index if frame.index.nlevels > 1 else zip(frame.index)
        rows = [label + row for label, row in zip(labels, rows or [()] * len(frame), strict=True)]
    return {"columns": names, "rows": rows}


def _pandas_column(series: Any) -> Any:
    values = _with_none(series).tolist()
    return _labelled(series.index, values) if _has_labels(series) else values


def _numpy_array(array: Any) -> Any:
    if names := getattr(array.dtype, "names", None):
        return {name: array[name] for name in names}
    # As a list, times that are finer than Python's own would be bare counts of nanoseconds.
    return (array.astype(str) if getattr(array.dtype, "kind", "") in ("m", "M") else array).tolist()
