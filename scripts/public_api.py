"""Lists the public names and signatures of the imported agentfn, and compares two such listings.

At a release: `python scripts/public_api.py > tests/released/VERSION.txt`.

A line is `NAME KIND: DETAIL`. The detail is a signature, which later code may extend, or a list of
words, to which later code may add.
"""

import argparse
import ast
import enum
import inspect
import pkgutil
import re
import textwrap
import tomllib
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import agentfn
import agentfn.cli

Listing = dict[str, str]
Lines = Iterator[tuple[str, str]]
Parameter = inspect.Parameter

MODULES = ("agentfn", "agentfn.testing", "agentfn.repl", "agentfn.ui.app", "agentfn.web", "SimpleLLMFunc")
INTERNAL = {
    *("attempt_reply", "retried_chunks", "source_name", "request_traits", "call_tariff", "provider_label"),
    *("adopt_store", "directory_for_results", "enter", "fit"),
}
"""Members of public classes that are there for agentfn's other packages, and so have no underscore."""
SPECIAL_METHODS = re.compile(r"__(call|get|a?iter|a?enter|a?exit|await|getitem|len|str|eq)__")


def listing(brief: bool = False) -> Listing:
    """With `brief`, an object that has several names is described under the first only."""
    exports = _exports()

    def names_of(value: object) -> list[str]:
        return [name for name, other in exports.items() if other is value][: 1 if brief else None]

    lines: Listing = {}
    for name, value in exports.items():
        if aliases := [alias for alias in names_of(value) if alias != name]:
            lines[f"{name} is"] = " ".join(aliases)
        if brief and aliases:
            continue
        if inspect.isclass(value) and _is_ours(value):
            lines.update(_class(name, value, names_of))
        elif inspect.isfunction(value):
            lines.update([_function(name, value)])
        else:
            lines[f"{name} value"] = repr(value) if isinstance(value, str | int) else ""
    return lines | dict(_agents()) | dict(_command(_parser())) | {"pip extras": _words(_extras())}


def _exports() -> dict[str, object]:
    found = [
        *pkgutil.iter_modules(import_module("agentfn.integrations").__path__, "agentfn.integrations."),
        *pkgutil.walk_packages(import_module("SimpleLLMFunc").__path__, "SimpleLLMFunc."),
    ]
    modules = map(import_module, [*MODULES, *(module.name for module in found)])
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules
        for name in getattr(module, "__all__", ())
    }


def _is_ours(kind: type) -> bool:
    return kind.__module__.split(".")[0] in MODULES


def _words(words: Iterable[str]) -> str:
    return " ".join(sorted(set(words)))


def _class(name: str, kind: type, names_of: Callable[[object], list[str]]) -> Lines:
    if issubclass(kind, enum.Enum):
        yield f"{name} enum", _words(f"{key}={member.value!r}" for key, member in kind.__members__.items())
    else:
        yield f"{name} class", "" if typing.is_typeddict(kind) else _signature(kind)
    bases = [
        alias
        for base in kind.__mro__[1:-1]
        for alias in ([base.__name__] if base.__module__ == "builtins" else names_of(base))
    ]
    if bases:
        yield f"{name} bases", _words(bases)
    if not issubclass(kind, enum.Enum):
        yield from _members(name, kind)


def _members(name: str, kind: type) -> Lines:
    """Fields and properties are both attributes, since a caller cannot tell them apart."""
    ours = [base for base in kind.__mro__ if _is_ours(base)]
    found = {key for base in ours for key in (*vars(base), *inspect.get_annotations(base), *_assigned(base))}
    found -= INTERNAL
    attributes = []
    for key in sorted(key for key in found if not key.startswith("_") or SPECIAL_METHODS.fullmatch(key)):
        member = getattr(kind, key, None)
        if inspect.isfunction(member) or inspect.ismethod(member):
            is_plain = inspect.isfunction(inspect.getattr_static(kind, key))
            yield _function(f"{name}.{key}", member, takes_self=is_plain)
        else:
            attributes.append(key)
    if attributes:
        yield f"{name} attributes", _words(attributes)


@cache
def _assigned(kind: type) -> set[str]:
    """The attributes that a class's methods set on `self`."""
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return {node.attr for node in stored if ast.unparse(node.value) == "self"}


