"""What a file's bytes are: their type, and their text. The libraries are imported at first use."""

import re

_BARE_FRAMES = {"audio/aac": rb"\xff[\xf0\xf8]", "audio/mpeg": rb"\xff[\xe2\xe3\xfa]"}
"""Telephone audio may start with frames of kinds that `filetype` does not know."""


def media_type_of(data: bytes) -> str | None:
    """The media type that the bytes' signature shows. None for text and for unknown formats."""
    import filetype

    found: str | None = filetype.guess_mime(data)
    return found or next((kind for kind, start in _BARE_FRAMES.items() if re.match(start, data)), None)


def text_in(data: bytes) -> str:
    """The text, in whichever common encoding it was saved. A ValueError means that it is not text."""
    import chardet

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)
    text = data.decode(found["encoding"] or "utf-8")  # chardet mistakes ANSI-coloured text for binary
    if "\0" in text:
        raise ValueError("it holds NUL bytes")
    return text
