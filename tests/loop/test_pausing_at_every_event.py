"""Whatever happens at whichever event, a turn that pauses keeps its promises, alone and as a run."""

import asyncio
import itertools
import random
from contextlib import aclosing, suppress

import pytest

from agentfn import AbortSignal, BackgroundAgent, EventYield, Inbox, PausedError, SelfReference
from support.errands import assert_ran_as_approved, assert_valid, kinds_under, make_errands, results_by_label
from support.helpers import other_tasks
from support.sizes import sized

SEEDS = [110, 71]
"""Their tasks reach all three levels. A test below makes sure of that."""


class Story:
    """One conversation, with `action` at the event number `at`, and others at random."""

    def __init__(self, seed, at=None, action=None):
        self.dice, self.at, self.action = random.Random(f"{seed} {at} {action}"), at, action
        self.memory = SelfReference(":memory:")
        self.tasks, self.runs, self.accepted = [f"task{seed}"], [], []
        self.first_answers, self.ids, self.agents_asking = {}, {}, set()
        self.events, self.was_stopped, self.names = 0, False, itertools.count()
        self.helper_memory = self.memory if seed % 2 else None

    def agent(self):
        made = make_errands(self.runs.append, self.helper_memory, self_reference=self.memory)
        return made.using(self_reference_key="ann")

    def next_action(self, output):
        assert_valid(output.messages)
        self.events += 1
        if self.events == self.at:
            return self.action
        return self.dice.choices([None, "steer", "leave"], [100, 2, 1])[0] if self.at else None

    def answers_to(self, pending, everything=False):
        """To some of the calls, along with second thoughts about earlier ones."""
        earlier = {call_id: not self.first_answers[label] for label, call_id in self.answered()}
        for call in pending:
            assert self.ids.setdefault(call.arguments["label"], call.id) == call.id
            self.agents_asking.add(call.agent_name)
        answers = {}
        for call in pending if everything else self.dice.sample(pending, self.dice.randint(1, len(pending))):
            label = call.arguments["label"]
            verdict = self.dice.choice([True, True, True, False, "Not now."])
            answers[call.id] = verdict if call.kind == "approval" else f"got {label}"
            if call.kind == "approval":
                assert label not in self.first_answers, "an answered call is pending again"
                self.first_answers[label] = verdict
        return earlier | answers

    def answered(self):
        return [(label, self.ids[label]) for label in self.first_answers]

    def check(self, result):
        history = self.memory.snapshot_history("ann")
        assert_valid(history)
        assert (result.messages, self.memory.pending("ann")) == (history, [])
        assert_ran_as_approved(self.tasks, self.runs, self.first_answers)
        said = [message["content"] for message in history if message["role"] == "user"]
        assert [text for text in said if text.startswith("note")] == self.accepted
        assert [text for text in said if text.startswith("task")] == self.tasks
        assert result.status == "completed" or self.action == "abort"
        if result.status == "completed":
            assert result.response == f"done {self.tasks[-1]}"
        if not self.was_stopped:
            kinds = {label: kind for task in self.tasks for label, kind in kinds_under(task).items()}
            results = results_by_label(history)  # a new message ends the task before it
            asked = [label for label in kinds if "/".join(label.split("/")[:2]) in results]
            wanted = [c for c in asked if kinds[c] == "plain" or self.first_answers.get(c) is True]
            assert sorted(self.runs) == sorted(wanted)
            for label, text in results.items():
                done = {"outside": "got", "helper": "done"}.get(kinds[label], "did")
                assert text == f"{done} {label}" or self.first_answers[label] is not True
        assert not other_tasks()

    async def read(self, start):
        """The turn's result, or None if its reader has left."""
        inbox, signal = Inbox(), AbortSignal()
        async with aclosing(start(_inbox=inbox, _abort_signal=signal)) as turn:
            async for output in turn:
                if not isinstance(output, EventYield):
                    assert not inbox.send("too late")
                    return output
                action = self.next_action(output)
                self.was_stopped |= action in ("abort", "leave")
                if action and inbox.send(note := f"note {next(self.names)}"):
                    self.accepted.append(note)
                if action == "abort":
                    signal.abort()
                elif action == "leave":
                    break
        return None

    async def with_turns(self):
        result = await self.read(lambda **keywords: self.agent()(self.tasks[0], **keywords))
        while result is None or result.status == "paused":
            pending, agent = self.memory.pending("ann"), self.agent()
            assert result is None or (result.pending == pending != [])
            if pending and len(self.tasks) == 1 and self.dice.random() < 0.1:
                with pytest.raises(PausedError) as raised:
                    await agent.run("never stored")
                assert raised.value.pending == pending
                self.tasks.append("task99")
                answers = self.answers_to(pending, everything=True)
                result = await self.read(lambda a=agent, s=answers, **k: a("task99", _answers=s, **k))
            else:
                answers = self.answers_to(pending) if pending else {}
                result = await self.read(lambda a=agent, s=answers, **k: a.resume(_answers=s, **k))
        self.check(result)
        return self

    async def with_runs(self):
        run_id, seq, result = await BackgroundAgent(self.agent()).start(self.tasks[0]), 0, None
        while result is None or result.status == "paused":
            background = BackgroundAgent(self.agent())
            if result is not None:
                await background.answer(run_id, self.answers_to(result.pending))
            async with aclosing(background.attach(run_id, after=seq)) as outputs:
                result = None
                async for output in outputs:
                    if not isinstance(output, EventYield):
                        result = output
                        break
                    seq += 1
                    assert output.origin.event_seq == seq
                    action = self.next_action(output)
                    if action and await background.send(run_id, note := f"note {next(self.names)}"):
                        self.accepted.append(note)
                    if action == "abort":
                        self.was_stopped = True
                        await background.abort(run_id)
                    elif action == "leave":
                        break
            if result and result.status == "paused" and await background.status(run_id) != "paused":
                result = None  # the abort has come after this reader's stream had its end
        for task in other_tasks():  # an attempt is still closing when its last event is read
            with suppress(asyncio.CancelledError):  # it cancels its helper tasks
                await task
        self.check(result)
        assert await background.status(run_id) == result.status
        return self


def moments(events, action):
    """Every event in a long run. Otherwise a sample, which differs from one action to the next."""
    return sorted(random.Random(action).sample(range(1, events + 1), sized(events // 7, events)))


async def test_the_tasks_reach_every_level_and_kind():
    for seed in SEEDS:
        assert (await Story(seed).with_turns()).agents_asking == {"errands", "helper", "expert"}
        assert set(kinds_under(f"task{seed}").values()) == {"guarded", "plain", "outside", "helper", "expert"}


@pytest.mark.parametrize("action", ["steer", "abort", "leave"])
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
async def test_a_turn(seed, action):
    for at in moments((await Story(seed).with_turns()).events, action):
        await Story(seed, at, action).with_turns()


@pytest.mark.parametrize("action", ["steer", "abort"])
@pytest.mark.slow
async def test_a_run(action):
    for at in moments((await Story(SEEDS[0]).with_runs()).events, action):
        await Story(SEEDS[0], at, action).with_runs()
