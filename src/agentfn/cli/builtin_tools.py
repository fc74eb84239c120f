"""The tools of `agentfn chat`."""

import ast
import math
import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any

from agentfn.errors import ToolError

MAX_LENGTH = 1000
MAX_DIGITS = 4000


def _power(base: float, exponent: float) -> Any:
    if base and exponent * math.log10(abs(base)) > MAX_DIGITS:  # such a power could take hours
        raise OverflowError
    return base**exponent


def _round(number: float, digits: int = 0) -> float:
    return round(number, max(digits, -MAX_DIGITS - 1))  # round() works out 10 ** -digits


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan")},
    "floor": math.floor,
    "ceil": math.ceil,
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})


def calculator(expression: str) -> str:
    """Evaluate an arithmetic expression."""
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"the expression is longer than {MAX_LENGTH} characters")
    try:
        value = _evaluate(ast.parse(expression.translate(_SIGNS).strip(), mode="eval").body)
    except (SyntaxError, RecursionError):
        raise ToolError(f"{expression!r} is not an arithmetic expression") from None
    except OverflowError:
        raise ToolError("the result is too large") from None
    return str(value) if isinstance(value, int) else f"{value:.15g}"


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            value: Any = number
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*map(_evaluate, arguments))
        case _:
            raise ToolError(
                f"{ast.unparse(node)} is not arithmetic. Use numbers, + - * / // % ** and "
                + ", ".join([*_CONSTANTS, *_FUNCTIONS])
            )
    if value and math.log10(abs(value)) > MAX_DIGITS:
        raise OverflowError
    return value


def clock() -> str:
    """Tell the current date and time."""
    return f"{datetime.now().astimezone():%A %Y-%m-%d %H:%M:%S %Z}"
