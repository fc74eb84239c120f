"""What a file's bytes are: their type, and their text. The libraries are imported at first use."""

import codecs
import io
import re
from typing import Any

_STRAY_SHARE = 1 / 20
_ASCII = bytes(range(128))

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
    return _without_nuls(data.decode(_encoding_of(data)))


def _without_nuls(text: str) -> str:
    """A database's export may leave a few NULs in text, where they mean nothing. More mean binary data."""
    if text.count("\0") > _STRAY_SHARE * len(text):
        raise ValueError("it holds NUL bytes")
    return text.replace("\0", "")


def text_stream(source: io.BufferedReader) -> io.TextIOWrapper:
    """Text that is read as it arrives, in the encoding that its start shows. A ValueError if none."""
    start = source.peek()
    encoding = _encoding_of(start if b"\0" in start else start[: start.rfind(b"\n") + 1] or start)
    _without_nuls(start.decode(encoding, "ignore"))
    return io.TextIOWrapper(source, encoding, errors="agentfn-cp1252")


def _as_cp1252(error: Any) -> tuple[str, int]:
    """Input that starts as ASCII is read as UTF-8, but may turn out to be Windows-1252."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("agentfn-cp1252", _as_cp1252)


def _encoding_of(data: bytes) -> str:
    if data.count(0) <= _STRAY_SHARE * len(data) and not re.search(rb"[\1-\10]", data):
        # chardet takes text with NULs or colours for binary data.
        data = data.replace(b"\0", b" ").replace(b"\x1b", b" ")
        # It judges a long text by its start, so of the ASCII there only room for a declaration is kept.
        plain = len(data) - len(data.lstrip(_ASCII))
        data = data[:1024] + data[plain - 1024 :] if plain > 2048 else data
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    # chardet takes UTF-8 with one broken byte for another encoding.
    if "\0" not in text and beyond_ascii >= 3 * text.count("\ufffd"):
        return "utf-8-sig"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(data, ignore_threshold=True, encoding_era=era, max_bytes=len(data))
    # A few symbols fit many encodings about as well, and "£3" would come out as "Ł3".
    close = [guess["encoding"] for guess in guesses if 2 * guess["confidence"] >= guesses[0]["confidence"]]
    return "cp1252" if "Windows-1252" in close else close[0] or "utf-8"
