"""The agent and the model that a command line names."""

import argparse
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from agentfn.agents.chat import ChatAgent
from agentfn.cli.failures import describe
from agentfn.cli.importing import import_file, import_named
from agentfn.errors import ConfigError
from agentfn.models.base import Model
from agentfn.models.compatible import OpenAICompatible, load_models
from agentfn.models.named import resolve_model
from agentfn.ui.chat.speakers import agent_in, is_wrapper
from agentfn.ui.launcher import without_launcher


def load_agent(spec: str, cells_write_here: bool = False, or_wrapper: bool = False) -> Any:
    """The `@llm_chat` agent that "file.py:name" or "package.module:name" names, also from under `@tui`.

    With `or_wrapper`, the name may also be that of an async generator that wraps an agent.
    """
    place, name = _place_and_name(spec, "an agent")
    members = {key: without_launcher(value) for key, value in vars(_import(place, cells_write_here)).items()}
    if isinstance(found := members.get(name), ChatAgent) or (or_wrapper and is_wrapper(found)):
        return found
    problem = f"{name} is not an @llm_chat agent" if name in members else f"there is no {name}"
    if agent_in(found):
        problem = f"{name} only wraps an agent, and would be left out"
    agents = ", ".join(key for key, value in members.items() if isinstance(value, ChatAgent))
    raise ConfigError(f"{place}: {problem}. Its agents: {agents or 'none'}")


def load_function(spec: str, cells_write_here: bool = False) -> Callable[..., Any]:
    place, name = _place_and_name(spec, "a function")
    function: Callable[..., Any] | None = getattr(_import(place, cells_write_here), name, None)
    if not callable(function):
        raise ConfigError(f"{place} has no function {name}")
    return function


def _place_and_name(spec: str, what: str) -> tuple[str, str]:
    place, _, name = spec.rpartition(":")
    if not (name and (place.endswith(".py") or all(map(str.isidentifier, place.split("."))))):
        raise ConfigError(f"{spec!r} does not name {what}: write file.py:name or package.module:name")
    return place, name


def _import(place: str, cells_write_here: bool) -> ModuleType:
    path = Path(place).resolve() if place.endswith(".py") else None
    if path and not path.is_file():
        raise ConfigError(f"there is no file {place}")
    try:
        with redirect_stdout(sys.stderr):  # stdout may be JSON Lines
            return import_file(path, cells_write_here) if path else import_named(place, cells_write_here)
    except Exception as error:
        problem = f"{_where(error, place, path)}: {describe(error)}"
        missing = error.name if isinstance(error, ModuleNotFoundError) and cells_write_here else None
        if missing and (os.path.isdir(missing) or os.path.isfile(f"{missing}.py")):
            problem += ". To import it under --sandbox, set PYTHONPATH=. and cells will only read here."
        raise ConfigError(problem) from error


def _where(error: Exception, place: str, path: Path | None) -> str:
    """The line of the named file or module that has failed, if one has."""
    lines = [
        f"{place if path else os.path.relpath(frame.f_code.co_filename)}:{number}"
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == str(path) or frame.f_globals.get("__name__") == place
    ]
    return lines[-1] if lines else place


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
