"""What the protocols need to know of the documents and the audio in a message."""

from agentfn.errors import UnsupportedFileError
from agentfn.messages.content import Part
from agentfn.messages.documents import TEXT_URL, document_text
from agentfn.messages.jsontext import to_text
from agentfn.models.audience import fingerprint


def form_of(part: Part) -> str | None:
    """A document or audio part's form, such as "PDF at a URL". None for parts that are sent as written."""
    kind = part.get("type")
    inner = part.get(kind) if kind in ("file", "input_audio") else None
    if not isinstance(inner, dict):
        return None
    if kind == "input_audio":
        return "audio at a URL" if "url" in inner else "audio" if "data" in inner else None
    if "url" in inner:
        return "PDF at a URL"
    data = str(inner.get("file_data"))
    if data.startswith(TEXT_URL):
        return "text"
    return "PDF" if data.startswith("data:application/pdf;") else None


def as_text(part: Part) -> str:
    """A plain-text document, for the protocols that take one only as part of the message."""
    text = (document_text(part) or "").replace("</document", "<\\/document")
    return f"<document name={to_text([part['file'].get('filename')])[1:-1]}>\n{text}\n</document>"


def unsupported(part: Part, protocol: str) -> UnsupportedFileError:
    """The error for a file that a protocol cannot carry. `code` is its digest, so later turns can omit it."""
    form = str(form_of(part))
    advice = "Pass the file's bytes, or use another model" if form.endswith("URL") else "Use another model"
    return UnsupportedFileError(
        f"{protocol} has no form for {'a ' * form.startswith('PDF')}{form}, so nothing was sent. {advice}.",
        code=fingerprint(part),
    )
