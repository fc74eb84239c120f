"""What goes to the model beside the person's words: standard input, and the files of `--attach`."""

import asyncio
import errno
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from agentfn.cli.process import report
from agentfn.errors import ConfigError
from agentfn.messages.content import ImgUrl, UserChatMessage, image_url
from agentfn.messages.documents import MAX_FILE_BYTES, Audio, Document, document_text
from agentfn.messages.file_contents import media_type_of
from agentfn.user_code import in_thread

SILENCE_SECONDS = 5
"""How long to wait for the first byte on standard input, which may be a pipe that nobody writes to."""

_STDIN = "standard input"


class Attachments:
    """Files and piped text, which are sent with the first message only."""

    def __init__(self, paths: list[str], has_question: bool) -> None:
        if "-" in paths and not has_question:
            raise ConfigError("--attach - needs a question; without one, each piped line is a message")
        self._files = [_attachment(_read_file(path), path) for path in paths if path != "-"]
        self._piped_text = ""
        if has_question and (data := asyncio.run(_read_stdin(patient="-" in paths))):
            piped = _attachment(data, _STDIN)
            if (text := document_text(piped.part())) is None:
                self._files.append(piped)
            else:
                self._piped_text = text.rstrip()
            _read_from_terminal()

    def added_to(self, words: str) -> str | UserChatMessage:
        text, files = "\n\n".join(filter(None, [self._piped_text, words])), self._files
        self._piped_text, self._files = "", []
        return UserChatMessage.multimodal(text, *files) if files else text


def _read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _attachment(data: bytes, name: str) -> Document | ImgUrl | Audio:
    if not data:
        raise ConfigError(f"{name} is empty")
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    with suppress(ValueError):
        # A path gives the document its name, but a pipe, as from <(command), cannot be read twice.
        return Document(Path(name) if name is not _STDIN and os.path.isfile(name) else data)
    with suppress(ValueError):
        return Audio(data)
    if not (found := media_type_of(data) or "").startswith("image/"):
        about = f": it is {found}" if found else ""
        raise ConfigError(f"{name} is not text, a PDF, audio, or a PNG, JPEG, GIF or WebP image{about}")
    try:
        return ImgUrl(image_url(data, name))
    except ValueError as error:
        raise ConfigError(str(error)) from None


async def _read_stdin(patient: bool) -> bytes:
    """Read standard input to its end. Unless `patient`, give up if it stays silent for too long."""
    if sys.stdin.isatty() and not patient:
        return b""
    data = bytearray()

    def read() -> None:
        while len(data) <= MAX_FILE_BYTES and (piece := _next_piece()):
            data.extend(piece)

    reading = asyncio.create_task(in_thread(read))  # Windows cannot poll a pipe
    await asyncio.wait([reading], timeout=SILENCE_SECONDS)
    if not (reading.done() or data or patient):
        report(
            f"nothing came on {_STDIN} in {SILENCE_SECONDS} s, so the question goes alone. "
            "--attach - waits for it, and </dev/null does not wait at all."
        )
        return b""
    if not reading.done():
        report(f"waiting for the end of {_STDIN}")
    await reading
    return bytes(data)


def _next_piece() -> bytes:
    while True:
        try:
            return os.read(0, 2**16)  # not sys.stdin, whose lock a blocked thread would hold at exit
        except BlockingIOError:
            time.sleep(0.05)
        except OSError as error:
            if error.errno == errno.EBADF:  # stdin is not open for reading, as under nohup
                return b""
            raise


def _read_from_terminal() -> None:
    """Replace the exhausted pipe with the keyboard, which approvals and the terminal UI need."""
    if sys.platform != "win32" and sys.stderr.isatty():
        with suppress(OSError):
            keyboard = os.open(os.ttyname(sys.stderr.fileno()), os.O_RDWR | os.O_NOCTTY)
            os.dup2(keyboard, 0)
            os.close(keyboard)
