"""Every public class and function has a docstring, for an editor's tooltip."""

import inspect
import pkgutil
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

import SimpleLLMFunc

MODULES = [
    *(f"agentfn{name}" for name in ("", ".testing", ".web", ".repl")),
    *(f"agentfn.integrations.{name}" for name in ("mcp", "otel", "temporal")),
    "SimpleLLMFunc",
    *(each.name for each in pkgutil.walk_packages(SimpleLLMFunc.__path__, "SimpleLLMFunc.")),
]
# What users import from a module that exports no list, or get without importing it.
OTHERS = {
    "agentfn.agents.chat": "ChatAgent",
    "agentfn.agents.function": "FunctionAgent",
    "agentfn.forms": "Form",
    "agentfn.memory.users.user_memory": "UserMemory Spending",
    "agentfn.messages.wire": "AssistantMessage Choice ChunkChoice Citation Delta Function",
    "agentfn.models.base": "ModelCall",
    "agentfn.storage.experiences": "Experience",
    "agentfn.ui.app": "run_tui",
}


def public():
    for module in map(import_module, MODULES):
        names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
        yield from (getattr(module, name) for name in names)
    for module, names in OTHERS.items():
        yield from (getattr(import_module(module), name) for name in names.split())


def is_ours(thing):
    return thing.__module__.partition(".")[0] in ("agentfn", "SimpleLLMFunc", __name__.partition(".")[0])


def is_method(member):
    kinds = property | cached_property | classmethod | staticmethod
    return inspect.isfunction(member) or isinstance(member, kinds)


def undocumented(things):
    missing = set()
    for thing in things:
        if not ((inspect.isclass(thing) or inspect.isfunction(thing)) and is_ours(thing)):
            continue
        if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):  # as a dataclass makes it
            missing.add(thing.__name__)
        classes = [*filter(is_ours, getattr(thing, "__mro__", ()))]
        methods = [(c, name, each) for c in classes for name, each in vars(c).items() if is_method(each)]
        documented = {name for _, name, method in methods if method.__doc__}
        missing |= {
            f"{c.__name__}.{name}" for c, name, _ in methods if name[0] != "_" and name not in documented
        }
    return sorted(missing)


def test_all_that_is_public_has_a_docstring():
    assert undocumented(public()) == []


def test_a_missing_docstring_is_reported():
    def function(): ...

    @dataclass
    class Data:
        field: int

    class Base(dict):
        """It has one."""

        def inherited(self):
            """It has one."""

        def get(self): ...
        @property
        def size(self): ...
        @classmethod
        def make(cls): ...

    class Derived(Base):
        def inherited(self): ...
        def _private(self): ...

    missing = ["Base.get", "Base.make", "Base.size", "Data", "Derived", "function"]
    assert undocumented([function, Data, Derived]) == missing
