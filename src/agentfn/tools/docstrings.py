"""The descriptions in a function's docstring."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

_HEADINGS = {"参数": "Args", "返回": "Returns", "返回值": "Returns", "异常": "Raises", "示例": "Examples"}
_GOOGLE_SECTION = re.compile(
    r"^(Args|Arguments|Parameters|Params|Returns|Yields|Raises):\n(?:[ \t].*\n?|\n)*", re.M
)
_REST_REMARK = re.compile(r"(?m)^:(?:returns?|rtype|raises?)\b.*(?:\n[ \t].*)*\n\n+([^:](?:.+\n?)+)")
_NUMPY_REMARKS = ("notes", "warnings", "see_also", "examples")
_NOT_FOR_THE_MODEL = {"self", "cls", "history", "chat_history"}


def innermost(func: Callable[..., Any]) -> Any:
    """The function inside any wrappers and partials."""
    func = inspect.unwrap(func)
    return innermost(func.func) if isinstance(func, partial) else func


def read_docstring(func: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """A function's description, and that of each parameter."""
    target = innermost(func)
    text = inspect.getdoc(target) or ""
    own = None if inspect.isroutine(target) else type(target).__call__.__doc__
    if own and own != type.__call__.__doc__:
        text = f"{text}\n\n{inspect.cleandoc(own)}".strip()
    if not re.search(r"[:：]|---", text):
        return text, {}
    import docstring_parser

    heading = rf"^({'|'.join(_HEADINGS)}|[A-Z]\w+) *[:：] *$"
    text = re.sub(heading, lambda m: f"{_HEADINGS.get(m[1], m[1])}:", text, flags=re.M)
    text = re.sub(r"^([ \t]+\w+|:param [\w ]+) *([(（][^)）\n]*[)）])? *： *", r"\1: ", text, flags=re.M)
    parsed = docstring_parser.parse(f"\n{text}")
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    paragraphs = [gap.join(filter(None, (parsed.short_description, parsed.long_description)))]
    if parsed.style is docstring_parser.DocstringStyle.GOOGLE:  # its parser drops examples and remarks
        paragraphs = [_GOOGLE_SECTION.sub("", text).strip()]
    if parsed.style is docstring_parser.DocstringStyle.REST:  # its parser adds remarks to the field above
        paragraphs += _REST_REMARK.findall(text)
    for remark in (item for item in parsed.meta if parsed.style.name == "NUMPYDOC"):  # type: ignore[union-attr]
        if remark.args[0] in _NUMPY_REMARKS:
            paragraphs.append("\n".join(filter(None, (getattr(remark, "snippet", ""), remark.description))))

    about: dict[str, str] = {}
    for item in (item for item in parsed.params if item.description):
        names = [name.strip(" -*`\\") for name in item.arg_name.split(",")]
        about |= dict.fromkeys(names, item.description or "")
        if not set(names) <= _named_parameters(target) | _NOT_FOR_THE_MODEL and item.args[0] != "attribute":
            paragraphs.append(f"{item.arg_name}: {item.description}")  # not a parameter, so not in the schema
    return "\n\n".join(filter(None, paragraphs)), about


def _named_parameters(func: Callable[..., Any]) -> set[str]:
    return {p.name for p in inspect.signature(func).parameters.values() if p.kind is not p.VAR_KEYWORD}
