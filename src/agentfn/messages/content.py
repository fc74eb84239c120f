"""Text, images and files, as parts of a message."""

import codecs
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal

from agentfn.messages.documents import AUDIO_FORMATS, Audio, Document, data_url
from agentfn.messages.file_contents import media_type_of, text_in
from agentfn.messages.jsontext import copy_data, to_data, to_text

MAX_IMAGE_BYTES = 20 * 2**20
SHORT_BYTES = 256
"""Bytes up to this length may be a key or a digest that only starts like some file."""

Detail = Literal["auto", "low", "high"]
Part = dict[str, Any]

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def _image_part(url: str, detail: str) -> Part:
    if detail not in ("auto", "low", "high"):
        raise ValueError(f"detail must be 'auto', 'low' or 'high', not {detail!r}")
    return {"type": "image_url", "image_url": {"url": url, "detail": detail}}


def _check_size(size: int, name: object) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ValueError(f"{name} is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB for an image")


def image_url(data: bytes, name: object) -> str:
    """A data URL with the media type that the bytes really have."""
    _check_size(len(data), name)
    kind = (media_type_of(data) or "").replace("image/apng", "image/png")  # an animated PNG is a PNG too
    if kind not in IMAGE_TYPES:
        raise ValueError(f"{name} is not a PNG, JPEG, GIF or WebP image{kind and f': it is {kind}'}")
    return data_url(kind, data)


@dataclass(frozen=True)
class Text:
    content: str

    def __str__(self) -> str:
        return self.content


