"""Stores that releases have written read as they did there, and their turns go on.

The files were made by `support/programs/write_store.py`, and must never be regenerated. The first release
had neither threads nor pauses, so its runs are Temporal's, and "paused" is one that waits for an approval.
"""

import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from agentfn import BackgroundAgent, ReactIterationEndEvent, SelfReference, ToolCallEndEvent
from support.helpers import collect
from support.paths import FORMATS
from support.rigs.stage import Served, app_of, client_of, parts, pending_id, texts
from support.rigs.typed import TRIP, Planner
from support.sizes import pooled_only_if_long
from support.stored_desk import (
    PICTURE,
    STEERING,
    hotel_clerk,
    load,
    make_coder,
    make_desk,
    make_office,
    setup,
    shown_events,
    shown_keys,
    sorting_job,
)
from support.stores import sql
from support.world import files_in, rows_of

pytestmark = pytest.mark.contract
WITH_THREADS = ["64d5651", "4", "5", "6", "7", "8", "9", "10"]
RELEASES = ["ee9cc86", *WITH_THREADS]


class Opened:
    def __init__(self, release, store):
        load(f"store-{release}", store)
        self.expected = json.loads((FORMATS / f"store-{release}.json").read_text())
        self.store, self.memory = store, SelfReference(store)
        self.desk, self.log = make_desk(self.memory)
        self.runs = BackgroundAgent(self.desk, self.memory, setup)
        self.memory.list_history_keys()
        sql(store, "UPDATE agentfn_runs SET expires = 9e9, touched = 9e9")

    def end_leases(self):
        sql(self.store, "UPDATE agentfn_runs SET expires = 1")

    def run_on(self, name):
        return sql(
            self.store, f"""SELECT id FROM agentfn_runs WHERE key = '{name}' OR key LIKE '%"{name}"]'"""
        )[0][0]


@pytest.fixture
def opened(release, store):
    return Opened(release, store)


@pytest.fixture
async def ann(opened):
    served = Served(lambda: app_of(opened.runs)).start()
    async with client_of(served) as client:
        yield client
    served.stop()


@pooled_only_if_long
@pytest.mark.parametrize("release", RELEASES)
async def test_memory_and_events_read_as_they_did(opened):
    assert shown_keys(opened.memory) == opened.expected["keys"]
    for run_id, events in opened.expected["runs"].items():
        assert await shown_events(opened.runs, run_id, len(events), opened.expected["fields"]) == events


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
async def test_events_say_how_calls_and_answers_have_ended(opened):
    outputs = await collect(opened.runs.attach(opened.run_on("unread")))
    ends = {end.tool_name: end for end in outputs.of(ToolCallEndEvent)}
    assert {name: (end.status, end.text, end.shown_error) for name, end in ends.items()} == {
        "jam": ("failed", "Error: OSError: the printer is jammed", ""),
        "decline": ("failed", "Error: The shop is closed.", "The shop is closed."),
        "add": ("done", "2", ""),
        "draw": ("done", "A chart.", ""),
        "clerk": ("done", "There it is.", ""),
    }
    assert [file["image_url"]["url"] for end in ends.values() for file in end.files] == [PICTURE]
    assert [end.answer for end in outputs.of(ReactIterationEndEvent)] == [None, "accepted"] * 2
    refused = (await collect(opened.runs.attach(opened.run_on("refused")))).of(ToolCallEndEvent)[-1]
    assert (refused.status, refused.refusal_reason) == ("refused", "Too late.")


@pooled_only_if_long
@pytest.mark.parametrize("release", RELEASES)
async def test_paused_and_killed_runs_go_on_to_their_ends(opened, release):
    opened.end_leases()
    paused = await collect(opened.runs.attach(opened.run_on("paused"), _approve=lambda call: True))
    if waiting := paused[-1].pending:
        await opened.runs.answer(opened.run_on("paused"), {waiting[0].id: True})
        paused = await collect(opened.runs.attach(opened.run_on("paused")))
    slow = await collect(opened.runs.attach(opened.run_on("slow")))
    work = await collect(opened.runs.attach(opened.run_on("work")))
    assert (paused.text, work.text) == ("That is settled.", "The work is over.")
    assert slow.text.endswith("This is the second half.")
    assert opened.log == ["refund 7"]
    assert [end.status for end in work.of(ToolCallEndEvent)] == ["done", "interrupted"]
    assert [message["content"] for message in work.history].count("Be quick.") == (release != "ee9cc86")
    for outputs in (paused, slow, work):
        assert [event.origin.event_seq for event in outputs.events] == [*range(1, len(outputs.events) + 1)]


