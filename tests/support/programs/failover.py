"""Turns on three worker processes, while workers are killed and one is frozen past its heartbeat.

A third of them pause twice for an approval, and a third are steered. It exits non-zero unless every turn
ends with the right answer, no finished tool runs twice, none runs without its approval, every message
reaches the model, and every client's stream is whole. It prints the failover times, and first the cost of a
turn when nothing fails.
"""

import argparse
import asyncio
import json
import os
import random
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from contextlib import aclosing
from itertools import pairwise
from pathlib import Path

from agentfn import EventYield, LLMCallErrorEvent, ToolCallEndEvent
from agentfn.integrations.temporal import RemoteAgent
from support.paths import PROGRAMS
from support.providers.server import KEY, Say, Server
from support.rigs.cluster import TemporalServer, Workers, assert_whole, sql
from support.rigs.postgres import Postgres

ROUNDS = 3
WORKERS = 3
NOTE = "Hurry, please."


def pauses(order):
    return order % 3 == 1


def reply(request):
    """Three rounds of two prices and a charge, then the total of the prices that the model was given."""
    messages = request.json["messages"]
    order, pace = map(float, messages[1]["content"].split())
    done = sum(message["role"] == "assistant" for message in messages)
    if done >= ROUNDS:
        prices = [int(m["content"].split()[1]) for m in messages if (m["content"] or "").startswith("price")]
        notes = sum(message["content"] == NOTE for message in messages)
        return Say(answer(sum(prices), notes), pause=0.02 * pace)
    seconds = random.Random(f"{order} {done}").sample([0.05 * pace, 0.3 * pace, 0.6 * pace], 3)
    calls = [("price", {"item": int(order) + 2 * done + n, "seconds": seconds[n]}) for n in (0, 1)]
    charge = {"seconds": seconds[2]} | ({"large": True} if pace and pauses(order) and done else {})
    return Say("Let me see.", [*calls, ("charge", charge)], piece=8, pause=0.02 * pace)


def answer(total, notes):
    return f"I have looked up all six prices and made the charges. The total is {total}." + " Noted." * notes


class Stream(list):
    """What one client has read, and done."""

    def __init__(self):
        self.notes = 0
        self.verdicts = {}
        """By the provider's id of the call."""


async def read(remote, order, pace, leave_after):
    """A client. It leaves after some events and attaches again, approves one charge of two, or steers."""
    outputs, run_id = Stream(), f"order-{order}"
    key = {"_self_reference_key": f"customer-{order}"} if order % 2 else {}
    turn = remote(f"{order} {pace}", _run_id=run_id, **key)
    while True:
        async with aclosing(turn):
            async for output in turn:
                if not isinstance(output, EventYield) and output.status == "paused":
                    (call,) = output.pending
                    outputs.verdicts[call.tool_call_id] = verdict = not outputs.verdicts
                    await remote.answer(run_id, {call.id: verdict})
                    break
                outputs.append(output)
                output.arrived = time.time()
                if pace and order % 3 == 2 and len(outputs) in (leave_after, 20):
                    outputs.notes += await remote.send(run_id, NOTE)
                if len(outputs) == leave_after:
                    break
            else:
                return outputs
        turn = remote.attach(run_id, after=outputs[-1].origin.event_seq)


def check(order, outputs, ledger):
    if isinstance(outputs, BaseException):
        raise outputs
    assert outputs[-1].response == answer(sum((order + n) * 7 + 3 for n in range(2 * ROUNDS)), outputs.notes)
    assert len(outputs.verdicts) == 2 * pauses(order)
    assert_whole(outputs)
    ends = [event for event in events(outputs) if isinstance(event, ToolCallEndEvent)]
    assert len(ends) == 3 * ROUNDS
    for end in ends:
        attempts = [attempt for attempt, _ in ledger[end.tool_call_id]]
        assert len(attempts) == len(set(attempts)) and (end.tool_name == "price" or len(attempts) <= 1)
        if outputs.verdicts.get(end.tool_call_id) is False:
            assert (attempts, "refused" in end.result) == ([], True), end
        elif end.success:  # no later attempt has run it again
            assert int(end.result.split()[-1]) == max(attempts), (end, attempts)
        else:
            assert end.tool_name == "charge" and "outcome is unknown" in end.result, end


def events(outputs):
    return [output.event for output in outputs if isinstance(output, EventYield)]


def read_ledger():
    ledger = defaultdict(list)
    for line in Path(os.environ["LEDGER"]).read_text().splitlines():
        call_id, attempt, pid = json.loads(line)
        ledger[call_id].append((attempt, pid))
    return ledger


