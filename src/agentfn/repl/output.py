"""A cell's text in bounded memory. Under a `redact` hook, no cut leaves a part of what the hook hides."""

from agentfn.repl.repl_worker.cells import CUT, KEPT_AT_EACH_END
from agentfn.tools.call_context import Redacts

MAX_OUTPUT_BYTES = 2**20
_MARGIN = 2**13
"""What is dropped beside a cut that came before the hook. Half a value may lie there, unrecognised."""


class Output:
    """The start and the end of a stream."""

    def __init__(self, data: bytes = b"") -> None:
        self.size = len(data)
        self.kept = bytearray(data)

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self.kept += data
        if len(self.kept) > 2 * MAX_OUTPUT_BYTES:
            del self.kept[MAX_OUTPUT_BYTES : -MAX_OUTPUT_BYTES // 2]

    def text(self, limit: int = MAX_OUTPUT_BYTES, redactor: Redacts | None = None) -> str:
        head = tail = bytes(self.kept)
        if self.size <= limit:
            return head.decode(errors="replace")
        if redactor and self.size == len(head):
            return Output(redactor.text(head.decode(errors="replace")).encode()).text(limit)
        if redactor:
            ends = (
                end.decode(errors="replace") for end in (head[:MAX_OUTPUT_BYTES], tail[MAX_OUTPUT_BYTES:])
            )
            head, tail = map(str.encode, _redacted_ends(redactor, *ends))
        head, tail = head[: limit // 2], tail[-limit // 2 :]
        gap = f"\n[... {self.size - len(head) - len(tail):,} bytes left out ...]\n".encode()
        return (head + gap + tail).decode(errors="replace")


def safely_cut(text: str, redactor: Redacts | None) -> str:
    """A value or a traceback, whose middle the worker has left out if it was too long."""
    if not (redactor and text.startswith(CUT, KEPT_AT_EACH_END)):
        return text
    return CUT.join(_redacted_ends(redactor, text[:KEPT_AT_EACH_END], text[KEPT_AT_EACH_END + len(CUT) :]))


def _redacted_ends(redactor: Redacts, *ends: str) -> tuple[str, str]:
    head, tail = map(redactor.text, ends)
    return head[:-_MARGIN], tail[_MARGIN:]