@pooled_only_if_long
@pytest.mark.parametrize("release", WITH_THREADS)
async def test_threads_show_as_they_did_and_go_on(opened, ann):
    for name, turns in opened.expected["threads"].items():
        user, thread = name.split()
        shown = await ann.as_user(user).turns(thread)
        if name == "ann t":  # its edit is a branch, which releases before version 10 did not say
            replaced, _ = turns[1].setdefault("branches", shown[1]["branches"])
            assert "replaced" in texts(*await ann.turns(f"t?turn={replaced}"))
        assert shown == turns
        for form in ("ag-ui", "ai-sdk"):
            answer = await ann.as_user(user).get(f"threads/{thread}?format={form}")
            assert all(json.dumps(text) in json.dumps(answer.json) for text in texts(*turns))
    opened.end_leases()
    (paused,) = await ann.turns("paused")
    await ann.post(f"runs/{paused['run_id']}/answer", {"answers": {pending_id(paused): {"approved": True}}})
    ended = [await ann.settled(opened.run_on(thread)) for thread in ("paused", "slow", "work")]
    assert texts(*ended) == [
        *("refund", "That is settled."),
        *("slow", "This is the first half, and then it is held up. This is the second half."),
        *("work", "Be quick.", "The work is over."),
    ]
    await ann.say("edited again", message_id="second")
    said = ["add", "Let me see.", "It is 5, 世界.", "edited again", "Noted."]
    assert texts(*await ann.turns()) == said
    history = opened.memory.snapshot_history('web:["desk","ann","t"]')
    assert [message["content"] for message in history if message["role"] != "tool"] == said


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_deleting_leaves_nothing_of_the_rows_that_the_migration_has_rewritten(opened):
    opened.end_leases()
    sql(opened.store, "UPDATE agentfn_keys SET holder = NULL")
    for key in opened.memory.list_history_keys():
        opened.memory.delete(key)
    stored = b"".join(file.read_bytes() for file in Path(opened.store).parent.iterdir())
    assert PICTURE[100:140].encode() not in stored


@pooled_only_if_long
@pytest.mark.parametrize("release", WITH_THREADS)
def test_threads_are_their_users_with_their_helpers_and_runs(opened):
    ann, keys = opened.memory.user("ann"), opened.expected["keys"]
    threads = [key for key in keys if key.startswith('web:["desk","ann"')]
    (helper,) = set(ann.list_history_keys()).difference(threads)
    assert helper.startswith("clerk/") and len(threads) > 4
    assert [ann.snapshot_history(key) for key in (*threads, helper)] == [
        keys[key][1] for key in (*threads, helper)
    ]
    assert sql(opened.store, "SELECT DISTINCT owner FROM agentfn_runs ORDER BY 1") == [
        ("",),
        ("ann",),
        ("bob",),
    ]
    assert ann.erase()
    assert shown_keys(opened.memory) == {key: keys[key] for key in keys.keys() - {*threads, helper}}
    left = (
        str(rows_of(opened.store)).encode() if "://" in opened.store else files_in(Path(opened.store).parent)
    )
    assert b'"ann"' not in left and b"'ann'" not in left and b"Be quick." not in left


@pooled_only_if_long
def test_the_experiences_of_a_user_s_threads_become_the_user_s(store):
    load("store-64d5651", store)
    for user, thread, number in [
        ("ann", "t", 1),
        ("ann", "t", 2),
        ("ann", "work", 1),
        ("bob", "reviewed", 1),
    ]:
        key = f'web:["desk","{user}","{thread}"]'
        sql(store, f"""INSERT INTO agentfn_experiences VALUES ('{key}', {number}, '"{thread} {number}"')""")
        sql(store, f"UPDATE agentfn_keys SET last_experience = {number} WHERE key = '{key}'")
    ann = SelfReference(store).user("ann")
    ann.remember_experience("desk", "new")
    assert [
        (each["id"], each["text"]) for each in ann.list_context_experiences('web:["desk","ann","slow"]')
    ] == [*(("exp_1", "t 1"), ("exp_2", "t 2"), ("exp_3", "work 1"), ("exp_4", "new"))]


