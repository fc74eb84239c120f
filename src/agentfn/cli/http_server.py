"""Runs uvicorn as a task. The command handles signals and the application's lifespan itself."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import uvicorn


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


async def serve_until_cancelled(app: Any, listener: socket.socket) -> None:
    server = _Server(uvicorn.Config(app, lifespan="off", log_config=None, access_log=False, ws="none"))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        while not serving.done():  # close open streams, or uvicorn would wait for their turns to end
            for connection in [*server.server_state.connections]:
                connection.transport.abort()
            await asyncio.wait([serving], timeout=0.1)
