"""Small things that most test files need."""

import asyncio
import base64
import struct
import subprocess
import sys
import textwrap

from agentfn import CustomEvent, EventYield, ImgUrl, llm_chat

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4 an invoice"
WAV = b"RIFF\0\0\0\0WAVEfmt "


def image(data):
    return ImgUrl(f"data:image/png;base64,{base64.b64encode(data).decode()}")


def png(width, height):
    """An image whose header claims this size."""
    return PNG[:16] + struct.pack(">II", width, height) + PNG[24:]


def make_agent(model, *tools, stream=True, **options):
    @llm_chat(model, toolkit=tools, stream=stream, **options)
    async def assistant(message, history=None):
        """Be brief."""

    return assistant


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Outputs(list):
    """Everything that a turn yielded."""

    @property
    def events(self):
        return [output.event for output in self if isinstance(output, EventYield)]

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def left_out(self):
        return [event.data for event in self.of(CustomEvent) if event.event_name == "left_out"]

    @property
    def types(self):
        return [event.event_type.value for event in self.events]

    @property
    def end(self):
        return self.events[-1]

    @property
    def text(self):
        return self[-1].response

    @property
    def history(self):
        return self[-1].messages

    @property
    def results(self):
        return [message["content"] for message in self.history if message["role"] == "tool"]


async def collect(stream, into=None):
    outputs = Outputs() if into is None else into
    async for output in stream:
        outputs.append(output)
    return outputs


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def run_python(code, *args, **options):
    """Run a program in a fresh interpreter, with warnings shown."""
    command = [sys.executable, "-W", "default", "-c", textwrap.dedent(code), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
