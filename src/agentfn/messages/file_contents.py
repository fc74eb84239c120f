"""What a file's bytes are: their type, and their text. The libraries are imported at first use."""

import codecs
import io
import re
from typing import Any

_NOT_ONLY_SOUND = {
    "image/heif": rb"\0...ftyp.*?hdlr\0{8}pict",
    "video/mp4": rb"\0...ftyp(?!M4[AB]).*?hdlr\0{8}vide",
    "video/ogg": rb"OggS.{,500}\x80theora",
}
"""Photos and videos in the containers that also hold recordings."""
_RARER = {
    "audio/aac": rb"\xff[\xf0\xf8]",
    "audio/mpeg": rb"\xff[\xe2-\xfd]",
    "audio/mp4": rb"\0...ftyp",
    "application/x-ole-storage": rb"\xd0\xcf\x11\xe0",
}
"""What `filetype` does not know: some bare frames, brands of MP4, and older Office files."""


def media_type_of(data: bytes) -> str | None:
    """The media type that the bytes' signature shows. None for text and for unknown formats."""
    import filetype

    found: str | None = filetype.guess_mime(data) or _first_match(_RARER, data)
    if found in ("audio/mp4", "video/mp4", "audio/ogg"):  # many recorders mark their M4A files only as MP4
        return _first_match(_NOT_ONLY_SOUND, data) or found.replace("video/", "audio/")
    return found


def _first_match(patterns: dict[str, bytes], data: bytes) -> str | None:
    return next((kind for kind, pattern in patterns.items() if re.match(pattern, data, re.DOTALL)), None)


def text_in(data: bytes) -> str:
    """The text, in whichever common encoding it was saved. A ValueError means that it is not text."""
    data = _without_stray_nuls(data)
    text = data.decode(_encoding_of(data))
    if "\0" in text:
        raise ValueError("it holds NUL bytes")
    return text


def text_stream(source: io.BufferedReader) -> io.TextIOWrapper:
    """Text that is read as it arrives, in the encoding that its start shows. A ValueError if none."""
    start = _without_stray_nuls(source.peek())
    encoding = _encoding_of(start if b"\0" in start else start[: start.rfind(b"\n") + 1] or start)
    if "\0" in start.decode(encoding, "ignore"):
        raise ValueError("it holds NUL bytes")
    return io.TextIOWrapper(source, encoding, errors="agentfn-cp1252")


def _as_cp1252(error: Any) -> tuple[str, int]:
    """Input that starts as ASCII is read as UTF-8, but may turn out to be Windows-1252."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("agentfn-cp1252", _as_cp1252)


def _without_stray_nuls(data: bytes) -> bytes:
    """A database's export may leave a few in UTF-8 text, where they mean nothing."""
    is_stray = 0 < 20 * data.count(0) < len(data) and not re.search(
        "[\1-\10\ufffd]", data.decode(errors="replace")
    )
    return data.replace(b"\0", b"") if is_stray else data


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
