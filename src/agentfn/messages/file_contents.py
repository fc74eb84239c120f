"""What a file's bytes are: their type, and their text. The libraries are imported at first use."""

import re

_MORE_AUDIO = {"audio/aac": rb"\xff[\xf0\xf8]", "audio/mpeg": rb"\xff[\xe2-\xfd]", "audio/mp4": rb"\0...ftyp"}
"""Recordings that `filetype` does not know: rarer kinds of bare frame, and rarer brands of MP4."""


def media_type_of(data: bytes) -> str | None:
    """The media type that the bytes' signature shows. None for text and for unknown formats."""
    import filetype

    found: str | None = filetype.guess_mime(data)
    return found or next((kind for kind, start in _MORE_AUDIO.items() if re.match(start, data)), None)


def text_in(data: bytes, errors: str = "strict") -> str:
    """The text, in whichever common encoding it was saved. A ValueError means that it is not text."""
    text = data.decode(_encoding_of(data), errors)
    if "\0" in text:
        raise ValueError("it holds NUL bytes")
    return text


def _encoding_of(data: bytes) -> str:
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    # chardet takes UTF-8 with one broken byte for another encoding, and a log in colours for binary data.
    if "\0" not in text and beyond_ascii >= 3 * text.count("\ufffd"):
        return "utf-8-sig"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(data, ignore_threshold=True, encoding_era=era, max_bytes=len(data))
    # A few symbols fit many encodings about as well, and "£3" would come out as "Ł3".
    close = [guess["encoding"] for guess in guesses if 2 * guess["confidence"] >= guesses[0]["confidence"]]
    return "cp1252" if "Windows-1252" in close else close[0] or "utf-8"
