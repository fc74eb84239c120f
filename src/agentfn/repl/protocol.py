"""What the worker may say. It runs a model's code, so its messages are checked data and never pickles."""

from typing import Annotated

import msgspec

from agentfn.repl.repl_worker.figures import MAX_FIGURES
from agentfn.repl.repl_worker.host import MAX_VALUE_BYTES

MAX_MESSAGE_BYTES = 256 * 2**20

_Value = Annotated[str, msgspec.Meta(max_length=MAX_VALUE_BYTES)]


class Started(msgspec.Struct, tag=True):
    """From now on, SIGINT interrupts the cell."""


class InputRequest(msgspec.Struct, tag=True):
    id: int
    prompt: _Value


class PrimitiveCall(msgspec.Struct, tag=True):
    id: int
    name: str
    arguments: _Value
    """`[args, kwargs]` as JSON text, so that a bad value fails the call and not the interpreter."""


class ToolCall(PrimitiveCall):
    pass


class Failure(msgspec.Struct):
    error_type: str
    message: str
    line: int | None = None
    traceback: str = ""


class Finished(msgspec.Struct, tag=True):
    value: str | None = None
    failure: Failure | None = None
    images: Annotated[list[bytes], msgspec.Meta(max_length=MAX_FIGURES)] = []


Message = Started | InputRequest | PrimitiveCall | ToolCall | Finished

decode_message = msgspec.json.Decoder(Message).decode