@pooled_only_if_long
@pytest.mark.parametrize("release", ["6", "7", "8", "9", "10"])
async def test_a_user_s_spending_calls_and_news_read_as_they_did_and_go_on(opened):
    memory = opened.memory
    assert {user: memory.user(user).export() for user in ("cy", "meg")} == opened.expected["users"]
    office, log = make_office(memory)
    (paused,) = memory.user("cy").pending("office")
    await collect(office.using(user_id="cy").resume(_answers={paused.id: "signed"}))
    for call in memory.unfinished_approvals() + memory.approvals():
        assert (
            "A receipt." in (await office.decide(call.id, True, by="meg")).messages[-2]["content"][0]["text"]
        )
    assert log == [3]


@pooled_only_if_long
@pytest.mark.parametrize("release", ["7", "8", "9", "10"])
async def test_a_stopped_cell_goes_on_with_its_saved_variables(opened):
    coder, log = make_coder(opened.memory)
    (call,) = opened.memory.pending("coder")
    result = (await collect(coder.resume(_answers={call.id: True}))).text
    assert (log, "stdout:\nso far" in result, "numbers (this generator" in result) == ([7], True, True)
    answer = await coder.run(
        "row is rows[0], json.dumps(row), len(rows[1]), refund_result, 'f' in dir() and f()"
    )
    function = {"n": 1} if sys.version_info[:2] == (3, 11) else False  # the Python that has compiled it
    assert answer.response.endswith(repr((True, '{"n": 1}', 9000, {"refunded": 7}, function)))


@pooled_only_if_long
@pytest.mark.parametrize("release", ["8", "9", "10"])
async def test_a_call_goes_on_with_the_form_that_was_answered_before(opened, tmp_path):
    asked = []
    async with hotel_clerk(opened.memory, tmp_path) as clerk:
        while pending := opened.memory.pending(clerk.__name__):
            asked.append(pending[0].form.message)
            outputs = await collect(clerk.resume(_answers={pending[0].id: {"agreed": True}}))
    assert (asked, outputs.text) == (["Add a tip?", "Pay for 2 nights?"], "Di: tip True, paid True")


@pooled_only_if_long
@pytest.mark.parametrize("release", ["9", "10"])
async def test_a_job_knows_its_rows_again_and_does_only_the_one_that_had_failed(opened):
    job, model = sorting_job(opened.memory)
    rows = await collect(job)
    assert [(row.value, row.from_store) for row in rows] == [({"世界": "bug"}, n < 3) for n in range(4)]
    assert (len(model.requests), all(row.cost > Decimal(0) for row in rows)) == (1, True)
    assert json.loads(sql(opened.store, "SELECT spent FROM agentfn_jobs")[0][0])["model_calls"] == 4


@pooled_only_if_long
@pytest.mark.parametrize("release", ["10"])
async def test_a_thread_keeps_its_name_its_times_and_what_has_steered_it(opened, ann):
    assert (await ann.post(f"runs/{opened.run_on('work')}/send", STEERING)).json == {"sent": True}
    assert (await ann.turns("work"))[0]["queued"] == ["Be quick."]
    await ann.say("edited", message_id="first")
    assert (await ann.get("threads")).json["threads"][0]["title"] == "Sums"
    served = Served(lambda: app_of(opened.runs, page=True)).start()
    async with client_of(served) as developer:
        (turn,) = await developer.turns("refused")
    served.stop()
    (wait,) = parts(turn, "wait")
    assert (wait["name"], wait["status"], wait["details"]["seconds"] > 0) == ("approval", "refused", True)
    assert 0 < turn["details"]["totals"]["preparing"][2] < turn["details"]["totals"]["seconds"]


@pooled_only_if_long
async def test_a_typed_function_s_run_and_thread_read_as_they_did(store):
    load("store-9-values", store)
    sql(store, "UPDATE agentfn_runs SET touched = 9e9")
    expected, agent = json.loads((FORMATS / "store-9-values.json").read_text()), Planner().agent
    ((run_id, events),) = expected["runs"].items()
    assert (
        await shown_events(BackgroundAgent(agent, store), run_id, len(events), expected["fields"]) == events
    )
    served = Served(lambda: app_of(agent, store=store)).start()
    async with client_of(served) as ann:
        assert await ann.turns() == expected["turns"]
    served.stop()
    assert [part["value"] for part in expected["turns"][0]["parts"] if part["kind"] == "value"] == [TRIP]
