"""Text, images and files, as parts of a message."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agentfn.messages.documents import AUDIO_FORMATS, Audio, Document, data_url
from agentfn.messages.file_contents import SHORT_BYTES, is_surely_text, media_type_of, text_in

MAX_IMAGE_BYTES = 20 * 2**20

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
    """A piece of text in a message."""

    content: str

    def __str__(self) -> str:
        return self.content


@dataclass(frozen=True, repr=False)
class ImgUrl:
    """An image at an http(s) or data URL."""

    url: str
    detail: Detail = "auto"
    """How closely the model is to look. "low" takes fewer tokens, at providers that know this setting."""

    def __post_init__(self) -> None:
        if not re.match(r"https?://|data:", self.url, re.IGNORECASE):
            raise ValueError(f"ImgUrl takes an http(s) or data URL, not {self.url[:80]!r}; see ImgPath")
        _check_size(len(self.url.partition(",")[2]) * 3 // 4 - 2, "the data URL")
        self.part()

    def part(self) -> Part:
        """Give the image as an OpenAI-style part of a message's content."""
        return _image_part(self.url, self.detail)

    def __repr__(self) -> str:
        return f"ImgUrl({self.url if len(self.url) < 200 else self.url[:40] + '...'!r})"


class ImgPath:
    """An image file to show the model. Give it to an agent as an argument, or return it from a tool.

    It is a PNG, JPEG, GIF or WebP of up to 20 MiB. It is read at once, so a missing or unusable file raises
    here, and a later change to the file does not change the message.
    """

    def __init__(self, path: str | os.PathLike[str], detail: Detail = "auto") -> None:
        self.path = Path(path).expanduser()
        self.detail = detail
        if not self.path.is_file():
            raise FileNotFoundError(f"there is no image file at {self.path}")
        _check_size(self.path.stat().st_size, self.path)
        self._url = image_url(self.path.read_bytes(), self.path)
        self.part()

    def part(self) -> Part:
        """Give the image as an OpenAI-style part of a message's content."""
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
        """Make a message that holds only text."""
        return cls([_part(text)])

    @classmethod
    def multimodal(cls, *parts: str | Text | Attachment) -> "UserChatMessage":
        """Make a message of text and files, as in `multimodal("What is this?", ImgPath("photo.png"))`."""
        if not parts:
            raise ValueError("a message needs at least one part")
        return cls([_part(item) for item in parts])


def held_in(data: bytes) -> Attachment | str | bytes:
    """The file or the text that bytes hold. Others, such as a digest, stay bytes."""
    if data.startswith(b"%PDF-"):
        return Document(data)
    with suppress(ValueError):
        if is_surely_text(data, text := text_in(data)):
            return text
    if (kind := media_type_of(data)) in (*IMAGE_TYPES, "image/apng"):
        return ImgUrl(image_url(data, "the image"))
    return Audio(data) if kind in AUDIO_FORMATS and len(data) > SHORT_BYTES else data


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
