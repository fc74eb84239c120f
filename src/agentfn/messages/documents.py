"""Documents and audio, as parts of a message."""

import base64
import io
import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from agentfn.messages.file_contents import media_type_of, text_in

MAX_FILE_BYTES = 32 * 2**20
TEXT_URL = "data:text/plain;base64,"

Source = str | bytes | os.PathLike[str]

AUDIO_FORMATS = {
    "audio/x-wav": "wav",
    "audio/aac": "aac",
    "audio/mpeg": "mp3",
    "audio/x-flac": "flac",
    "audio/ogg": "ogg",
    "audio/mp4": "m4a",
}


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def split_data_url(url: str) -> tuple[str, str]:
    """The media type and the base64 text."""
    header, _, data = url.partition(",")
    return header[5:].split(";")[0], data


class _File(ABC):
    def __init__(self, source: Source) -> None:
        kind, self._name = type(self).__name__, ""
        if isinstance(source, str) and re.match(r"https?://", source, re.IGNORECASE):
            self._name = unquote(urlsplit(source).path.rpartition("/")[2])
            self._part = self._at_url(source)
            return
        if isinstance(source, bytes | bytearray):
            data = bytes(source)
        elif not isinstance(source, str | os.PathLike):
            raise TypeError(f"{kind} takes a path, bytes or a URL, not {type(source).__name__}")
        elif isinstance(source, str) and source.startswith("data:"):
            try:
                data = base64.b64decode(split_data_url(source)[1], validate=True)
            except ValueError:
                raise ValueError(f"the data URL given to {kind} does not hold base64") from None
        elif os.path.isfile(path := os.path.expanduser(source)):
            self._name = Path(path).name
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        else:
            raise FileNotFoundError(f"there is no file at {path!r:.200}; {kind} takes a path, bytes or a URL")
        if not data:
            raise ValueError(f"{self!r} is empty")
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"{self!r} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a file")
        self._part = self._holding(data)

    @abstractmethod
    def _at_url(self, url: str) -> dict[str, Any]: ...

    @abstractmethod
    def _holding(self, data: bytes) -> dict[str, Any]: ...

    def part(self) -> dict[str, Any]:
        """Give the file as an OpenAI-style part of a message's content."""
        kind = self._part["type"]
        return {"type": kind, kind: dict(self._part[kind])}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self._name) if self._name else '...'})"


class Document(_File):
    """A PDF or a text file for the model to read. Give it to an agent, or return it from a tool.

    `source` is a path, bytes, or the URL of a PDF. A `str` is never the text itself: for that, write
    `Document(text.encode())`. A file is read at once, and may have up to 32 MiB.
    """

    def _at_url(self, url: str) -> dict[str, Any]:
        return {"type": "file", "file": {"filename": self._name or "document.pdf", "url": url}}

    def _holding(self, data: bytes) -> dict[str, Any]:
        name, media_type = "document.pdf", "application/pdf"
        if (found := media_type_of(data)) != media_type or data[4:5] != b"-":  # as in "%PDF-1.7"
            name, media_type = "document.txt", "text/plain"
            try:
                data = io.StringIO(text_in(data), newline=None).read().encode()
            except ValueError:
                about = f" (it is {found})" if found else ""
                raise ValueError(
                    f"{self!r} is neither a PDF nor text{about}; save it as one of these"
                ) from None
        file = {"filename": self._name or name, "file_data": data_url(media_type, data)}
        return {"type": "file", "file": file}


class Audio(_File):
    """A recording for the model to hear. Give it to an agent, or return it from a tool.

    `source` is a path, bytes or a URL, of WAV, MP3, AAC, FLAC, Ogg or M4A. A file is read at once, and may
    have up to 32 MiB.
    """

    def _at_url(self, url: str) -> dict[str, Any]:
        return {"type": "input_audio", "input_audio": {"url": url}}

    def _holding(self, data: bytes) -> dict[str, Any]:
        if (form := AUDIO_FORMATS.get(found := media_type_of(data) or "")) is None:
            formats = ", ".join(dict.fromkeys(AUDIO_FORMATS.values()))
            raise ValueError(
                f"{self!r} is not audio in one of these formats: {formats}{found and f'; it is {found}'}"
            )
        audio = {"data": base64.b64encode(data).decode(), "format": form}
        return {"type": "input_audio", "input_audio": audio}


def document_text(part: dict[str, Any]) -> str | None:
    """The text, if the part is a plain-text document."""
    url = file.get("file_data") if isinstance(file := part.get("file"), dict) else None
    if not (isinstance(url, str) and url.startswith(TEXT_URL)):
        return None
    return base64.b64decode(split_data_url(url)[1]).decode(errors="replace")
