"""Measurements of agentfn alone. They run in its process, and each sample is wall seconds or a ratio."""

import asyncio
import sqlite3
from contextlib import closing
from time import perf_counter, process_time

import agentfn
from bench.clients.agentfn import WEB_STORE, Client
from bench.probes import Probes
from bench.script import Script, WrongResult

TURNS_IN_A_SAMPLE = 10
"""Enough that each side has its share of the rare full garbage collections."""


async def abort(probes: Probes, samples: int) -> list[float]:
    return [await _abort_once(probes.client) for _ in range(samples)]


async def _abort_once(client: Client) -> float:
    signal, aborted_at, latency = agentfn.AbortSignal(), 0.0, None

    def pull() -> None:
        nonlocal aborted_at
        aborted_at = perf_counter()
        signal.abort()

    # The server is silent for a second after the first chunk, so no chunk can be what wakes the turn.
    async for output in client.agent(Script(chunks=2, gap_ms=1000).prompt(), [], _abort_signal=signal):
        match getattr(output, "event", None):
            case agentfn.LLMChunkArriveEvent(chunk_index=0):
                asyncio.get_running_loop().call_later(0.002, pull)
            case agentfn.ReactEndEvent(extra={"aborted": True}):
                latency = perf_counter() - aborted_at
    if latency is None:
        raise WrongResult("the turn did not end as aborted")
    return latency


async def sqlite(probes: Probes, samples: int) -> list[float]:
    """What each turn of one conversation takes on SQLite, less the same turn with its history passed in."""
    memory = agentfn.SelfReference("memory.db")
    stored = probes.new_client(self_reference=memory, self_reference_key="bench")
    history, added = [], []
    for number in range(samples):
        script = Script(tool_steps=1, history=number)
        probes.arguments.clear()
        began = perf_counter()
        plain = await probes.client.agent.run(script.prompt(), history)
        between = perf_counter()
        kept = await stored.agent.run(script.prompt(), None)
        added.append((perf_counter() - between) - (between - began))
        script.check([plain.response, kept.response], probes.arguments)
        history = plain.messages
    if agentfn.SelfReference("memory.db").snapshot_history("bench") != history:
        raise WrongResult("the stored history is not the conversation")
    return added


async def _cpu(probes: Probes, client: Client, script: Script, history: list | None) -> float:
    """The CPU seconds of one turn, which is checked."""
    probes.arguments.clear()
    began = process_time()
    text = await client.ask(script.prompt(), history)
    spent = process_time() - began
    script.check([text], probes.arguments)
    return spent


async def long_memory(probes: Probes, samples: int, turns: int, tool_steps: int) -> list[float]:
    """The CPU time of turns with memory after so many others, over the same with the history given."""
    turn = Script(tool_steps=tool_steps)
    memory = agentfn.SelfReference("long.db")
    stored = probes.new_client(self_reference=memory, self_reference_key="bench")

    for number in range(turns):
        await _cpu(probes, stored, turn._replace(history=number), None)
    ratios = []
    for first in range(turns, turns + samples * TURNS_IN_A_SAMPLE, TURNS_IN_A_SAMPLE):
        numbers, history = range(first, first + TURNS_IN_A_SAMPLE), memory.snapshot_history("bench")
        kept = [await _cpu(probes, stored, turn._replace(history=number), None) for number in numbers]
        given = [await _cpu(probes, probes.client, turn._replace(history=first), history) for _ in numbers]
        ratios.append(sum(kept) / sum(given))
    return ratios


async def chunk_over_chat(probes: Probes, samples: int, protocol: str, script: Script) -> list[float]:
    """The CPU time of a reply on this protocol, over that of the same reply on Chat Completions."""
    other, ratios = probes.new_client(protocol), []
    for _ in range(samples + 1):
        ratios.append(await _cpu(probes, other, script, []) / await _cpu(probes, probes.client, script, []))
    return ratios[1:]


async def stored_bytes(probes: Probes) -> int:
    """The length of all the values in the served agent's store. Unlike pages, they grow without jumps."""
    with closing(sqlite3.connect(WEB_STORE)) as store:
        tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        values = (
            value for (name,) in tables for row in store.execute(f"SELECT * FROM {name}") for value in row
        )
        return sum(len(value if isinstance(value, bytes) else str(value).encode()) for value in values)


async def repl_start(probes: Probes, samples: int) -> list[float]:
    return [(await _cells(agentfn.PyRepl(), 1))[0] for _ in range(samples)]


async def repl_cell(probes: Probes, samples: int) -> list[float]:
    return (await _cells(agentfn.PyRepl(), samples + 1))[1:]


async def sandbox_start(probes: Probes, samples: int) -> list[float]:
    """From making the REPL to its first result, over the same without a sandbox."""

    async def start(sandbox: bool) -> float:
        began = perf_counter()
        repl = agentfn.PyRepl(sandbox=sandbox)
        return perf_counter() - began + (await _cells(repl, 1))[0]

    return [await start(True) / await start(False) for _ in range(samples)]


async def _cells(repl: agentfn.PyRepl, count: int) -> list[float]:
    """The times of a new REPL's first cells."""
    times = []
    try:
        for _ in range(count):
            began = perf_counter()
            result = await repl.execute("1+1")
            times.append(perf_counter() - began)
            if result["return_value"] != "2":
                raise WrongResult(f"1+1 gave {result}")
    finally:
        repl.close()
    return times
