"""What a file's bytes are: their type, and their text. The libraries are imported at first use."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress

SHORT_BYTES = 256
"""Bytes up to this length may be a key or a digest that only starts like some file."""
_STRAY_SHARE = 1 / 20
_UTF_8 = "utf-8-sig"
_WORD_BEYOND_ASCII = rb"(?<![0-9@-\xff])(?=[0-9@-\x7f]*+[\x80-\xff])[0-9@-\xff]{4,}"
"""Shorter ones, such as "à" or "°C", fit any encoding. In Chinese or Japanese, a second byte may be ASCII."""
_DECLARATION = rb"(?i)[<#][^<>\n]*(?:charset|coding) ?[=:][^>\n]*>?"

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


def editable_text(data: bytes) -> tuple[str, str]:
    """An encoding and a text that give these very bytes again, with "surrogateescape" for stray ones."""
    marked = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
    encoding = next((each for each in marked if data.startswith("\ufeff".encode(each))), None)
    with suppress(UnicodeError):
        text = data.decode(encoding := encoding or _encoding_of(data).removesuffix("-sig"))
        if text.encode(encoding) == data:
            return encoding, text
    return "utf-8", data.decode(errors="surrogateescape")


def is_surely_text(data: bytes, text: str) -> bool:
    """A few random bytes are valid in some older encoding, so for those that alone shows nothing."""
    if data.endswith(text.encode()) or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    is_mostly_ascii = 4 * len(text.encode("ascii", "ignore")) > 3 * len(text)
    return "".join(text.split()).isprintable() and (is_mostly_ascii or len(data) > SHORT_BYTES)


def _without_nuls(text: str) -> str:
    """A database's export may leave a few NULs in text, where they mean nothing. More mean binary data."""
    if text.count("\0") > _STRAY_SHARE * len(text):
        raise ValueError("it holds NUL bytes")
    return text.replace("\0", "")


def text_lines(source: io.BufferedReader) -> Iterator[str]:
    """Lines of text, each as soon as it arrives. A ValueError means that the input is not text."""
    start = source.peek()
    seen = start if b"\0" in start else start[: start.rfind(b"\n") + 1] or start
    _without_nuls(start.decode(encoding := _encoding_of(seen), "ignore"))
    if encoding.lower().startswith(("utf-16", "utf-32")):  # their lines do not end in one byte
        yield from io.TextIOWrapper(source, encoding)
        return
    for line in source:
        if not line.isascii():  # earlier lines help to tell one older encoding from another
            encoding = _encoding_of(seen := line if encoding == _UTF_8 else seen + line)
        yield from io.StringIO(line.decode(encoding), newline=None)


def _encoding_of(data: bytes) -> str:
    is_narrow = data.count(0) <= _STRAY_SHARE * len(data) and not re.search(rb"[\1-\10]", data)
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    # chardet takes UTF-8 with one broken byte for another encoding.
    if (is_narrow or 0 not in data) and beyond_ascii >= 3 * text.count("\ufffd"):
        return _UTF_8
    import chardet

    sample = _telling_part(data) if is_narrow else data
    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(sample, ignore_threshold=True, encoding_era=era, max_bytes=len(sample))
    # A few symbols fit many encodings about as well, and "£3" would come out as "Ł3".
    close = [guess["encoding"] for guess in guesses if 2 * guess["confidence"] >= guesses[0]["confidence"]]
    return "cp1252" if "Windows-1252" in close else close[0] or "utf-8"


def _telling_part(data: bytes) -> bytes:
    """chardet takes a few Russian words among much ASCII for English, and NULs or colours for binary data."""
    if words := re.findall(_WORD_BEYOND_ASCII, data):
        return b"\n".join([*re.findall(_DECLARATION, data[:1024]), b" ".join(words)])
    return data.replace(b"\0", b" ").replace(b"\x1b", b" ")
