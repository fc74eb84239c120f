"""Edits that are made at the same time land on the lines that they name, or are refused."""

import asyncio
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentfn import FileToolset, SelfReference, ToolCallEndEvent
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent, run_python
from support.tool_calls import echo, grep, read, sed


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\nthree\nfour\n")
    return tmp_path / "a.txt"


async def results(file, *replies, tools=None, message="go", **options):
    agent = make_agent(ScriptedModel(*replies, "done"), *tools or FileToolset(file.parent).toolset, **options)
    return (await collect(agent(message))).results


def edited(kind, number, lines):
    """A call's pattern and new text, and what it makes of the lines that it names."""
    return {
        "mark": (("$", f"+{number}"), [f"{line}+{number}" for line in lines]),
        "double": (("^(.+)$", "\\1\n\\1"), [line for line in lines for _ in range(2)]),
        "delete": ((".+\n", ""), []),
    }[kind]


edits = st.tuples(st.sampled_from(["mark", "double", "delete"]), st.integers(1, 8), st.integers(0, 3))


@settings(max_examples=40)
@given(batch=st.lists(edits, min_size=2, max_size=5), end=st.sampled_from(["\n", "\r\n"]))
@pytest.mark.slow
async def test_no_line_is_changed_that_the_call_did_not_name(tmp_path_factory, batch, end):
    file = tmp_path_factory.mktemp("work") / "a.txt"
    became = [[f"line {n}"] for n in range(1, 9)]
    file.write_bytes("".join(line + end for (line,) in became).encode())
    calls = [sed(*edited(kind, n, [])[0], first, first + more) for n, (kind, first, more) in enumerate(batch)]
    _, *told = await results(file, read(), calls)

    touched = set()
    for number, ((kind, first, more), result) in enumerate(zip(batch, told, strict=True)):
        named = range(first - 1, min(first + more, 8))
        if result.startswith("Error"):
            assert touched & {*named}, "only a clash with an earlier call is a reason to refuse"
            continue
        assert not touched & {*named}, "it would also change what an earlier call has added"
        touched |= set() if kind == "mark" else {*named}
        for place in named:
            became[place] = edited(kind, number, became[place])[1]
    assert file.read_bytes().decode() == "".join(line + end for lines in became for line in lines)


async def test_the_next_reply_goes_by_the_new_numbers(file):
    both = [sed("one", "zero\none", 1, 1), read("./a.txt"), sed(".+", "FOUR", 4, 4)]
    told = await results(file, read(), both, sed(".+", "THREE", 4, 4))
    assert told[2].startswith("1 | zero")
    assert file.read_text() == "zero\none\ntwo\nTHREE\nFOUR\n"


async def test_a_search_after_an_edit_gives_the_new_numbers(file):
    assert (await results(file, read(), [sed("one", "zero\none", 1, 1), grep("four")]))[-1] == "a.txt:5: four"


async def test_writes_land_in_call_order_however_they_are_approved(file):
    later_approved = asyncio.Event()

    async def approve(call):
        if call.arguments["content"] == "first":
            await later_approved.wait()
            await asyncio.sleep(0.05)
        later_approved.set()
        return True

    tools = FileToolset(file.parent).toolset
    tools[-1].requires_approval = True
    await results(file, read(), [echo("first"), echo("second", str(file))], tools=tools, approve=approve)
    assert file.read_text() == "second"


async def test_numbers_from_before_a_rewrite_are_refused(file):
    told = await results(file, read(), [echo("a\nb\nc\nd\n"), sed(".+", "FOUR", 4, 4)])
    assert ("an earlier call in this reply" in told[-1], file.read_text()) == (True, "a\nb\nc\nd\n")
    await results(file, [echo("a\n", "new.txt"), sed("a", "b", 1, 1, "new.txt")])
    assert (file.parent / "new.txt").read_text() == "b\n"


async def test_a_read_in_the_same_reply_does_not_make_old_numbers_current(file):
    def someone_adds_a_line(request):
        file.write_text("zero\n" + file.read_text())
        return [read(), sed(".+", "FOUR", 4, 4)]

    told = await results(file, read(), someone_adds_a_line, sed(".+", "FOUR", 5, 5))
    assert "has changed since" in told[2]
    assert file.read_text() == "zero\none\ntwo\nthree\nFOUR\n"


async def continued(history, tools, *calls):
    """One more turn of a conversation without a key, whose history has been through JSON."""
    agent = make_agent(ScriptedModel(*calls, "done"), *tools)
    return await collect(agent("go", json.loads(json.dumps(history))))


async def test_an_edit_by_another_conversation_without_a_key_is_a_change(file):
    tools = FileToolset(file.parent).toolset
    ann = await continued([], tools, read())
    await continued([], tools, read(), sed("one", "zero\none"))
    assert "has changed" in (await continued(ann.history, tools, sed(".+", "FOUR", 4, 4))).results[-1]


