"""Customers talk, edit, abort and delete, while two managers race and the servers are killed."""

import asyncio
import json
import random
import subprocess
from collections import Counter
from contextlib import suppress
from itertools import count, cycle
from types import SimpleNamespace

import aiohttp
import pytest

from agentfn import SelfReference
from support.paths import program
from support.programs.desk_servers import MOMENTS, note
from support.rigs.stage import ag_ui_body, ai_sdk_body, client_of
from support.sizes import pooled_only_if_long, sized

STEPS = sized(8, 30)


async def insist(client, method, path, body=None, reads=True):
    """The status and text, and whether a first try has broken off and so may have had its effect."""
    for tries in count():
        with suppress(aiohttp.ClientError):
            async with client.open(method, path, body) as response:
                assert response.status < 500, await response.text()
                return response.status, await response.text() if reads else "", tries > 0
    return None


class Customer:
    """One thread's only client. It knows its own messages, and never fetches the turns that news starts."""

    def __init__(self, client, thread, seed, folder):
        self.client, self.thread, self.folder = client, thread, folder
        self.dice, self.numbers = random.Random(f"{seed} {client.user} {thread}"), count()
        self.said, self.deletions, self.edits = [], 0, 0

    @property
    def name(self):
        """Of the conversation. Each label begins with it."""
        return f"{self.client.user}.{self.thread}.{self.deletions}"

    async def say(self, word, edits=False, waits=True):
        kept = self.dice.randrange(len(self.said)) if edits else len(self.said)
        label = f"{self.name}-{next(self.numbers)}"
        said = [*self.said[:kept], (self.said[kept][0] if edits else label, f"{label} {word}")]
        messages = []
        for name, text in said:
            content = {"content": text, "parts": [{"type": "text", "text": text}]}
            messages += [
                {"id": name, "role": "user", **content},
                {"id": "a", "role": "assistant", "parts": []},
            ]
        own = {"thread": self.thread, "text": said[-1][1], "message_id": said[-1][0], "request_id": label}
        bodies = {
            "runs": own,
            "ag-ui": ag_ui_body(*messages[:-1], thread=self.thread),
            "ai-sdk": ai_sdk_body(*messages[:-1], thread=self.thread, trigger="submit-message"),
        }
        path = self.dice.choice([*bodies])
        while (status := (await insist(self.client, "POST", path, bodies[path], waits))[0]) == 409:
            await asyncio.sleep(0.02)
        assert status in (200, 201)
        self.said, self.edits = said, self.edits + edits

    async def live(self, sabotage):
        for _ in range(STEPS):
            if self.dice.random() < 0.3:
                sabotage()
            step = self.dice.choices(["refund", "chat", "edit", "abort", "delete"], [10, 4, 2, 3, 1])[0]
            if step == "abort":
                await insist(self.client, "POST", f"threads/{self.thread}/abort", {})
            elif step == "delete":
                await insist(self.client, "DELETE", f"threads/{self.thread}")
                note(self.folder, "deleted", self.name)
                self.said, self.deletions = [], self.deletions + 1
            else:
                edits = step == "edit" and bool(self.said)
                await self.say("hello" if step == "chat" else "refund", edits, self.dice.random() < 0.5)
            await asyncio.sleep(self.dice.random() * 0.05)


class Managers:
    def __init__(self, client, customers, seed):
        self.meg, self.max, self.dice = client.as_user("meg"), client.as_user("max"), random.Random(seed)
        self.customers, self.calls = customers, {}

    async def decide_all(self):
        calls = json.loads((await insist(self.meg, "GET", "approvals"))[1])["approvals"]
        await asyncio.gather(*map(self.race, calls))
        return calls

    async def race(self, call):
        assert call["id"] not in self.calls, "a call that is decided or withdrawn is listed"
        name, path = call["arguments"]["label"].partition("-")[0], f"approvals/{call['id']}"
        edits = {each.name: each.edits for each in self.customers}.get(name)
        verdicts = {each: {"approved": self.dice.random() < 0.7} for each in (self.meg, self.max)}
        answers = await asyncio.gather(*(insist(each, "POST", path, verdicts[each]) for each in verdicts))
        statuses = sorted(status for status, *_ in answers)
        decisions = {
            (data["decided_by"], data["approved"])
            for data in (json.loads(text) for status, text, _ in answers if status != 404)
        }
        is_sure = not any(has_broken for *_, has_broken in answers)
        assert len(decisions) <= 1 and decisions <= {(m.user, v["approved"]) for m, v in verdicts.items()}
        assert statuses in ([200, 409], [200, 404], [404, 404]) or (not is_sure and statuses[1] != 200)
        # If the answers were lost and the call is gone, either may have counted.
        may_run = any(approved for _, approved in decisions) if decisions else not is_sure
        about = {"name": name, "edits": edits, "may_run": may_run, "was_gone": 404 in statuses}
        self.calls[call["id"]] = SimpleNamespace(**call, **about)


