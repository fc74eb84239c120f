"""The agent and the model that a command line names."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from agentfn.cli.failures import describe
from agentfn.decorators.chat import ChatAgent
from agentfn.errors import ConfigError
from agentfn.models.base import Model
from agentfn.models.compatible import OpenAICompatible, load_models
from agentfn.models.named import resolve_model


def load_agent(spec: str) -> ChatAgent[..., Any]:
    """The `@llm_chat` agent that "file.py:name" names, also from under `@tui`."""
    file, name = _file_and_name(spec, "an agent")
    members = {key: _agent_in(value) for key, value in vars(_import(Path(file))).items()}
    if (agent := members.get(name)) is not None:
        return agent
    problem = f"{name} is not an @llm_chat agent" if name in members else f"there is no {name}"
    agents = ", ".join(key for key, value in members.items() if value is not None)
    raise ConfigError(f"{file}: {problem}. Its agents: {agents or 'none'}")


def load_function(spec: str) -> Callable[..., Any]:
    """If an agent has been loaded from its file, the two share that file's globals."""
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


def _agent_in(value: Any) -> ChatAgent[..., Any] | None:
    if inspect.isfunction(value):
        value = inspect.unwrap(value, stop=lambda inner: isinstance(inner, ChatAgent))
    return value if isinstance(value, ChatAgent) else None


def _import(file: Path) -> ModuleType:
    path = file.resolve()
    if not path.is_file():
        raise ConfigError(f"there is no file {file}")
    # A file called json.py must not take the place of the module that everything else uses.
    name = f"_agentfn_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script
    try:
        with redirect_stdout(sys.stderr):  # stdout may be JSON Lines
            spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{file}:{lines[-1]}" if lines else file
        raise ConfigError(f"{where}: {describe(error)}") from error
    return module


def load_model(name: str | None, base_url: str | None, provider_file: str | None) -> Model | None:
    """None if the command line names no model."""
    if provider_file is not None:
        return _from_provider_file(provider_file, name)
    if base_url is None:
        return None if name is None else resolve_model(name)
    if name is None:
        raise ConfigError("--base-url needs --model, the model's name on that server")
    # Not OPENAI_API_KEY: that one should not go to whatever address is typed here.
    return OpenAICompatible(os.environ.get("AGENTFN_API_KEY", ""), name, base_url)


def _from_provider_file(path: str, wanted: str | None) -> Model:
    models = {
        f"{provider}/{name}": model
        for provider, by_name in load_models(path).items()
        for name, model in by_name.items()
    }
    if wanted in models:
        return models[wanted]
    found = [model for model in models.values() if wanted in (None, model.model_name)]
    if len(found) == 1:
        return found[0]
    problem = "has several models" if found else f"has no model {wanted or ''}".strip()
    raise ConfigError(f"{path} {problem}. Give --model one of: {', '.join(models) or 'nothing'}")
