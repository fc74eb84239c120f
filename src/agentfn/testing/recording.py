"""Real traffic, recorded once and replayed offline."""

import asyncio
import difflib
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from agentfn.errors import AgentError, ConfigError, ModelError, error_from_data, error_to_data
from agentfn.messages.history import with_call_ids
from agentfn.messages.jsontext import decode, encode
from agentfn.messages.wire import LLMStreamChunk
from agentfn.models.audience import Traits
from agentfn.models.base import Batches, LLM_Interface, Model, ModelCall
from agentfn.models.named import resolve_model
from agentfn.models.prices import Tariff
from agentfn.models.secrets import shown_fields
from agentfn.models.settings import read_json_file
from agentfn.testing.recording_v1 import migrate

FORMAT_VERSION = 2

_UNRECORDED_FIELDS = ("extra_headers", "extra_query", "timeout")
_NO_ID = re.compile("(?!)")


class RecordingMismatch(AgentError, AssertionError):
    """A test has made a request that its `Recording` lacks. The message has a diff to the nearest one."""


class _Exchange(msgspec.Struct, omit_defaults=True):
    request: dict[str, Any]
    chunks: list[dict[str, Any]]
    error: dict[str, Any] | None = None
    unfinished: bool = False
    """The turn was stopped before the reply ended."""


