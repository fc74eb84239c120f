"""The shapes in which Chat Completions servers take documents and audio."""

from collections.abc import Callable

from agentfn.messages.content import Part
from agentfn.models.protocols.attachments import as_text, form_of, unsupported
from agentfn.models.providers import Provider


def _address(part: Part) -> str:
    inner = part[part["type"]]
    return str(inner.get("url") or inner.get("file_data") or inner.get("data"))


def _file(part: Part) -> Part:
    inner = {key: value for key, value in part["file"].items() if key != "url"}
    return {**part, "file": inner | {"file_data": _address(part)}}


_SHAPES: dict[str, Callable[[Part], Part]] = {
    "as_it_is": lambda part: part,
    "file": _file,
    "image_url": lambda part: {"type": "image_url", "image_url": {"url": _address(part)}},
    "document_url": lambda part: {"type": "document_url", "document_url": _address(part)},
    "audio_url": lambda part: {"type": "audio_url", "audio_url": {"url": _address(part)}},
    "audio_string": lambda part: {"type": "input_audio", "input_audio": _address(part)},
}


def shaped(part: Part, provider: Provider) -> Part:
    if (form := form_of(part)) is None:
        return part
    if form == "text":
        return {"type": "text", "text": as_text(part)}
    if form not in provider.file_shapes:
        raise unsupported(part, "This provider's Chat Completions")
    return _SHAPES[provider.file_shapes[form]](part)
