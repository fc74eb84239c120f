"""What more than one protocol needs: some field names, and the forms of documents and audio."""

from agentfn.errors import UnsupportedFileError
from agentfn.messages.content import Part
from agentfn.messages.documents import TEXT_URL, document_text
from agentfn.messages.jsontext import to_text
from agentfn.models.audience import fingerprint
from agentfn.models.reply.chunks import dicts_in

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
BETWEEN_TEXTS = "\n\n"
"""Separates two text blocks of one reply that had another kind of block between them."""
FOLLOWER = "followed_by"
"""Our note on a reasoning item, which names the item after it. Responses takes the two back only together."""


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


def address_of(part: Part) -> str:
    """A file's URL, or else its data."""
    inner = next(iter(dicts_in(part.get(part["type"]))), {})
    return str(inner.get("url") or inner.get("file_data") or inner.get("data"))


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