@pytest.mark.parametrize("message", ["go", "another"])
async def test_a_conversation_without_a_key_cannot_write_what_only_another_has_read(file, message):
    tools = FileToolset(file.parent).toolset
    await continued([], tools, read())
    assert "has not been read" in (await results(file, echo("mine"), tools=tools, message=message))[0]
    assert file.read_text().startswith("one")


async def test_a_nested_agent_cannot_write_what_only_its_parent_has_read(file):
    tools = FileToolset(file.parent).toolset
    helper = make_agent(ScriptedModel(echo("mine"), lambda request: request.messages[-1]["content"]), *tools)
    replies = read(), Call("assistant", message="go")
    assert "has not been read" in (await results(file, *replies, tools=[*tools, helper]))[-1]


async def test_a_conversation_without_a_key_is_known_again_however_its_history_is_trimmed(file):
    tools = FileToolset(file.parent).toolset
    first = await continued([], tools, read())
    second = await continued(first.history[-1:], tools)
    await continued(second.history[-1:], tools, echo("mine"))
    assert file.read_text() == "mine"


async def test_an_edit_by_a_nested_agent_is_a_change(file):

    tools = FileToolset(file.parent).toolset
    helper = make_agent(ScriptedModel(read(), sed("one", "zero\none"), "done"), *tools)
    replies = read(), Call("assistant", message="go"), sed(".+", "FOUR", 4, 4)
    assert "has changed" in (await results(file, *replies, tools=[*tools, helper]))[-1]


async def test_a_resumed_reply_does_not_go_by_numbers_that_have_moved(file):
    tools, waiting = FileToolset(file.parent).toolset, [asyncio.Future()]
    tools[3].requires_approval = lambda arguments: arguments["start_line"] == 4

    async def approve(call):
        return await waiting.pop() if waiting else True

    model = ScriptedModel(read(), [sed("one", "zero\none", 1, 1), sed(".+", "FOUR", 4, 4)], "done")
    agent = make_agent(model, *tools, self_reference=SelfReference(":memory:"), approve=approve)
    async for output in (turn := agent("go")):
        if isinstance(output.event, ToolCallEndEvent) and output.event.tool_name == "sed":
            await turn.aclose()
    assert "has changed" in (await collect(agent.resume())).results[-1]
    assert file.read_text() == "zero\none\ntwo\nthree\nfour\n"


@pytest.mark.parametrize(
    ("path_pattern", "found"),
    [
        ("app/[slug]/page.tsx", ["app/[slug]/page.tsx"]),
        ("app/[slug]", ["app/[slug]/page.tsx"]),
        ("app/[slug]/*.tsx", ["app/[slug]/page.tsx"]),
        ("page.tsx", ["page.tsx"]),
        ("what?.md", ["what?.md"]),
        ("app/[st]/*", ["app/s/page.tsx"]),
    ],
)
async def test_grep_takes_an_existing_path_as_itself(file, path_pattern, found):
    paths = "app/[slug]/page.tsx", "app/s/page.tsx", "page.tsx", "what?.md", "whats.md"
    told = await results(file, [echo("hit", path) for path in paths], grep("hit", path_pattern))
    assert told[-1].split("\n") == [f"{path}:1: hit" for path in found]


EDIT_AS = """
    import os, sys
    from agentfn import FileToolset, llm_chat
    from agentfn.testing import Call, ScriptedModel

    def edit(path):
        model = ScriptedModel(Call("read_file", path=path), Call("echo_into", path=path, content="new"), "ok")
        agent = llm_chat(model, FileToolset(sys.argv[1]).toolset)(lambda message: None)
        return agent.run_sync("go").messages[-2]["content"]

    for _ in range(2):  # this imports all that is needed, which the other user may not be able to read
        edit("first.txt")
    os.setgroups([4321])
    os.setuid(int(sys.argv[2]))
    print(edit("a.txt"))
"""


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file to another user")
@pytest.mark.parametrize(
    ("editor", "mode", "text"), [(0, 0o640, "new"), (1000, 0o664, "new"), (1000, 0o644, "old")]
)
def test_another_user_s_file_stays_theirs(editor, mode, text):

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        file = Path(folder, "a.txt")
        file.write_text("old")
        os.chown(file, 1234, 4321)
        os.utime(file, (0, 0))
        file.chmod(mode)
        done = run_python(EDIT_AS, folder, editor)
        after = file.stat()
        assert (file.read_text(), after.st_uid, after.st_gid, after.st_mode & 0o777) == (
            text,
            1234,
            4321,
            mode,
        )
        assert (after.st_mtime > 0, "read-only" in done.stdout) == (text == "new", text == "old")
        assert sorted(os.listdir(folder)) == ["a.txt", "first.txt"]
