"""Writes `agents/decorators.pyi` from the declared options. With --check, it fails if that file is outdated.

`using` takes its options as `**options: Unpack[...]`. A decorator also takes any other keyword, which mypy
cannot yet combine with `Unpack` (PEP 728), so the decorators' signatures must spell each option out.
"""

import ast
import inspect
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from typing import Any

import agentfn
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.function import FunctionSpec
from agentfn.agents.spec import AgentSpec

PACKAGE = Path(agentfn.__file__).parent
STUB = PACKAGE / "agents/decorators.pyi"
DECLARING = ("loop/controls/options.py", "agents/options.py")

HEAD = """\
# Written by scripts/decorator_signatures.py from the options' declarations.
from collections.abc import AsyncGenerator, Coroutine, Generator
from typing import ParamSpec, Protocol, TypeVar, overload
from typing_extensions import TypeForm
from agentfn.agents.chat import ChatAgent
from agentfn.agents.function import FunctionAgent
from agentfn.events.outputs import EventYield, Outputs, ReactOutput, ResponseYield
from agentfn.messages.history import MessageList
{imports}

P = ParamSpec("P")
T = TypeVar("T")

class _TypedFunction(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, func: Callable[P, Coroutine[Any, Any, T]], /
    ) -> FunctionAgent[P, Coroutine[Any, Any, T], AsyncGenerator[T, None]]: ...
    @overload
    def __call__(self, func: Callable[P, T], /) -> FunctionAgent[P, T, Generator[T, None, None]]: ...

# fmt: off
"""
# For each overload: the keyword that selects it, and what the decorator then gives.
CHAT = [
    ("enable_event: Literal[False]", "Callable[[Callable[P, Any]], ChatAgent[P, tuple[Any, MessageList]]]"),
    (
        "output_type: TypeForm[T]",
        "Callable[[Callable[P, Any]], ChatAgent[P, ResponseYield[T] | EventYield, T]]",
    ),
    ("output_type: None = ...", "Callable[[Callable[P, Any]], ChatAgent[P, ReactOutput, str]]"),
]
FUNCTION = [
    ("enable_event: Literal[True]", "Callable[[Callable[P, Any]], FunctionAgent[P, Outputs, Any]]"),
    ("", "_TypedFunction"),
]


def declarations() -> tuple[dict[str, str], list[str]]:
    """Each option's type as it is written, and imports for every name that a type may use."""
    types, imports = {}, []
    for file in DECLARING:
        module = "agentfn." + file.removesuffix(".py").replace("/", ".")
        for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
            match node:
                case ast.AnnAssign(
                    ast.Name(name), ast.Subscript(ast.Name("Annotated"), ast.Tuple([kind, _]))
                ):
                    types[name] = str(kind.value) if isinstance(kind, ast.Constant) else ast.unparse(kind)
                case ast.ImportFrom():
                    imports += [f"from {node.module} import {alias.name}" for alias in node.names]
                case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) if node.col_offset == 0:
                    imports.append(f"from {module} import {name}")
    return types, imports


def overloads(
    decorator: Callable[..., Any], kind: type[AgentSpec], forms: list[tuple[str, str]], types: dict[str, str]
) -> str:
    text = ""
    # An editor shows the docstring of the overload that a call matches, and may not look beyond the stub.
    docstring = indent(f"'''{inspect.getdoc(decorator)}\n'''\n", "    ")
    for keyword, gives in forms:
        selector, options = keyword.partition(":")[0], [*kind.POSITIONAL]
        in_order = options[: options.index(selector)] if selector in options else options
        by_name = [
            name
            for name in kind.OPTIONS.by_name
            if name not in (*in_order, selector, "model", "llm_interface")
        ]
        parameters = [
            f"llm_interface: {types['model']}",
            *(f"{name}: {types[name]} = ..." for name in in_order),
            "*",
            *filter(None, [keyword]),
            *(f"{name}: {types[name]} = ..." for name in by_name),
            # Any other keyword is a request field, but for these, which are refused.
            *(
                f"{name}: Never = ..."
                for name in types
                if name == "model" or name not in kind.OPTIONS.by_name
            ),
            "**request_fields: Any",
        ]
        lines = ["   "]
        for parameter in parameters:
            if len(lines[-1]) + len(parameter) > 108:
                lines.append("   ")
            lines[-1] += f" {parameter},"
        text += "\n".join(["@overload", f"def {decorator.__name__}(", *lines, f") -> {gives}:", docstring])
    return text


def stub() -> str:
    types, imports = declarations()
    body = overloads(agentfn.llm_chat, ChatSpec, CHAT, types)
    body += overloads(agentfn.llm_function, FunctionSpec, FUNCTION, types)
    used = {line for line in imports if line.split()[-1] in re.findall(r"\w+", body)}
    text = HEAD.format(imports="\n".join(["from typing import Never", *sorted(used)])) + body
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(STUB)]
        text = subprocess.run(ruff, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        STUB.write_text(stub())
    elif STUB.read_text() != stub():
        sys.exit(f"{STUB} is outdated: run python scripts/decorator_signatures.py")
