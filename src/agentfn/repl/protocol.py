"""What the worker may say. It runs a model's code, so its messages are checked data and never pickles."""

import msgspec

MAX_MESSAGE_BYTES = 256 * 2**20


class Started(msgspec.Struct, tag=True):
    """From now on, SIGINT interrupts the cell."""


class InputRequest(msgspec.Struct, tag=True):
    id: int
    prompt: str


class PrimitiveCall(msgspec.Struct, tag=True):
    id: int
    name: str
    arguments: str
    """`[args, kwargs]` as JSON text, so that a bad value fails the call and not the interpreter."""


class Failure(msgspec.Struct):
    error_type: str
    message: str
    line: int | None = None
    traceback: str = ""


class Finished(msgspec.Struct, tag=True):
    value: str | None = None
    failure: Failure | None = None
    images: list[bytes] = []


Message = Started | InputRequest | PrimitiveCall | Finished

decode_message = msgspec.json.Decoder(Message).decode
