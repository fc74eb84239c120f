"""Lets a cell await its calls to the host, although they are plain calls that give plain data.

None and True cannot be made awaitable, so the cell's syntax tree is rewritten where it awaits something or
hands it to asyncio. A call in such a place runs in a thread, and data from an earlier call is given as it is.
"""

import ast
from collections.abc import Callable, Iterable
from functools import partial
from threading import get_ident
from typing import Any

from .host import Host

_TAKE_ONE = ("create_task", "ensure_future", "run", "run_until_complete", "shield", "wait_for")

_checked: dict[int, object] = {}
"""By thread, the function that is about to be called. Evaluating it twice could have effects."""


def with_host_calls_awaitable(tree: ast.Module) -> ast.Module:
    rewritten: ast.Module = _Rewriter().visit(tree)
    return ast.fix_missing_locations(rewritten)


def as_async(function: Callable[..., Any]) -> Callable[..., Any]:
    import asyncio

    is_hosts = getattr(function, "__module__", None) == Host.__module__
    return partial(asyncio.to_thread, function) if is_hosts else function


def awaitable(value: Any) -> Any:
    async def ready() -> Any:
        return value

    return ready() if type(value) in (type(None), bool, int, float, str, list, dict) else value


def awaitables(values: Iterable[Any]) -> list[Any]:
    return [*map(awaitable, values)]


def is_asyncios(function: object) -> bool:
    found = str(getattr(function, "__module__", "")).startswith("asyncio.")
    _checked[get_ident()] = function
    return found


def checked() -> object:
    return _checked.pop(get_ident())


HELPERS = {f"__{each.__name__}__": each for each in (as_async, awaitable, awaitables, is_asyncios, checked)}
"""What rewritten code calls, by its names for them. Stored functions have those names too."""


class _Rewriter(ast.NodeTransformer):
    def visit_Await(self, node: ast.Await) -> ast.expr:
        self.generic_visit(node)
        node.value = _awaited(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node.func, node.args:
            case ast.Name(name) | ast.Attribute(_, name), [first, *others]:
                if name == "gather":
                    args = [*map(_awaited, node.args)]
                elif name == "as_completed":
                    args = [_all_awaited(first), *others]
                elif name in _TAKE_ONE:
                    args = [_awaited(first), *others]
                else:
                    return node
                # Others have these names too, as in subprocess.run, so the choice is made as the cell runs.
                function = ast.Call(ast.Name(f"__{checked.__name__}__", ast.Load()), [], [])
                for_asyncio, plain = (
                    ast.copy_location(ast.Call(function, each, node.keywords), node)
                    for each in (args, node.args)
                )
                choice = ast.IfExp(_through(is_asyncios, node.func), for_asyncio, plain)
                return ast.copy_location(choice, node)
        return node


def _through(helper: Callable[[Any], Any], node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Name(f"__{helper.__name__}__", ast.Load()), [node], []), node)


def _awaited(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred):
        return ast.copy_location(ast.Starred(_all_awaited(node.value), ast.Load()), node)
    if isinstance(node, ast.Call):
        node = ast.copy_location(ast.Call(_through(as_async, node.func), node.args, node.keywords), node)
    return _through(awaitable, node)


def _all_awaited(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.List | ast.Tuple):
        return ast.copy_location(ast.List([*map(_awaited, node.elts)], ast.Load()), node)
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return ast.copy_location(type(node)(_awaited(node.elt), node.generators), node)
    return _through(awaitables, node)
