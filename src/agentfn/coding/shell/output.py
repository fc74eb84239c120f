"""What the user and the model get of a command's output."""

import asyncio
import codecs
import re
from collections.abc import Callable
from pathlib import Path

from agentfn.coding.shell.command import Command
from agentfn.events.notices import SHELL_OUTPUT
from agentfn.repl.cell import MAX_OUTPUT_BYTES
from agentfn.repl.sandbox.settings import Sandbox
from agentfn.tools.call_context import CallContext, Redacts
from agentfn.tools.result_files import save_result

KEPT_AT_EACH_END = 8000
"""Characters. The loop keeps 20,000 of an error."""
_INTERVAL = 0.05
_NOT_STREAMED = "\n[... further output is not streamed ...]\n"


async def follow(command: Command, call: CallContext, seconds: float | None = None) -> None:
    """Stream a command's output until it ends, or for that long. A `redact` hook must see it whole."""
    ended, sent = asyncio.wrap_future(command.ended), 0
    decoder, began = codecs.getincrementaldecoder("utf-8")("replace"), call.clock()
    try:
        while True:
            await asyncio.wait([ended], timeout=_INTERVAL)
            is_over = ended.done() or (seconds is not None and call.clock() - began >= seconds)
            if not call.redactor and (data := command.peek(sent, MAX_OUTPUT_BYTES)):
                sent += len(data)
                text = decoder.decode(data) + _NOT_STREAMED * (sent == MAX_OUTPUT_BYTES)
                await call.emit(SHELL_OUTPUT, {"text": text})
            if is_over:
                return
    finally:
        ended.cancel()


def for_model(data: bytes, redactor: Redacts | None, directory: Callable[[], Path]) -> list[str]:
    """The parts of a result. Long output is saved whole, and the model gets both of its ends."""
    text = data.decode(errors="replace")
    if redactor:
        data = (text := redactor.text(text)).encode()
    if len(text) <= 2 * KEPT_AT_EACH_END:
        return [f"output:\n{text.rstrip()}"] if text.strip() else []
    first, last = text[:KEPT_AT_EACH_END], text[-KEPT_AT_EACH_END:]
    gap = f"\n[... {len(text) - len(first) - len(last):,} characters left out ...]\n"
    lines = text.count("\n")
    whole = f"[The whole output, {lines:,} lines, {save_result(data, directory)}]"
    return [whole, f"output:\n{first}{gap}{last.rstrip()}"]


def advice_on(output: str, has_failed: bool, sandbox: Sandbox) -> list[str]:
    """If a command seems to have met one of the sandbox's rules, what the model can do about it."""
    for_git = {  # git's own messages count even after a pipe, which hides the exit code
        r"(?m)^(fatal|error): .*(corrupt|unknown object type|loose object|unable to read|bad object)": (
            "The repository is not damaged. The sandbox hides the objects of secret files, and those kept "
            "outside the project. Name the paths that you need."
        ),
        r"(?m)^(fatal|error): .*(unsupported file type|only add regular|cannot hash|unable to index)": (
            "Git cannot read a secret file. Name the paths you need, or leave that one out with ':!path'."
        ),
        r"(?m)^error: could not (write|lock) config file": (
            "Git's settings are read-only, so that part has not been done. Use `git -c name=value`, or tell "
            "the user what to run."
        ),
    }
    for_failures = {
        r"Permission denied": "If that is a .env file, a key or another secret, the sandbox hides it.",
        r"Device or resource busy": (
            "Secret files, git's hooks and settings, and the directories that hold them cannot be moved or "
            "removed, even if you have made them. Tell the user what to remove."
        ),
        r"Read-only file system": (
            "Only the project and /tmp can be changed, and neither secrets nor git's hooks and settings. "
            "A background job cannot change .git at all."
        ),
        r"(?i)resolve host|name resolution|Network is unreachable|EAI_AGAIN|ENETUNREACH": (
            "" if sandbox.network else "The sandbox has no network. Ask the user to install what is missing."
        ),
        r"command not found": "The sandbox has only Python and the system's programs. Tell the user.",
        r"MemoryError|Cannot allocate memory|out of memory": f"The sandbox allows {sandbox.memory_mb} MB.",
        r"No space left|File size limit|File too large": (
            f"The sandbox allows {sandbox.disk_mb} MB in /tmp and in any one file."
        ),
    }
    advice = for_git | (for_failures if has_failed else {})
    return [f"[{text}]" for sign, text in advice.items() if text and re.search(sign, output)][:1]