async def wreck(workers, options, clients):
    """Harm a worker at a time, each when it is at work."""
    alive = list(workers.started)

    async def victim():
        seen = sum(map(len, read_ledger().values()))
        while not clients.done():
            await asyncio.sleep(0.05)
            lines = Path(os.environ["LEDGER"]).read_text().splitlines()[seen:]
            busy = Counter(json.loads(line)[2] for line in lines)
            for process in alive:
                if busy[process.pid] >= options.concurrency:
                    return process
        raise AssertionError("the turns ended before the last fault")

    for number in range(options.kills + 1):
        process = await victim()
        if number == options.kills // 2:
            process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(options.heartbeat + 4)
            process.send_signal(signal.SIGCONT)
        else:
            process.kill()
            alive.remove(process)
            alive.append(await asyncio.to_thread(workers.start))


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def measure_cost(remote, agent, workers, temporal, url, turns):
    """Of a turn whose model and tools take no time. It reads /proc, so it needs Linux."""

    async def timed(run):
        times = []
        for order in range(10):
            began = time.perf_counter()
            await run(f"{order} 0")
            times.append(time.perf_counter() - began)
        return statistics.median(times) * 1000

    def spent():
        backends = sql(url, "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        tables = ("run_events", "runs", "steps", "texts")
        size = sum(
            sql(url, f"SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM agentfn_{name} t")[0][0]
            for name in tables
        )
        return {
            "worker CPU ms": sum(cpu_seconds(process.pid) for process in workers.started) * 1000,
            "client CPU ms": time.thread_time() * 1000,
            "Temporal CPU ms": cpu_seconds(temporal.process.pid) * 1000,
            "PostgreSQL CPU ms": sum(cpu_seconds(pid) for (pid,) in backends) * 1000,
            "write transactions": sql(url, "SELECT txid_current()")[0][0],
            "kB stored": size / 1000,
        }

    unpausing = agent.using(approve=lambda request: False)  # outside a run it has nowhere to keep a pause
    local, distant = await timed(unpausing.run), await timed(remote.run)
    print(f"One turn at a time: {local:.0f} ms in the process, {distant:.0f} ms remote (medians of 10)")
    before, began = spent(), time.perf_counter()
    results = await asyncio.gather(*(read(remote, 10_000 + n, 0, None) for n in range(turns)))
    rate, after = turns / (time.perf_counter() - began), spent()
    print(f"{turns} turns at once: {rate:.0f} turns/s. A turn has {len(results[0]) - 1} events and costs")
    for name, value in after.items():
        print(f"  {(value - before[name]) / turns:6.1f} {name}")


def spread(values, unit):
    return f"{min(values):.1f} / {statistics.median(values):.1f} / {max(values):.1f} {unit}"


async def run(remote, workers, options):
    """The number of turns that went wrong."""
    began, leaving = time.perf_counter(), random.Random(1)
    readers = [read(remote, order, 1, leaving.randrange(1, 100)) for order in range(options.turns)]
    clients = asyncio.gather(*readers, return_exceptions=True)
    async with asyncio.timeout(600):
        await wreck(workers, options, clients)
        results = await clients
    seconds = time.perf_counter() - began
    await asyncio.sleep(2)  # for the thawed worker to do any harm that it can
    ledger, wrong = read_ledger(), 0
    for order, outputs in enumerate(results):
        try:
            check(order, outputs, ledger)
            again = [output async for output in remote.attach(f"order-{order}")]
            assert events(again) == events(outputs)
        except Exception:
            wrong += 1
            print(f"order-{order}: {traceback.format_exc()}", file=sys.stderr)
    print(f"{options.turns} turns in {seconds:.0f} s, {options.kills} kills, 1 freeze: {wrong} went wrong")
    if not wrong:
        report(results, ledger, options)
    return wrong


def report(results, ledger, options):
    gaps, kinds = [], Counter()
    for outputs in results:
        kinds.update({"approvals answered": len(outputs.verdicts), "messages sent": outputs.notes})
        # After a pause a run queues for a slot again, which is no failover.
        pairs = [(a, b) for a, b in pairwise(outputs) if "pending" not in a.event.extra]
        gaps += [b.arrived - a.arrived for a, b in pairs if b.arrived - a.arrived > options.heartbeat / 2]
        for event, following in pairwise(events(outputs)):
            if isinstance(event, LLMCallErrorEvent):
                kinds["model calls retried"] += 1
                kinds["retries with a new message"] += following.event_type == "user_message"
            elif isinstance(event, ToolCallEndEvent):
                kinds["charges reported as interrupted"] += "outcome is unknown" in event.result
                kinds["interrupted price look-ups run again"] += len(ledger[event.tool_call_id]) > 1
    assert len(gaps) > options.kills, "the faults did not hit any turns"
    assert kinds["approvals answered"] and kinds["messages sent"], "no turn was paused, or none steered"
    print(f"{len(gaps)} gaps; " + ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))
    print(f"Gap in a client's stream, with heartbeat_timeout={options.heartbeat:g}: {spread(gaps, 's')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--kills", type=int, default=4)
    parser.add_argument("--heartbeat", type=float, default=10)
    parser.add_argument("--concurrency", type=int, default=6, help="for each worker")
    options = parser.parse_args()
    server = Server().script(reply)
    server.keep_requests = False
    with tempfile.NamedTemporaryFile() as ledger, Postgres() as postgres, TemporalServer() as temporal:
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY, LEDGER=ledger.name)
        from support.programs.shop_agent import shop

        url, spec = postgres.new_database(), f"{PROGRAMS}/shop_agent.py:shop"
        remote = RemoteAgent(shop, temporal=temporal.address, memory=url, heartbeat_timeout=options.heartbeat)
        with Workers(spec, temporal.address, url, "--concurrency", options.concurrency) as workers:
            for _ in range(WORKERS):
                workers.start()
            if sys.platform == "linux":
                asyncio.run(measure_cost(remote, shop, workers, temporal, url, options.turns))
            wrong = asyncio.run(run(remote, workers, options))
    server.close()
    return 1 if wrong or server.rejections else 0


if __name__ == "__main__":
    sys.exit(main())
