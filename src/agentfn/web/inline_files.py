"""Files between their inline form on the web and the parts of a message."""

import base64
from typing import Any
from urllib.parse import unquote_to_bytes

from agentfn.messages.content import ImgUrl, Part, UserChatMessage, files_in, image_url
from agentfn.messages.documents import Audio, Document, split_data_url
from agentfn.web.errors import Refused, bad_field
from agentfn.web.parts import File

MAX_NAME_LENGTH = 200


def not_inline(field: str) -> Refused:
    problem = "a file must be sent as inline data, not as a path, a URL or a provider's file id"
    return bad_field(field, problem)


def file_at(url: str, name: str | None, field: str) -> Part:
    if not url.startswith("data:"):
        raise not_inline(field)
    media_type, data = split_data_url(url)
    if not url.partition(",")[0].endswith(";base64"):
        data = base64.b64encode(unquote_to_bytes(data)).decode()
    return file_of(media_type, data, name, field)


def file_of(media_type: str, base64_text: str, name: str | None, field: str) -> Part:
    """A message part from base64 data. The classes get bytes, as they would read a str as a local path."""
    try:
        data = base64.b64decode(base64_text, validate=True)
    except ValueError:
        raise bad_field(field, "the data is not base64") from None
    if len(name or "") > MAX_NAME_LENGTH:
        raise bad_field(field, f"a file's name has at most {MAX_NAME_LENGTH} characters")
    try:
        if media_type.startswith("image/"):
            return ImgUrl(image_url(data, "the file")).part()
        part = (Audio if media_type.startswith("audio/") else Document)(data).part()
    except ValueError as error:
        problem = str(error).replace("Document(...)", "the file").replace("Audio(...)", "the file")
        raise bad_field(field, problem) from None
    if name and "file" in part:
        part["file"]["filename"] = name
    return part


def content_of(pieces: list[str | Part]) -> str | UserChatMessage:
    """Texts and files, as an agent's argument or a tool's result."""
    if all(isinstance(piece, str) for piece in pieces):
        return "\n".join(map(str, pieces))
    return UserChatMessage([{"type": "text", "text": p} if isinstance(p, str) else p for p in pieces if p])


def message_of(pieces: list[str | Part], field: str) -> str | UserChatMessage:
    if isinstance(content := content_of(pieces), str) and not content.strip():
        raise bad_field(field, "the message is empty")
    return content


def shown_files(content: Any) -> list[File]:
    """The attachments in a message's content."""
    files = []
    for part in files_in(content):
        file = part[part["type"]]
        url = file.get("url") or file.get("file_data") or ""
        if "data" in file:
            url = f"data:audio/{file['format']};base64,{file['data']}"
        remote = {"image_url": "image/*", "file": "application/pdf"}.get(part["type"], "audio/*")
        media_type = split_data_url(url)[0] if url.startswith("data:") else remote
        files.append(File(media_type, url, file.get("filename", "")))
    return files
