"""From the name of a Hugging Face repository to a GGUF file in the cache."""

import atexit
import logging
import re
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path, constants, hf_hub_download, list_repo_files
from huggingface_hub.errors import HfHubHTTPError

from agentfn.errors import ConfigError, ModelError, needs_extra

DEFAULT = "Qwen/Qwen3-1.7B-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PREFERRED = ("q4_k_m", "q8_0")

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?")
_CONVERTIBLE = re.compile(r"HuggingFaceTB/SmolLM2-\w+(\.\w+)?-Instruct")
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")

log = logging.getLogger("agentfn")
# At exit the hub's client closes its connections, and a download that nobody waits for would complain.
atexit.register(logging.getLogger("huggingface_hub").setLevel, logging.CRITICAL)


def fetch_default() -> Path:
    try:
        return fetch(DEFAULT)
    except ModelError as error:
        refused = error.status in (401, 403, 404, 451)
        # A failing network is no reason to start a second, larger download.
        if not (refused or _converted(FALLBACK).exists()):
            raise
        problem = f"refused {DEFAULT} (HTTP {error.status})" if refused else f"is not serving {DEFAULT}"
        log.warning("The model hub %s; using %s.", problem, FALLBACK)
    return fetch(FALLBACK)


def fetch(source: str) -> Path:
    """The model's file. The hub is asked only if the cache does not have it."""
    named = _REPOSITORY.fullmatch(source)
    if named is None:
        raise ConfigError(f"{source!r} is neither a .gguf file nor a repository such as {DEFAULT!r}")
    repository, wanted = named.groups()
    if _CONVERTIBLE.fullmatch(repository):
        return _fetch_and_convert(repository)
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    for snapshot in folder.glob("snapshots/*"):
        cached = (str(file.relative_to(snapshot)) for file in snapshot.rglob("*") if file.is_file())
        if parts := _choose(cached, wanted):
            return snapshot / parts[0]
    try:
        files = list_repo_files(repository)
    except Exception as error:
        raise _failure(repository, error) from error
    parts = _choose(files, wanted)
    if not parts:
        others = ", ".join(name for name in files if name.endswith(".gguf"))
        hint = f" for {wanted!r}, only {others}" if wanted and others else ""
        raise ConfigError(f"{repository} has no GGUF model{hint}")
    return [_download(repository, name) for name in parts][0]  # noqa: RUF015  # every part is needed


def _choose(files: Iterable[str], wanted: str | None) -> list[str]:
    """The best model among these files: one name, or all the parts of a split one."""
    models: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf") and "mmproj" not in name.lower() and (wanted or "").lower() in name.lower():
            models.setdefault(_PART.sub("", name).lower(), []).append(name)
    whole = [
        name
        for name, parts in models.items()
        if not (split := _PART.search(parts[0])) or len(parts) >= int(split[2])
    ]
    best = min(whole, key=lambda name: ([kind not in name for kind in PREFERRED], len(name)), default=None)
    return models[best] if best else []


def _download(repository: str, name: str) -> Path:
    try:
        path = Path(hf_hub_download(repository, name))
    except Exception as error:
        raise _failure(repository, error) from error
    blob = path.resolve()
    for leftover in blob.parent.glob(f"{blob.name}*.incomplete"):  # of downloads that were killed
        leftover.unlink(missing_ok=True)
    return path


def _failure(repository: str, error: Exception) -> ModelError:
    cause = error.__cause__ if isinstance(error.__cause__, HfHubHTTPError) else error
    if isinstance(cause, HfHubHTTPError):
        status = cause.response.status_code
        hint = " Check its name; a private or gated one needs HF_TOKEN." if status in (401, 403, 404) else ""
        return ModelError(f"the model hub answered HTTP {status} for {repository}.{hint}", status=status)
    return ModelError(f"the download of {repository} failed: {type(error).__name__}: {error}")


def _converted(repository: str) -> Path:
    """Once this file exists, the download that it was made from is not needed, and may be deleted."""
    return cached_assets_path("agentfn") / f"{repository.partition('/')[2]}-Q8_0.gguf"


def _fetch_and_convert(repository: str) -> Path:
    target = _converted(repository)
    if target.exists():
        return target
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():  # unless another process has just made it
            with needs_extra("local"):
                from agentfn.models.local.convert import convert

            names = ("config.json", "tokenizer.json", "model.safetensors")
            config, tokenizer, weights = (_download(repository, name) for name in names)
            partial = target.with_suffix(".incomplete")
            try:
                convert(config, tokenizer, weights, partial)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    return target