class Recording(Model):
    """A model for tests that records a real model's replies in a JSON file, and replays them once it exists.

    ```python
    with use_model(Recording("openai/gpt-6-sol", "recordings/hours.json")):
        result = clerk.run_sync("When do you open?")
    ```

    Tools really run in a replay. A request that was not recorded raises `RecordingMismatch`.

    Args:
        model: The real model or its name. It may be None for a replay, which never calls it.
        mode: "record" starts the file anew, and "replay" fails without it. The default is
            `$AGENTFN_RECORDING`, else "auto".
    """

    max_retries, retry_delay = 5, 0.0

    def __init__(
        self,
        model: LLM_Interface | str | None,
        path: str | os.PathLike[str],
        mode: Literal["auto", "record", "replay"] | None = None,
    ) -> None:
        self.path = Path(path)
        chosen = mode or os.environ.get("AGENTFN_RECORDING") or "auto"
        if chosen not in ("auto", "record", "replay"):
            raise ConfigError(f"a recording's mode is 'auto', 'record' or 'replay', not {chosen!r}")
        self.replaying = chosen == "replay" or (chosen == "auto" and self.path.exists())
        """Whether the replies come from the file, and not from the real model."""
        self._lock = threading.Lock()
        self._file_begun = False
        self._exchanges: dict[bytes, list[_Exchange]] = {}
        self._replayed: Counter[bytes] = Counter()
        self._compared: Callable[[dict[str, Any]], dict[str, Any]] = dict
        """Reduces a request to what is compared, which is all of it unless the file has format 1."""
        self._given = model
        if self.replaying:
            self._about = self._load()
        elif model is None:
            raise ConfigError(f"{self.path} has yet to be recorded, and that needs a model")
        else:
            self._inner = inner = resolve_model(model)
            # These shape the requests, so a replay must see them as they were.
            traits = {name: getattr(inner.request_traits, name) for name in Traits.__struct_fields__}
            self._about = _About(name=inner.model_name, context_window=inner.context_window, **traits)
        self.model_name, self.context_window = self._about.name, self._about.context_window

    @property
    def request_traits(self) -> Traits:
        return self._about

    @cached_property
    def call_tariff(self) -> Tariff:
        """The real model's prices. They are not recorded, so a replay has them only if it has the model."""
        with suppress(ConfigError):  # a replay needs no address or key
            if self._given is not None:
                return resolve_model(self._given).call_tariff
        return Tariff()

    def attempt_reply(self, call: ModelCall) -> Batches:
        fields = {name: value for name, value in call.fields.items() if name not in _UNRECORDED_FIELDS}
        request = {
            "messages": with_call_ids(call.messages, _NO_ID),  # ids may be random; their order is not
            "tools": call.tools,
            "fields": shown_fields(fields),
            "stream": call.stream,
        }
        if call.provider_tools:
            request["provider_tools"] = shown_fields(call.provider_tools)
        request = decode(encode(request))
        return self._replay(request) if self.replaying else self._record(call, request)

    async def _record(self, call: ModelCall, request: dict[str, Any]) -> Batches:
        exchange = _Exchange(request, [], unfinished=True)
        try:
            chunks = self._inner.retried_chunks(call.messages, call.all_tools, call.fields, call.stream)
            async with aclosing(chunks):
                async for chunk in chunks:
                    exchange.chunks.append(chunk.model_dump(exclude_none=True))
                    yield [chunk]
            exchange.unfinished = False
        except ModelError as error:
            exchange.unfinished, exchange.error = False, error_to_data(error)
            raise _retryable_if_begun(error, exchange) from None
        except Exception:
            exchange.request = {}  # the set-up failed, not the model: there is nothing to replay
            raise
        finally:
            if exchange.request:
                self._save(exchange)

    async def _replay(self, request: dict[str, Any]) -> Batches:
        key = self._key(request)
        with self._lock:
            recorded = self._exchanges.get(key)
            if recorded is None:
                raise RecordingMismatch(self._explain(request))
            # Equal requests get their replies in the recorded order; then the last one repeats.
            exchange = recorded[min(self._replayed[key], len(recorded) - 1)]
            self._replayed[key] += 1
        for chunk in exchange.chunks:
            await asyncio.sleep(0)
            yield [msgspec.convert(chunk, LLMStreamChunk)]
        if exchange.error is not None:
            raise _retryable_if_begun(error_from_data(exchange.error), exchange)
        if exchange.unfinished:
            await asyncio.sleep(5)  # the test stopped the turn here when it was recorded
            raise RecordingMismatch(
                f"{self.path} has only the start of this reply, because the turn was stopped"
            )

    def _explain(self, request: dict[str, Any]) -> str:
        def lines(data: Any) -> list[str]:
            text = json.dumps(data, indent=1, sort_keys=True, ensure_ascii=False)
            return text.replace("\\n", "\\n\n").splitlines()

        sent = lines(request)
        recorded = (lines(same[0].request) for same in self._exchanges.values())
        nearest = min(recorded, key=lambda other: len(set(other) ^ set(sent)), default=[])
        diff = "\n".join(difflib.unified_diff(nearest, sent, "recorded", "sent", lineterm=""))
        return f"this request is not in {self.path}. Delete the file to record it again.\n{diff}"

    def _load(self) -> "_About":
        if not self.path.is_file():
            raise ConfigError(f"there is no recording at {self.path}")
        data = read_json_file(self.path)
        version = data.get("agentfn_recording") if isinstance(data, dict) else None
        if version not in (1, FORMAT_VERSION):
            found = "is not a recording" if version is None else f"has format version {version}"
            raise ConfigError(f"{self.path} {found}; this agentfn reads versions 1 to {FORMAT_VERSION}")
        try:
            exchanges = msgspec.convert(data.get("exchanges"), list[_Exchange])
            for exchange in exchanges:
                msgspec.convert(exchange.chunks, list[LLMStreamChunk])
            if version == 1:
                self._compared = migrate(exchange.request for exchange in exchanges)
            for exchange in exchanges:
                self._exchanges.setdefault(self._key(exchange.request), []).append(exchange)
            return msgspec.convert(data.get("model"), _About)
        except msgspec.ValidationError as error:
            raise ConfigError(f"the recording {self.path} is damaged: {error}") from None

    def _key(self, request: dict[str, Any]) -> bytes:
        return msgspec.json.encode(self._compared(request), order="sorted")

    def _save(self, exchange: _Exchange) -> None:
        """Append in place, so that the file is whole after each exchange and a long one is not rewritten."""
        request = json.dumps(exchange.request, indent=1, ensure_ascii=False)
        rest = {name: value for name, value in msgspec.to_builtins(exchange).items() if name != "request"}
        chunks = ",\n ".join(encode(chunk).decode() for chunk in rest.pop("chunks"))
        notes = "".join(f', "{name}": {encode(value).decode()}' for name, value in rest.items())
        text = f'{{"request": {request},\n"chunks": [\n {chunks}\n]{notes}}}'.encode()
        end = b"\n]}\n"
        with self._lock:
            if not self._file_begun:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                about = encode(self._about)
                head = b'{"agentfn_recording": %d,\n"model": %s,\n"exchanges": [\n' % (FORMAT_VERSION, about)
                self.path.write_bytes(head + text + end)
                self._file_begun = True
                return
            with self.path.open("r+b") as file:
                file.seek(-len(end), os.SEEK_END)
                file.write(b",\n" + text + end)


class _About(Traits, frozen=True, kw_only=True):
    name: str
    context_window: int | None


def _retryable_if_begun(error: AgentError, exchange: _Exchange) -> AgentError:
    """Mark an error as final unless a stream broke off, since the recorded model has already retried."""
    if isinstance(error, ModelError) and not exchange.chunks:
        error.retryable = False
    return error
