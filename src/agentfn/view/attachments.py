"""A message's text and files, as a view shows them."""

from typing import Any

from agentfn.messages.content import files_in, text_of
from agentfn.messages.documents import split_data_url
from agentfn.view.parts import File, Part


def user_part(part_id: str, content: Any) -> Part:
    return Part(id=part_id, kind="user", text=text_of(content), files=shown_files(content))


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