@dataclass(frozen=True, repr=False)
class ImgUrl:
    """An image at an http(s) or data URL."""

    url: str
    detail: Detail = "auto"

    def __post_init__(self) -> None:
        if not re.match(r"https?://|data:", self.url, re.IGNORECASE):
            raise ValueError(f"ImgUrl takes an http(s) or data URL, not {self.url[:80]!r}; see ImgPath")
        _check_size(len(self.url.partition(",")[2]) * 3 // 4 - 2, "the data URL")
        self.part()

    def part(self) -> Part:
        return _image_part(self.url, self.detail)

    def __repr__(self) -> str:
        return f"ImgUrl({self.url if len(self.url) < 200 else self.url[:40] + '...'!r})"


class ImgPath:
    """An image file. It is read at once, so a later change to the file does not change the message."""

    def __init__(self, path: str | os.PathLike[str], detail: Detail = "auto") -> None:
        self.path = Path(path).expanduser()
        self.detail = detail
        if not self.path.is_file():
            raise FileNotFoundError(f"there is no image file at {self.path}")
        _check_size(self.path.stat().st_size, self.path)
        self._url = image_url(self.path.read_bytes(), self.path)
        self.part()

    def part(self) -> Part:
        return _image_part(self._url, self.detail)

    def __repr__(self) -> str:
        return f"ImgPath({str(self.path)!r})"


Attachment = ImgUrl | ImgPath | Document | Audio

FILE_KINDS = {"image_url": "image", "file": "document", "input_audio": "audio"}
"""For each type of part that holds an attachment, the word that labels and messages use for it."""


def _part(item: object) -> Part:
    if isinstance(item, Attachment):
        return item.part()
    if isinstance(item, str | Text):
        return {"type": "text", "text": str(item)}
    raise TypeError(
        f"a message part is a str, Text, ImgUrl, ImgPath, Document or Audio, not {type(item).__name__}"
    )


@dataclass(frozen=True)
class UserChatMessage:
    """A user's message, as OpenAI-style content parts."""

    content: list[Part]

    @classmethod
    def text(cls, text: str) -> "UserChatMessage":
        return cls([_part(text)])

    @classmethod
    def multimodal(cls, *parts: str | Text | Attachment) -> "UserChatMessage":
        if not parts:
            raise ValueError("a message needs at least one part")
        return cls([_part(item) for item in parts])


_SCALAR = str | int | float | None


def without_files(value: Any, files: list[Part], on_bytes: Callable[[bytes], Any]) -> Any:
    """The value with each attachment moved to `files`, and its number left in its place.

    Bytes become the file or text that they hold, or else what `on_bytes` gives.
    Named tuples keep their names, and keys that JSON cannot have become text.
    """

    def moved(part: Part) -> str:
        files.append(copy_data(part))
        return f"[{FILE_KINDS.get(part['type'], 'file')} {len(files)}]"

    def visit(value: Any) -> Any:
        if isinstance(value, float) and math.isinf(value):  # as null, it would read as a missing value
            return "Infinity" if value > 0 else "-Infinity"
        if isinstance(value, _SCALAR):
            return value
        if isinstance(value, dict):
            keyed = {key if type(key) is str else _key_text(key): visit(item) for key, item in value.items()}
            return keyed if len(keyed) == len(value) else visit([*value.items()])
        if isinstance(value, list | tuple | set | frozenset):
            return visit(value._asdict()) if hasattr(value, "_asdict") else [*map(visit, value)]
        if isinstance(value, Text):
            return value.content
        if isinstance(value, Attachment):
            return moved(value.part())
        if isinstance(value, UserChatMessage):
            return " ".join(part["text"] if part["type"] == "text" else moved(part) for part in value.content)
        if is_dataclass(value) and not isinstance(value, type):
            return {f.name: visit(getattr(value, f.name)) for f in fields(value) if hasattr(value, f.name)}
        if hasattr(type(value), "model_dump"):
            before, own = len(files), visit(getattr(value, "__dict__", {}))
            return own if len(files) > before else value  # without files, the model serialises itself
        if isinstance(value, bytes | bytearray | memoryview):
            held = _held_in(bytes(value))
            return on_bytes(held) if isinstance(held, bytes) else visit(held)
        return value

    return visit(value)


def _held_in(data: bytes) -> Attachment | str | bytes:
    """The file or the text that bytes hold. Others, such as a digest, stay bytes."""
    if data.startswith(b"%PDF-"):
        return Document(data)
    with suppress(ValueError):
        if _is_surely_text(data, text := text_in(data)):
            return text
    if (kind := media_type_of(data)) in (*IMAGE_TYPES, "image/apng"):
        return ImgUrl(image_url(data, "the image"))
    return Audio(data) if kind in AUDIO_FORMATS and len(data) > SHORT_BYTES else data


def _is_surely_text(data: bytes, text: str) -> bool:
    """A few random bytes are valid in some older encoding, so for those that alone shows nothing."""
    if data.endswith(text.encode()) or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    is_mostly_ascii = 4 * len(text.encode("ascii", "ignore")) > 3 * len(text)
    return "".join(text.split()).isprintable() and (is_mostly_ascii or len(data) > SHORT_BYTES)


def _key_text(key: Any) -> str:
    return to_text(to_data(key))


def files_in(content: Any) -> list[Part]:
    """The attachments in a message's content."""
    return [part for part in content if part.get("type") in FILE_KINDS] if isinstance(content, list) else []


def label_of(file: Part) -> str:
    return f"[{FILE_KINDS.get(file['type'], 'file')}]"


def plural_for(files: list[Part]) -> str:
    return "images" if all(part["type"] == "image_url" for part in files) else "files"


def text_of(content: Any) -> str:
    """The text of a message's content, be that a string, a list of parts or None."""
    if isinstance(content, list):
        return "\n".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content or ""


def estimate_tokens(text: str) -> int:
    """A rough token count: one for every four ASCII characters, and one for each other character."""
    if text.isascii():
        return len(text) // 4
    plain = len(text.encode("ascii", "ignore"))
    return plain // 4 + len(text) - plain


def start_of(text: str, tokens: int, offset: int = 0) -> str:
    """About `tokens` tokens of the text, starting at `offset`."""
    start = text[offset : offset + tokens * 4]
    while (estimate := estimate_tokens(start)) > tokens:
        start = start[: len(start) * tokens // estimate]
    return start
