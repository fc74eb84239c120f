"""An agent with every kind of waiting call, three levels deep, and the rules that its turns must keep."""

import asyncio
import json
import random
from collections import Counter

from agentfn import LATER, Tool, llm_chat, llm_function, tool
from agentfn.testing import Call, ScriptedModel

TOOLS_AT_DEPTH = [
    ["guarded", "guarded", "plain", "outside", "helper", "helper"],
    ["guarded", "guarded", "plain", "outside", "expert"],
    ["guarded", "outside", "plain"],
]


def calls_for(task, round_number):
    """Every call has a label of its own, which tells its depth."""
    dice, depth = random.Random(f"{task} {round_number}"), task.count("/")
    if round_number >= (2 if depth == 0 else dice.randint(1, 2)):
        return []
    names = dice.sample(TOOLS_AT_DEPTH[depth], dice.randint(2, 3) if depth == 0 else dice.randint(1, 2))
    return [(name, f"{task}/{round_number}.{place}") for place, name in enumerate(names)]


def reply(request):
    """It goes by the request alone, so that any process gives the same one."""
    messages = request.messages
    start = max(i for i, m in enumerate(messages) if m["role"] == "user" and "task" in m["content"])
    task = messages[start]["content"].split()[-1]
    calls = calls_for(task, sum("tool_calls" in message for message in messages[start:]))
    return [Call(name, label=label) for name, label in calls] or f"done {task}"


def make_errands(note_run, helper_memory=None, **options):
    """A new agent, as in a new process: its model numbers its calls from 1 again."""

    async def work(label):
        note_run(label)
        await asyncio.sleep(0.001 * (hash(label) % 3))
        return f"did {label}"

    @tool(requires_approval=True)
    async def guarded(label: str):
        return await work(label)

    async def plain(label: str):
        return await work(label)

    schema = {"type": "object", "properties": {"label": {"type": "string"}}}
    tools = [guarded, plain, Tool("outside", "Done by others.", parameters=schema, external=True)]

    @llm_function(ScriptedModel(reply), tools)
    async def expert(label: str) -> str:
        """Know."""

    @llm_chat(ScriptedModel(reply), [*tools, expert], self_reference=helper_memory)
    async def helper(label: str):
        """Help."""

    @llm_chat(ScriptedModel(reply, chunk_size=99), [*tools, helper], approve=LATER, **options)
    async def errands(message, history=None):
        """Run errands."""

    return errands


def assert_valid(history):
    """Each call has one result, right after it."""
    open_calls = []
    for message in history:
        if message["role"] == "tool":
            assert open_calls and message["tool_call_id"] == open_calls.pop(0), history
        else:
            assert not open_calls, history
            open_calls = [call["id"] for call in message.get("tool_calls", ())]
    assert not open_calls, history


def results_by_label(history):
    results, labels = {}, {}
    for message in history:
        for call in message.get("tool_calls", ()):
            labels[call["id"]] = json.loads(call["function"]["arguments"])["label"]
        if message["role"] == "tool":
            results[labels[message["tool_call_id"]]] = message["content"]
    return results


def kinds_under(task):
    """The tool of every call that a task may lead to, by label."""
    kinds = {}
    for name, label in (*calls_for(task, 0), *calls_for(task, 1)):
        kinds[label] = name
        kinds |= kinds_under(label) if name in ("helper", "expert") else {}
    return kinds


def assert_ran_as_approved(tasks, runs, first_answers):
    """No call has run twice, or without its own approval."""
    assert max(Counter(runs).values(), default=0) <= 1, runs
    kinds = {label: kind for task in tasks for label, kind in kinds_under(task).items()}
    for label in runs:
        assert kinds[label] == "plain" or first_answers.get(label) is True, label