def _function(name: str, function: Callable[..., Any], takes_self: bool = False) -> tuple[str, str]:
    kind = "async method" if takes_self else "async function"
    if not inspect.iscoroutinefunction(function):
        kind = kind.removeprefix("async ")
    if not takes_self and "*args" in _signature(function):  # its options show only in its overloads
        function = [function, *typing.get_overloads(function)][-1]
    return f"{name} {kind}", _signature(function, skip=takes_self)


class _Source(str):
    """A default that shows in a signature as exactly this text."""

    __repr__ = str.__str__


def _default(value: object) -> object:
    if value is Parameter.empty:
        return value
    if isinstance(value, enum.Enum):
        return _Source(repr(value.value))
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return _Source("...")
    return value


def _signature(function: Callable[..., Any], skip: int = 0) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return str(
        inspect.Signature([Parameter(p.name, p.kind, default=_default(p.default)) for p in parameters])
    )


def _agents() -> Lines:
    async def body() -> None: ...

    for decorator in (agentfn.llm_chat, agentfn.llm_function):
        name, agent = f"@{decorator.__name__}", typing.cast(Any, decorator)("local")(body)
        yield from _members(name, type(agent))
        try:
            agent(_unknown=None)
        except TypeError as error:  # its message lists the keywords that a call does take
            yield f"{name} keywords", _words(re.findall(r"\b_(?!unknown)\w+", str(error)))


def _parser() -> argparse.ArgumentParser:
    """The command builds its parser as it runs, so it is stopped where it would parse."""
    stop = patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    with stop as parse, suppress(SystemExit):
        agentfn.cli.main([])
    return typing.cast(argparse.ArgumentParser, parse.call_args.args[0])


def _command(parser: argparse.ArgumentParser) -> Lines:
    """What a command needs shows as a signature, so that a newly required argument is a break."""
    flags, positional, required = [], [], []
    subcommands: list[argparse.ArgumentParser] = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            subcommands += action.choices.values()
        elif action.option_strings:
            flags += [flag + ("" if action.nargs == 0 else "=VALUE") for flag in action.option_strings]
            required += [Parameter(action.dest, Parameter.KEYWORD_ONLY)] * action.required
        else:
            default = _Source("...") if action.nargs in ("?", "*") else Parameter.empty
            positional.append(Parameter(action.dest, Parameter.POSITIONAL_ONLY, default=default))
            positional += [Parameter("more", Parameter.VAR_POSITIONAL)] * (action.nargs in ("+", "*"))
    yield f"{parser.prog} command", str(inspect.Signature(positional + required))
    yield f"{parser.prog} flags", _words(flags)
    for subcommand in subcommands:
        yield from _command(subcommand)


def _extras() -> set[str]:
    project = tomllib.loads((Path(agentfn.__file__).parents[2] / "pyproject.toml").read_text())["project"]
    return set(project["optional-dependencies"]) - {"dev"}


def read(text: str) -> Listing:
    return {key: detail.strip() for key, _, detail in (line.partition(":") for line in text.splitlines())}


def breaks(released: Listing, current: Listing) -> Iterator[str]:
    """What a program that was written against `released` can no longer do."""
    for key, old in released.items():
        if (new := current.get(key)) is None:
            yield f"{key}: is gone"
        elif old.startswith("("):
            yield from (f"{key}: {change}" for change in _signature_breaks(_parse(old), _parse(new)))
        else:
            yield from (f"{key}: {word} is gone" for word in old.split() if word not in new.split())


def _parse(signature: str) -> list[Parameter]:
    return list(inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters.values())


def _signature_breaks(old: list[Parameter], new: list[Parameter]) -> Iterator[str]:
    by_position = [p for p in new if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    by_name = {p.name: p for p in new if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    kept = []
    for position, was in enumerate(old):
        now = by_name.get(was.name)
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            now = next((p for p in new if p.kind is was.kind), None)
        elif was.kind is was.POSITIONAL_ONLY:
            now = by_position[position] if position < len(by_position) else None
        if now is None:
            yield f"{was.name} is gone"
            continue
        kept.append(now.name)
        if was.kind is was.POSITIONAL_OR_KEYWORD and now not in by_position[position : position + 1]:
            yield f"{was.name} has lost its position"
        if was.default is not was.empty and now.default is now.empty:
            yield f"{was.name} is now required"
        elif was.default is not was.empty and now.default != was.default:
            yield f"the default of {was.name} is now {now.default!r}"
    named = (p for p in new if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    yield from (f"{p.name} is now required" for p in named if p.name not in kept and p.default is p.empty)


if __name__ == "__main__":
    for key, detail in listing(brief=True).items():
        print(f"{key}: {detail}".rstrip())
