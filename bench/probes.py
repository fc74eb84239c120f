"""The measurements that any library can take. They run in its own process, and check what they time."""

import asyncio
import gc
import resource
import sys
import time
import tracemalloc
from importlib import import_module

from bench.script import SAVED, Script


class Probes:
    def __init__(self, library: str, url: str) -> None:
        self.url = url
        self.arguments: list[str] = []

        async def save(text: str) -> str:
            """Save a text."""
            self.arguments.append(text)
            return SAVED

        self.tool = save
        self.client = import_module(f"bench.clients.{library}").Client(url, save)

    async def _turns(self, script: Script, history: list, streams: int = 1) -> list[str]:
        self.arguments.clear()
        if streams == 1:
            return [await self.client.ask(script.prompt(), history)]
        return await asyncio.gather(*(self.client.ask(script.prompt(), history) for _ in range(streams)))

    async def answer(self, script: Script, streams: int = 1) -> None:
        texts = await self._turns(script, self.client.history(script.messages()), streams)
        script.check(texts, self.arguments)

    async def cpu(self, script: Script, streams: int, seconds: float) -> float:
        """The mean CPU seconds of a run, over as many as fill `seconds`, so that collections count too."""
        history = self.client.history(script.messages())
        gc.collect()
        spent, runs = 0.0, 0
        while not runs or spent < seconds:
            given = list(history)  # a library may append to it
            began = time.process_time()
            texts = await self._turns(script, given, streams)
            spent += time.process_time() - began
            runs += 1
            script.check(texts, self.arguments)
        return spent / runs

    async def allocated(self, script: Script) -> int:
        """The peak of the bytes that Python allocates in a turn."""
        history = self.client.history(script.messages())
        gc.collect()
        tracemalloc.start()
        try:
            texts = await self._turns(script, history)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        script.check(texts, self.arguments)
        return peak

    async def resident(self, script: Script) -> float:
        """How far `wait_for` streams at once raise the process's peak resident bytes, for each stream."""
        await self.answer(Script())
        before = _peak_resident_bytes()
        await self.answer(script, script.wait_for)
        return (_peak_resident_bytes() - before) / script.wait_for


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