async def play(servers, store, folder, seed):
    port = int(await asyncio.to_thread(servers.stdout.readline))
    async with client_of(SimpleNamespace(url=f"http://127.0.0.1:{port}")) as client:
        places = [("ann", "t"), ("ann", "u"), ("bob", "t")]
        customers = [Customer(client.as_user(user), thread, seed, folder) for user, thread in places]
        managers, memory = Managers(client, customers, seed), SelfReference(store)
        moments = cycle(managers.dice.sample([*MOMENTS, None], len(MOMENTS) + 1))

        def sabotage():
            if moment := next(moments):
                (folder / moment).touch()
            else:
                servers.stdin.write(b"\n")

        async with asyncio.TaskGroup() as group:
            lives = [group.create_task(each.live(sabotage)) for each in customers]
            while not all(life.done() for life in lives):
                await managers.decide_all()
                await asyncio.sleep(managers.dice.random() * 0.1)

        async def is_busy(customer):
            threads = json.loads((await insist(customer.client, "GET", "threads"))[1])["threads"]
            return any(thread["status"] != "idle" for thread in threads)

        async def settle():
            while (
                any([await is_busy(each) for each in customers])
                or await managers.decide_all()
                or memory.unfinished_approvals()
            ):
                await asyncio.sleep(0.02)

        await settle()
        for customer in customers:
            await customer.say("goodbye")
        await settle()
        exported = json.dumps([memory.user(user).export()["conversations"] for user in ("ann", "bob")])
    return customers, managers.calls, exported


@pytest.mark.slow
@pytest.mark.contract
@pooled_only_if_long
@pytest.mark.parametrize("seed", range(sized(1, 3)))
async def test_a_call_runs_only_as_approved_and_each_decision_is_heard_once(store, tmp_path, seed):
    command = [*program("desk_servers"), store, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as servers:
        async with asyncio.timeout(100):
            customers, calls, exported = await play(servers, store, tmp_path, seed)
    journal = [*map(json.loads, (tmp_path / "journal").read_text().splitlines())]
    by_label, ran, deleted = {call.arguments["label"]: call for call in calls.values()}, Counter(), set()
    assert len(by_label) == len(calls), "a call was put to the managers twice"
    for kind, *line in journal:
        if kind == "deleted":
            deleted.add(line[0])
        elif kind == "ran":
            call = by_label[line[0]["label"]]
            user, ran[call.id] = call.name.partition(".")[0], ran[call.id] + 1
            assert (call.may_run, ran[call.id], call.name in deleted) == (True, 1, False)
            assert [call.user_id, *line] == [user, call.arguments, user, f"the account of {user}"]

    histories = [line[1] for line in journal if line[0] == "heard"]
    edits = {each.name: each.edits for each in customers}
    last = {heard[-1].split()[-2].partition("-")[0]: heard for heard in histories if "goodbye" in heard[-1]}
    for call in calls.values():
        told = {tuple(heard[: n + 1]) for heard in histories for n, t in enumerate(heard) if call.id in t}
        assert len(told) <= 1, "a decision has come twice, or on two branches"
        for first, *_, news in told:
            assert first.startswith(f"{call.name}-") and ("been approved" in news) == call.may_run
            assert ran[call.id] == ("refunded" in news) or "outcome is unknown" in news
        if call.name in deleted:
            assert call.id not in exported
        else:
            assert not call.was_gone and f"request {call.id}, has been" in exported
            if edits[call.name] == call.edits:  # only a later edit takes it off the branch
                assert any(call.id in text for text in last[call.name])
    assert ran and any(line[0] == "killed" for line in journal)
