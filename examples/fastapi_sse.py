"""Serve an agent's events as server-sent events. A client that leaves aborts its turn.

    pip install fastapi uvicorn
    python examples/fastapi_sse.py
    curl -N localhost:8000/chat --json '{"message": "What is 37 * 41?"}'

The `react_end` event's `final_messages` is the `history` for the next request.
"""

import json
import os
from contextlib import aclosing, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from agentfn import AgentError, events_only, llm_chat


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=[multiply], stream=True)
async def assistant(message: str, history: list | None = None):
    """Be brief. Use the tool for arithmetic."""


class Question(BaseModel):
    message: str
    history: list[dict[str, Any]] = []


class EventStream(StreamingResponse):
    """Closes the turn when the response ends, which stops its model call and its tools.

    Starlette notices a client that has left, but leaves the body's generator to the garbage collector.
    """

    media_type = "text/event-stream"

    async def __call__(self, scope, receive, send):
        async with aclosing(self.body_iterator):
            await super().__call__(scope, receive, send)


async def frames(turn):
    with suppress(AgentError):  # the react_end event has told the client, in extra["error"]
        async with aclosing(events_only(turn)) as events:
            async for event in events:
                # Events hold the system prompt and all tool traffic: filter them for the public.
                yield f"event: {event.event_type}\ndata: {json.dumps(event.to_dict())}\n\n"


app = FastAPI()


@app.post("/chat")
async def chat(question: Question):
    try:
        turn = assistant(question.message, question.history)
    except TypeError as error:  # a malformed history
        raise HTTPException(422, str(error)) from None
    return EventStream(frames(turn), headers={"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})


if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ.get("PORT", "8000")))
