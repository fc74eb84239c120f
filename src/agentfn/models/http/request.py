"""One model call as an HTTP request, and the corrections that a server's rejections make to it."""

import re
from dataclasses import replace
from typing import Any

from agentfn.errors import BadRequestError, ContextOverflowError, ModelError, QuotaError, RateLimitError
from agentfn.messages.jsontext import to_text
from agentfn.models.base import ModelCall, is_function
from agentfn.models.protocols.responses.writer import CHAT_ONLY_FIELDS
from agentfn.models.protocols.routing import RESPONSES, needs_chat, needs_responses, protocol_for
from agentfn.models.providers import CORRECTIONS, Changes, Provider

_NO_SUCH_PATH = (404, 405, 501)
_NO_RESPONSES = re.compile(r"(?i)not (implemented|support)|unsupported|reply (is not JSON|has no output)")
_PLACE = re.compile(r"\b(messages|input)[.\[](\d+)\]?(?:\.content[.\[](\d+))?")


class Request:
    def __init__(
        self,
        call: ModelCall,
        api: str,
        model_name: str,
        defaults: dict[str, Any],
        provider: Provider,
        may_lack_responses: bool,
    ) -> None:
        self.timeout: Any = ...
        self.query: Any = None
        self.headers: dict[str, str] = {}
        self.corrections: Changes = {}
        self.corrections_last = True
        """Whether the corrections should be kept for the model's later requests too."""
        self._extra_body: dict[str, Any] = {}
        self._given = self._call = call
        self._has_chat_tools = False
        if defaults or call.fields:
            self._sort(defaults | call.fields)
        self._api, self._model_name, self._provider = api, model_name, provider
        self._may_lack_responses = may_lack_responses
        self._tried: list[Changes] = []
        self._responses_error: ModelError | None = None
        self._write()

    def _sort(self, fields: dict[str, Any]) -> None:
        """Take out the fields that are about the connection, and those that add tools."""
        self.timeout, self.query = fields.pop("timeout", ...), fields.pop("extra_query", None)
        self.headers = {
            name.lower(): text for name, text in (fields.pop("extra_headers", None) or {}).items()
        }
        self._extra_body = dict(fields.pop("extra_body", None) or {})
        if "cache_control" in self._extra_body:  # the writers must see it, to add no marks of their own
            fields["cache_control"] = self._extra_body.pop("cache_control")
        more_tools = [*(fields.pop("tools", None) or ()), *(self._extra_body.pop("tools", None) or ())]
        self._call = replace(
            self._given, fields={name: value for name, value in fields.items() if value is not None}
        )
        self._has_chat_tools = not all(map(is_function, more_tools))
        if more_tools:
            _add_tools(self._call, more_tools)

    def _write(self) -> None:
        call = self._call
        provider = replace(self._provider, **self.corrections) if self.corrections else self._provider
        self.protocol = protocol_for(self._api, provider, call, self._needs_responses, self._needs_chat)
        self.body = {"model": self._model_name, **self.protocol.body(call, dict(call.fields), provider)}
        self.body |= self._extra_body
        self.dropped: list[str] = []
        """Fields that only Chat Completions has, left out because this request goes by Responses."""
        if self.protocol.api != self._api:
            self.dropped = sorted(CHAT_ONLY_FIELDS & self.body.keys())
            self.body = {name: value for name, value in self.body.items() if name not in self.dropped}

    def _needs_responses(self) -> bool:
        return needs_responses(self._given, self._provider)

    def _needs_chat(self) -> bool:
        return self._has_chat_tools or needs_chat(self._call, self._extra_body)

    def correct(self, error: ModelError) -> bool:
        """Change the request as the error suggests, and say whether that is worth sending."""
        known = CORRECTIONS if isinstance(error, BadRequestError) else ()
        suggested = [changes for words, changes in known if re.search(words, str(error))]
        if self._provider.responses == "never":
            suggested = [changes for changes in suggested if "responses" not in changes]
        if any(map(self._apply, suggested)):
            self.corrections_last &= "context" not in str(error)  # a context error is about this input only
            return True
        if self._suggests_only_chat(error) and self._apply({"responses": "if_asked"}):
            self._responses_error = error
            return True
        return False

    def _suggests_only_chat(self, error: ModelError) -> bool:
        """Whether the error may mean that the server lacks Responses. Servers say so in many ways."""
        if not self._may_lack_responses or self.protocol is not RESPONSES or self._responses_error:
            return False
        if self._needs_responses() or isinstance(error, ContextOverflowError | RateLimitError | QuotaError):
            return False
        return (error.status or 0) >= 400 or bool(_NO_RESPONSES.search(str(error)))

    def _apply(self, changes: Changes) -> bool:
        if changes in self._tried:
            return False
        self._tried.append(changes)
        before, sent = self.corrections, self.body
        self.corrections = before | changes
        self._write()
        if self.body == sent:
            self.corrections = before
        return self.body != sent

    def best_explanation(self, error: ModelError) -> ModelError:
        """The error to report: that of Responses, if the fallback to Chat Completions found no such path."""
        return self._responses_error if self._responses_error and error.status in _NO_SUCH_PATH else error

    def part_named_by(self, error: ModelError) -> str:
        """The JSON of the message, or of the user's block, at a path such as `messages.3.content.1`."""
        if (place := _PLACE.search(str(error))) is None:
            return ""
        try:
            part = self.body[place[1]][int(place[2])]
            if place[3] and part.get("role") == "user":
                part = part["content"][int(place[3])]
        except LookupError:
            return ""
        return to_text(part)


def _add_tools(call: ModelCall, given: list[dict[str, Any]]) -> None:
    """Tools among the request fields go beside the toolkit's, and replace only one of the same name."""
    names = {(tool["function"] if is_function(tool) else tool).get("name") for tool in given}
    own = [tool for tool in call.tools or () if tool["function"]["name"] not in names]
    call.tools = [*own, *filter(is_function, given)] or None
    call.provider_tools = [*call.provider_tools, *(tool for tool in given if not is_function(tool))]
