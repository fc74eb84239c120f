"""The agent and the model that a command line names."""

import argparse
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from agentfn.agents.chat import ChatAgent
from agentfn.cli.failures import describe
from agentfn.errors import ConfigError
from agentfn.models.base import Model
from agentfn.models.compatible import OpenAICompatible, load_models
from agentfn.models.named import resolve_model
from agentfn.ui.launcher import without_launcher
from agentfn.ui.speakers import Partner, agent_in, is_wrapper

T = TypeVar("T")


def load_agent(spec: str) -> ChatAgent[..., Any]:
    """The `@llm_chat` agent that "file.py:name" names, also from under `@tui`."""
    return _load(spec, agent_in)


def load_partner(spec: str) -> Partner:
    """`load_agent`, but the name may also be that of an async generator that wraps an agent."""
    return _load(spec, _partner_in)


def _load(spec: str, find: Callable[[Any], T | None]) -> T:
    file, name = _file_and_name(spec, "an agent")
    members = vars(_import(Path(file)))
    if (found := find(members.get(name))) is not None:
        return found
    problem = f"{name} is not an @llm_chat agent" if name in members else f"there is no {name}"
    agents = ", ".join(key for key, value in members.items() if agent_in(value))
    raise ConfigError(f"{file}: {problem}. Its agents: {agents or 'none'}")


def load_function(spec: str) -> Callable[..., Any]:
    """The function that "file.py:name" names. A file that is already loaded is not run again."""
    file, name = _file_and_name(spec, "a function")
    path = str(Path(file).resolve())
    loaded = (module for module in [*sys.modules.values()][::-1] if getattr(module, "__file__", "") == path)
    function: Callable[..., Any] | None = getattr(next(loaded, None) or _import(Path(file)), name, None)
    if not callable(function):
        raise ConfigError(f"{file} has no function {name}")
    return function


def _file_and_name(spec: str, what: str) -> tuple[str, str]:
    file, _, name = spec.rpartition(":")
    if not (file.endswith(".py") and name):
        raise ConfigError(f"{spec!r} does not name {what}: write file.py:name")
    return file, name


def _partner_in(value: Any) -> Partner | None:
    return without_launcher(value) if is_wrapper(value) else agent_in(value)


def _import(file: Path) -> ModuleType:
    path = file.resolve()
    if not path.is_file():
        raise ConfigError(f"there is no file {file}")
    # A file called json.py must not take the place of the module that everything else uses.
    name = f"_agentfn_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # so that the file can import its neighbours, like a script
    try:
        with redirect_stdout(sys.stderr):  # stdout may be JSON Lines
            spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{file}:{lines[-1]}" if lines else file
        raise ConfigError(f"{where}: {describe(error)}") from error
    return module


def load_model(args: argparse.Namespace, has_own_agents: bool) -> Model | None:
    """None if the command line names no model. `$AGENTFN_MODEL` does not replace that of a user's agent."""
    usual, base_url = os.environ.get("AGENTFN_MODEL") or None, args.base_url
    if args.provider_file is not None:
        return _from_provider_file(args.provider_file, args.model, usual)
    name = usual if args.model is None and not (has_own_agents and base_url is None) else args.model
    if base_url is None:
        return None if name is None else resolve_model(name)
    if name is None:
        raise ConfigError("--base-url needs --model, the model's name on that server")
    # OPENAI_API_KEY is not used, because it must not be sent to an arbitrary address.
    return OpenAICompatible(os.environ.get("AGENTFN_API_KEY", ""), name, base_url)


def _from_provider_file(path: str, wanted: str | None, usual: str | None) -> Model:
    models = {
        f"{provider}/{name}": model
        for provider, by_name in load_models(path).items()
        for name, model in by_name.items()
    }
    if wanted is None and any(usual in (name, model.model_name) for name, model in models.items()):
        wanted = usual
    if wanted in models:
        return models[wanted]
    found = [model for model in models.values() if wanted in (None, model.model_name)]
    if len(found) == 1:
        return found[0]
    problem = "has several models" if found else f"has no model {wanted or ''}".strip()
    raise ConfigError(f"{path} {problem}. Give --model one of: {', '.join(models) or 'nothing'}")
