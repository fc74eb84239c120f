"""What a REPL's saved state costs, in wall seconds and bytes. It runs in agentfn's process."""

import re
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter

import agentfn
from agentfn.memory.conversations import store_of
from agentfn.testing import Call, Reply, ScriptedModel
from bench.probes import Probes
from bench.script import WrongResult

FRAME = "import numpy, pandas, pickle, time; frame = pandas.DataFrame(numpy.random.rand({rows}, 10))"
ROWS_IN_A_MB = 12_500
ROUND_TRIP = (
    "began = time.perf_counter(); pickle.loads(pickle.dumps(frame, protocol=5)); time.perf_counter() - began"
)
FORK = """fork, began = runtime.selfref.fork, time.perf_counter()
(result,) = fork.gather_all(fork.spawn("len(frame)")).values()
assert result["response"].endswith(f"\\n{len(frame)}"), result
time.perf_counter() - began"""
SMALL = "import json\ndef double(n): return 2 * n\nclass Row: pass\nrows, n = [Row() for _ in range(100)], 0"

_keys = count()


def _obey(request: object) -> Call | str:
    last = request.messages[-1]
    return last["content"] if last["role"] == "tool" else Call("execute_code", code=last["content"])


def _agent(repl: agentfn.PyRepl, memory: agentfn.SelfReference, key: str, model: object = None) -> object:
    @agentfn.llm_chat(model or ScriptedModel(_obey), repl.toolset, self_reference=memory, max_tool_calls=None)
    async def coder(message: str) -> None: ...

    return coder.using(self_reference_key=key)


async def _number(agent: object, code: str) -> tuple[float, float]:
    """A cell's value, and the seconds until its result."""
    async for event in agentfn.events_only(agent(code)):
        if isinstance(event, agentfn.ToolCallEndEvent) and event.origin.is_root:
            ended = event
    if not ended.success:
        raise WrongResult(ended.text)
    return float(ended.text.rpartition("\n")[2]), ended.execution_time


async def warm_cell(probes: Probes, location: str, cells: int, thinking: float, **options: int) -> float:
    """The median time of cells that change a small variable, ten to a turn."""
    cell = Reply(calls=[Call("execute_code", code="n += 1; n")], delay=thinking)
    model = ScriptedModel(Call("execute_code", code=SMALL), "ok", *([cell] * 10 + ["ok"]) * (cells // 10))
    with closing(agentfn.PyRepl(**options)) as repl:
        agent, ends = _agent(repl, agentfn.SelfReference(location), f"warm {next(_keys)}", model), []
        for _ in range(cells // 10 + 1):
            events = agentfn.events_only(agent("go"))
            ends += [event async for event in events if isinstance(event, agentfn.ToolCallEndEvent)]
    if ends[-1].text != f"value:\n{cells}":
        raise WrongResult(f"the last of {cells} cells gave {ends[-1].text}")
    return median(end.execution_time for end in ends[1:])


async def _times(memory: agentfn.SelfReference, megabytes: int) -> dict[str, float]:
    key, rows = f"frame {next(_keys)}", megabytes * ROWS_IN_A_MB
    with closing(agentfn.PyRepl()) as repl:
        await _number(agent := _agent(repl, memory, key), f"{FRAME.format(rows=rows)}; 0")
        times = {"round trip": (await _number(agent, ROUND_TRIP))[0], "fork": (await _number(agent, FORK))[0]}
        before, began = _stored(memory, key), perf_counter()
        await _number(agent, "total = len(frame); total")
        times["turn"], after = perf_counter() - began, _stored(memory, key)
        times["stored"] = sum(after[name] for name in after.keys() - before.keys())
    with closing(agentfn.PyRepl()) as repl:
        found, times["restore"] = await _number(_agent(repl, memory, key), "len(frame)")
    if found != rows:
        raise WrongResult(f"{found} of {rows} rows have come back")
    memory.delete(key)
    return times


def _stored(memory: agentfn.SelfReference, key: str) -> dict[str, int]:
    """The length of each value of the key's state, by a name that changes if the value is written anew."""
    statement = """SELECT piece, length(data) FROM agentfn_state_pieces WHERE key = ?
        UNION ALL SELECT version, length(json) FROM agentfn_states WHERE key = ?"""
    return dict(store_of(memory).database.submit(key, lambda query: query(statement, key, key)).result())


async def frames(probes: Probes, location: str, megabytes: int, rounds: int) -> list[list[dict[str, float]]]:
    """For each round, the figures with an empty DataFrame, and with a full one."""
    memory = agentfn.SelfReference(location)
    return [[await _times(memory, size) for size in (0, megabytes)] for _ in range(rounds)]


async def peak_memory(probes: Probes, location: str, megabytes: int) -> float:
    """This process's peak resident memory while such a state is saved, copied to a fork and restored."""
    Path("/proc/self/clear_refs").write_text("5")
    await _times(agentfn.SelfReference(location), megabytes)
    return 1024.0 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
