"""Files between their inline form on the web and the parts of a message.

A URL, a path or a provider's file id is refused, so that no client can make the server or the provider
fetch something.
"""

import base64
from typing import Any
from urllib.parse import unquote_to_bytes

from agentfn.messages.content import ImgUrl, Part, UserChatMessage, image_url
from agentfn.messages.documents import Audio, Document
from agentfn.messages.file_contents import media_type_of
from agentfn.web.errors import Refused, bad_field

MAX_NAME_LENGTH = 200
MAX_ESCAPED_LENGTH = 100_000
"""For a data URL that is not base64. Decoding its escapes takes many times its size."""


def not_inline(field: str) -> Refused:
    problem = "a file must be sent as inline data, not as a path, a URL or a provider's file id"
    return bad_field(field, problem)


def file_at(url: str, name: str | None, field: str) -> Part:
    if not url.startswith("data:"):
        raise not_inline(field)
    header, _, data = url.removeprefix("data:").partition(",")
    if not header.endswith(";base64"):
        if len(data) > MAX_ESCAPED_LENGTH:
            raise bad_field(field, f"a data URL of over {MAX_ESCAPED_LENGTH:,} characters must be base64")
        data = base64.b64encode(unquote_to_bytes(data)).decode()
    return file_of(header.partition(";")[0], data, name, field)


def file_of(media_type: str, base64_text: str, name: str | None, field: str) -> Part:
    """A message part from base64 data. The classes get bytes, as they would read a str as a local path."""
    try:
        data = base64.b64decode(base64_text, validate=True)
    except ValueError:
        raise bad_field(field, "the data is not base64") from None
    if len(name or "") > MAX_NAME_LENGTH:
        raise bad_field(field, f"a file's name has at most {MAX_NAME_LENGTH} characters")
    # A browser gives no type for an extension that it does not know. Text may start like a signature.
    if media_type in ("", "application/octet-stream") and b"\0" in data:
        media_type = media_type_of(data) or ""
    try:
        if media_type.startswith("image/") and media_type != "image/svg+xml":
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


def joined_content(contents: list[Any]) -> str | list[Part]:
    """The contents of several messages as that of one."""
    whole = content_of([piece for each in contents for piece in ([each] if isinstance(each, str) else each)])
    return whole if isinstance(whole, str) else whole.content
