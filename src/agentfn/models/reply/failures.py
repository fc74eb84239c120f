"""A provider's failure, in any of its shapes, as a typed error."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from agentfn import errors
from agentfn.errors import ModelError
from agentfn.messages.jsontext import decode, to_text
from agentfn.models.reply.endings import FILTERED, meaning_of

_MAX_MESSAGE = 2000

_OVERFLOW = re.compile(
    r"(?i)context.(length|window|size).{0,10}exceed|exceed_context_size"
    r"|exceeds? (the )?(available |model's )?context(?! cancel| dead)"
    r"|(maximum|configured) context|(longer|greater) than the (model's )?context|exceeded model token limit"
    r"|(prompt|input|messages|token length) (is )?too long|maximum (prompt|allowed input) length"
    r"|prompt exceeds max length|range of input length|(input|prompt) token count .{0,40}exceeds"
    r"|reduce the length of the messages"
)
_LIKE_AN_OVERFLOW = re.compile(r"(?i)exceed(s|ed)?[ _][\w ,'-]{0,30}context(?! cancel| dead)")
"""Counts only in a rejection, since a server that fails has other contexts, such as CUDA's."""
_QUOTA = re.compile(
    r"(?i)insufficient_quota|billing_error|billing_hard_limit|credit balance is too low|arrearage"
    r"|reached your specified .{0,30}usage limits|spend_limit_reached|blocked_api_access"
)
_FILTERED = re.compile(
    r"(?i)content exists risk|(input|prompt) was flagged|violates usage guidelines|blocked by content filter"
)
_BAD_KEY = re.compile(r"invalid_api_key|API_KEY_INVALID")

# For a failure inside a 200 reply, whose body gives a word in place of a status.
_STATUS_BY_WORD = {
    "rate_limit": 429,
    "resource_exhausted": 429,
    "authentication": 401,
    "permission": 403,
    "invalid": 400,
    "image": 400,
    "mismatch": 400,
    "not_found": 404,
    "too_large": 413,
}


def provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """The error that a reply stands for. `status` is None for a failure reported inside a 200 reply."""
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
        with suppress(ValueError):
            body = decode(body)
    text = to_text(body)[:65536]
    detail = _innermost(body)
    labels = [str(detail[key]) for key in ("code", "type", "status") if detail.get(key) is not None]
    meant = status or _status_meant(labels)

    kind: type[ModelError]
    if meant == 402 or _QUOTA.search(text):
        kind = errors.QuotaError
    elif meant == 429:
        kind = errors.RateLimitError
    elif _OVERFLOW.search(text) or (meant < 500 and _LIKE_AN_OVERFLOW.search(text)):
        kind = errors.ContextOverflowError
    elif (
        FILTERED in map(meaning_of, labels)
        or _FILTERED.search(text)
        or (status is None and "invalid_prompt" in labels)
    ):
        kind = errors.RefusalError
    elif meant in (401, 403) or _BAD_KEY.search(text):
        kind = errors.AuthenticationError
    elif meant in (408, 409) or meant >= 500:
        kind = errors.ServerError
    else:
        kind = errors.BadRequestError
    message = " ".join(_readable(detail or body).split())[:_MAX_MESSAGE] or "the provider gave no reason"
    if isinstance(place := detail.get("param"), str) and "[" in place and place not in message:
        message += f" ({place[:200]})"
    error = kind(
        f"HTTP {status}: {message}" if status else message,
        status=status,
        code=labels[0] if labels else None,
        retry_after=_retry_after(headers or {}, text),
    )
    if (verdict := (headers or {}).get("x-should-retry")) in ("true", "false"):
        error.retryable = verdict == "true"
    return error


def reclassed(error: ModelError, meanings: Iterable[tuple[str, type[ModelError]]]) -> ModelError:
    """The error, changed to another class if it matches one of the provider's own patterns."""
    for pattern, kind in meanings:
        if re.search(pattern, f"{error.status} {error.code} {error}"):
            meant = kind()
            meant.args = error.args
            vars(meant).update(vars(error))
            return meant
    return error


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _innermost(body[0])
    if not isinstance(body, dict):
        return {}
    inner = next((body[key] for key in ("error", "message") if isinstance(body.get(key), dict)), None)
    return _innermost(inner) or body


def _status_meant(labels: list[str]) -> int:
    for label in labels:
        if re.fullmatch(r"[45]\d\d", label):
            return int(label)
    words = " ".join(labels).lower()
    return next((status for word, status in _STATUS_BY_WORD.items() if word in words), 500)


def _readable(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_readable, value[:10]))
    if isinstance(value, dict):
        key = next((key for key in ("message", "detail", "msg", "error") if value.get(key)), None)
        if key is None:
            return to_text(value)
        # Validation errors say where the fault is; gateways pass on the upstream server's own words.
        metadata = value.get("metadata")
        more = value.get("loc") or (metadata.get("raw") if isinstance(metadata, dict) else None)
        return _readable(value[key]) + (f" ({to_text(more)})" if more else "")
    text = to_text(value)[:65536]
    if text.lstrip().startswith("<"):
        return re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", " ", text)
    return text


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    number = r"-?\d{1,12}(\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "")):
        return max(0.0, float(milliseconds) / 1000)
    if re.fullmatch(number, given := headers.get("retry-after", "")):
        return max(0.0, float(given))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
    found = re.search(rf'"retryDelay":"({number})s"', body)
    return max(0.0, float(found[1])) if found else None
