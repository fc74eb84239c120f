"""Runs llama.cpp's server in this process, and calls it over HTTP like any other model."""

import atexit
import os
import secrets
import threading
from contextlib import aclosing
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta

from agentfn.errors import ConfigError, ModelError, needs_extra
from agentfn.models.base import Batches, ModelCall, Switches
from agentfn.models.compatible import OpenAICompatible
from agentfn.models.http.keys import APIKeyPool
from agentfn.models.settings import check_settings
from agentfn.user_code import in_thread


class LocalModel(OpenAICompatible):
    """A model that runs on this computer with llama.cpp, and needs no key. It needs the `local` extra."""

    def __init__(
        self,
        source: str | os.PathLike[str] | None = None,
        *,
        context_window: Annotated[int, Meta(ge=1)] = 8192,
        threads: Annotated[int, Meta(ge=1)] | None = None,
        verbose: bool = False,
        **settings: Any,
    ) -> None:
        """Set up a model that runs on this computer. Nothing is downloaded or loaded before its first call.

        Args:
            source: A GGUF file, or a Hugging Face repository as "owner/name" or "owner/name:Q4_K_M".
                The default is a small model, which is good for a trial only.
            context_window: How many tokens of context to allocate.
            threads: How many CPU threads to use. By default llama.cpp chooses.
            verbose: Let llama.cpp write its log to stderr.
            **settings: Those of `OpenAICompatible`, such as `api_params`.
        """
        check_settings(LocalModel.__init__, locals(), but=("source", "verbose", "settings"))
        self._repository = self._file = None
        if isinstance(source, os.PathLike) or str(source).lower().endswith(".gguf"):
            self._file = Path(source or "").expanduser().absolute()
        else:
            self._repository = source
        self._key, self._threads, self._verbose = secrets.token_urlsafe(32), threads, verbose
        self._server: Any = None
        self._lock = threading.Lock()
        name = self._file.name if self._file else self._repository or "local"
        settings = {"max_retries": 2, "context_window": context_window, **settings}
        super().__init__(APIKeyPool(self._key, "local"), name, "http://127.0.0.1/v1", **settings)
        del self.base_url  # the port is known only once the server is up
        self.host = "127.0.0.1"

    @cached_property
    def base_url(self) -> str:  # type: ignore[override]
        """The address of the model's local server. Reading it starts the server."""
        return f"{self.start()._server.listening_address}/v1"

    @cached_property
    def path(self) -> Path:
        """The path of the model's GGUF file. Reading it downloads the model if need be."""
        if self._file is None:
            Switches.check_real_call(self)
            with needs_extra("local"):
                from agentfn.models.local import hub
            return hub.fetch(self._repository) if self._repository else hub.fetch_default()
        if not self._file.is_file():
            raise ConfigError(f"there is no model file at {self._file}")
        return self._file

    def start(self) -> Self:
        """Download and load the model now, and not at its first call. This blocks, and gives the model."""
        Switches.check_real_call(self)
        with self._lock:
            if self._server is None:
                self._server = self._load()
                atexit.register(self.close)  # this also keeps the server up for those who took its address
        return self

    def close(self) -> None:
        """Unload the model and free its memory. A later call loads it again, at a new address."""
        with self._lock:
            atexit.unregister(self.close)
            for name in ("base_url", "_endpoints"):
                vars(self).pop(name, None)
            self._server = None

    @cached_property
    def source_name(self) -> str:
        return f"local/{self.model_name}"

    @property
    def job_identity(self) -> tuple[str, dict[str, Any]]:
        file = self._file and (str(self.path), self.path.stat().st_mtime_ns)
        return f"{self.source_name} {file}", self.api_params

    async def attempt_reply(self, call: ModelCall) -> Batches:
        Switches.check_real_call(self)
        if self._server is None:
            await in_thread(self.start)  # after an abort, a long download must not hold up the exit
        if call.fields.get("tool_choice") == "none":
            # llama.cpp would still show the tools to the model, and pass its call on as text.
            call = replace(call, tools=None, provider_tools=[])
        async with aclosing(super().attempt_reply(call)) as batches:
            async for batch in batches:
                yield batch

    def _load(self) -> Any:
        path = self.path
        with needs_extra("local"):
            import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.model_alias = {self.model_name}
        params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [self._key]
        params.ui = params.endpoint_slots = False
        params.verbosity = 3 if self._verbose else -1
        params.n_ctx, params.n_parallel, params.cache_ram_mib = self.context_window, 1, 1024
        params.n_batch = params.n_ubatch = 64  # an abort or an exit is noticed only between batches
        params.warmup = params.fit_params = False  # xllamacpp holds the GIL while it loads
        params.enable_reasoning, params.default_template_kwargs = 0, {"enable_thinking": "false"}
        if self._threads:
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = self._threads
        if "smollm2" in path.name.lower():
            params.chat_template = Path(__file__).with_name("smollm2.jinja").read_text()
            params.sampling.temp = 0  # SmolLM2 writes tool calls reliably only at temperature 0
            params.n_predict = 1024  # SmolLM2 can repeat itself until the context is full
        try:
            return xllamacpp.Server(params)
        except RuntimeError:
            raise ModelError(
                f"llama.cpp cannot load {path}: it is damaged, of an unknown kind or too large for "
                "the memory. LocalModel(..., verbose=True) shows the engine's log."
            ) from None


@cache
def shared_local_model(source: str | None) -> LocalModel:
    """One model for each name, so that agents that give the same name load it once."""
    return LocalModel(source)
