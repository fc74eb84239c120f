"""Text from a model or a tool, made safe to show."""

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
