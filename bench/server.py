"""A Chat Completions server on loopback that follows each request's script. It prints its address."""

import asyncio
import json
import socket
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from bench.script import MESSAGE_BYTES, MODEL, SAVED, Script

ARGUMENT_PIECE_BYTES = 8

# HTTP is written by hand so that a reply can be framed once, an event to an HTTP chunk, and sent in one
# write. How a client's reads fall then depends little on how the two processes are scheduled.
_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\nTransfer-Encoding: chunked\r\n\r\n"
)
_USAGE = {
    "prompt_tokens": 50,
    "completion_tokens": 20,
    "total_tokens": 70,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
}


def _frame(data: bytes) -> bytes:
    event = b"data: %b\n\n" % data
    return b"%x\r\n%b\r\n" % (len(event), event)


def _chunk(step: int, choices: list[dict[str, Any]], usage: dict[str, Any] | None = None) -> bytes:
    chunk = {
        "id": f"chatcmpl-{step:029}",
        "object": "chat.completion.chunk",
        "created": 1_760_000_000,
        "model": MODEL,
        "service_tier": "default",
        "system_fingerprint": "fp_0123456789",
        "choices": choices,
        "usage": usage,
    }
    return _frame(msgspec.json.encode(chunk))


def _call_deltas(script: Script, number: int) -> list[dict[str, Any]]:
    arguments = json.dumps({"text": script.argument()})
    opening = {"id": f"call_{number:024}", "type": "function", "function": {"name": "save", "arguments": ""}}
    pieces = [
        {"function": {"arguments": arguments[at : at + ARGUMENT_PIECE_BYTES]}}
        for at in range(0, len(arguments), ARGUMENT_PIECE_BYTES)
    ]
    return [{"tool_calls": [{"index": number % script.calls_per_step, **p}]} for p in (opening, *pieces)]


@cache
def _reply(script: Script, history: int, calls: int, results: int, with_usage: bool) -> list[bytes]:
    """The reply's bytes, cut where the script pauses."""

    def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
        return _chunk(calls, [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}])

    if calls < script.calls:
        numbers = range(calls, calls + script.calls_per_step)
        content, finish, deltas = None, "tool_calls", [d for n in numbers for d in _call_deltas(script, n)]
    else:
        content, finish, deltas = "", "stop", [{"content": text} for text in script.answer(history, results)]
    parts = [chunk(delta) for delta in deltas]
    parts[0] = _HEAD + chunk({"role": "assistant", "content": content, "refusal": None}) + parts[0]
    usage = _chunk(calls, [], _USAGE) if with_usage else b""
    parts[-1] += chunk({}, finish) + usage + _frame(b"[DONE]") + b"0\r\n\r\n"
    return parts if script.gap_ms else [b"".join(parts)]


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _respond(request: dict[str, Any]) -> tuple[Script, list[bytes]]:
    messages = [m for m in request["messages"] if m["role"] not in ("system", "developer")]
    asked = max(n for n, message in enumerate(messages) if message["role"] == "user")
    script = Script.in_prompt(_text(messages[asked]))
    history = sum(len(_text(message)) >= MESSAGE_BYTES for message in messages[:asked])
    results = [_text(message) for message in messages[asked:] if message["role"] == "tool"]
    with_usage = bool(request.get("stream_options", {}).get("include_usage"))
    return script, _reply(script, history, len(results), sum(SAVED in r for r in results), with_usage)


_barrier = cache(asyncio.Barrier)


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    clock = asyncio.get_running_loop().time
    try:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = int(head.partition(b"content-length:")[2].split()[0])
                script, parts = _respond(msgspec.json.decode(await reader.readexactly(length)))
                writer.write(parts[0])
                if script.wait_for:
                    await _barrier(script.wait_for).wait()
                began = clock()
                for n, part in enumerate(parts[1:], 1):
                    await asyncio.sleep(began + n * script.gap_ms / 1000 - clock())
                    await writer.drain()  # raises if the client has hung up
                    writer.write(part)
    finally:
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=socket.SOMAXCONN)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # ends with its parent


if __name__ == "__main__":
    asyncio.run(main())
