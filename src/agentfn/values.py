"""Any library's object as built-in types, whole. Types are known by their methods, so none is imported."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")
_ONLY_AN_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+\b.*>")
_ARRAY_METHODS = ("tolist", "to_pylist", "to_list")


class NoJSONForm(Exception):
    """All that could be said of a value is its type, its address or a preview."""

    def __init__(self, value: object, advice: str = "") -> None:
        super().__init__(f"an object of type {type(value).__name__}, which has no JSON form{advice}")
        self.label = f"<{type(value).__name__}>"


def builtin_form(value: Any, take: Callable[[Iterable[Any]], list[Any]]) -> Any:
    """One level of an object that a JSON encoder does not know. `take` reads what can only be iterated."""
    kind = type(value)

    def has(*names: str) -> bool:
        return all(hasattr(kind, name) for name in names)  # some objects answer to any name; classes do not

    if callable(getattr(value, "model_dump", None)) and not isinstance(value, type):  # or a proxy for a model
        try:
            return value.model_dump(mode="json")
        except ValueError:  # a field is of a type that Pydantic cannot write
            return value.model_dump()
    if has("itertuples"):
        return _pandas_table(value)
    if has("iloc", "tolist"):
        return _pandas_column(value)
    if has("iter_rows", "columns", "shape"):
        return {"columns": value.columns, "rows": [*value.iter_rows()]}
    if has("dtype", "tolist", "astype"):
        return _numpy_array(value)
    if method := next(filter(has, _ARRAY_METHODS), None):
        return getattr(value, method)()
    if has("_asdict"):
        return value._asdict()
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, BaseException):
        return _ADDRESS.sub("", f"{kind.__name__}: {value}".removesuffix(": "))
    if has("raise_for_status"):
        raise NoJSONForm(value, "; use the response's text or JSON")
    if has("savefig"):
        raise NoJSONForm(value, "; save the figure, and use ImgPath")
    if has("tag", "attrib"):  # an XML element iterates its children, and leaves out its text
        raise NoJSONForm(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator):
        return take(value)
    # Arrays, lazy tables and matches print only a preview.
    if (
        has("shape", "__getitem__")
        or has("toarray")
        or has("collect", "explain")
        or isinstance(value, re.Match)
    ):
        if has("to_dict"):
            return value.to_dict()
        raise NoJSONForm(value)
    if next(base for base in kind.__mro__ if "__str__" in vars(base)) is object and kind is not range:
        if has("keys", "__getitem__"):
            return dict(value)
        if has("__iter__", "__len__"):
            return take(value)
        if has("to_dict"):
            return value.to_dict()
        if _ONLY_AN_ADDRESS.fullmatch(repr(value)):
            if has("__iter__"):
                return take(value)
            raise NoJSONForm(value)
    return _ADDRESS.sub("", str(value))


def _has_labels(frame: Any) -> bool:
    return any(frame.index.names) or frame.index.tolist() != [*range(len(frame))]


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
    if not _has_labels(series):
        return values
    pairs = [*zip(series.index, values, strict=True)]
    return dict(pairs) if series.index.is_unique else pairs


def _numpy_array(array: Any) -> Any:
    if names := getattr(array.dtype, "names", None):
        return {name: array[name] for name in names}
    # As a list, times that are finer than Python's own would be bare counts of nanoseconds.
    return (array.astype(str) if getattr(array.dtype, "kind", "") in ("m", "M") else array).tolist()
