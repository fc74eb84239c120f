"""Text from a model or a tool, made safe to show."""

from typing import Any

from agentfn.messages.content import label_of
from agentfn.messages.wire import Citation
from agentfn.tools.results import read_result

_C0_AND_DEL = [*range(0x09), *range(0x0B, 0x20), 0x7F]
_C1 = range(0x80, 0xA0)
_BIDI = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_SURROGATES = range(0xD800, 0xE000)  # half a pair cannot be encoded

# Shown rather than dropped, so that a person who approves code sees all that it holds.
_ESCAPES = {
    code: f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
    for code in (*_C0_AND_DEL, *_C1, *_BIDI, *_SURROGATES)
}


def printable(text: str) -> str:
    """Spell out every control code but newline and tab, so that the text cannot drive a terminal."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def result_text(result: Any) -> str:
    """What a tool returned, with a label in place of each file."""
    read = read_result(result)
    return "\n".join([read.text, *map(label_of, read.files)])


def left_out_note(data: dict[str, Any]) -> str:
    what = data["kind"] + (f" {data['name']}" if "name" in data else "")
    count = f" ({data['count']})" if data.get("count", 1) > 1 else ""
    return f"Left out of the request: {what}{count}. The reason: {data['reason']}"


def source_lines(citations: list[Citation]) -> list[str]:
    sources = (" ".join(filter(None, (each["title"], each["url"]))) for each in citations)
    return [f"Source: {source}" for source in dict.fromkeys(sources) if source]


def paused_note(pending: list[dict[str, Any]]) -> str:
    names = ", ".join(call["tool_name"] for call in pending)
    return f"Paused, waiting for {names}. A new message goes on without that."
