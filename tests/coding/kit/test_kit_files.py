"""`read_file`, `edit_file` and `write_file`."""

import asyncio
import codecs
import random
import re
from functools import partial

import pytest

from agentfn import LATER, CodingToolset, ConfigError, Hooks, SelfReference
from agentfn.messages.content import estimate_tokens
from agentfn.messages.jsontext import to_text
from agentfn.testing import Call, ScriptedModel
from support.helpers import PNG, collect, make_agent
from support.kits import SANDBOXES, edit, put, write
from support.tool_calls import read

ENDS = ["\n", "\r\n", "\r"]
FORMS = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
FORMS.append((codecs.BOM_UTF16_BE, "utf-16-be"))
WORDS = ["a", "aa", "\t", "    ", " ", "x[0] * (1 + TAX)", "\\1", "é", "中", "😀", "\f", "\u2028", ".*"]


def as_model_sees(pieces):
    return "".join("\n" if piece in ENDS else piece for piece in pieces)


def random_pieces(rng, ends, count):
    """Characters and line ends. A CR is never followed by an LF, with which it would be one line end."""
    pieces = []
    for _ in range(count):
        more = [rng.choice(ends)] if rng.random() < 0.3 else [*rng.choice(WORDS)]
        pieces += more if (pieces[-1:], more) != (["\r"], ["\n"]) else []
    return pieces


@pytest.mark.parametrize("seed", range(4))
async def test_an_edit_changes_exactly_the_bytes_that_it_names_or_nothing(root, seed):
    rng, cases, calls = random.Random(seed), [], []
    for number in range(150):
        ends, (mark, encoding) = rng.sample(ENDS, rng.choice([1, 1, 3])), rng.choice(FORMS)
        pieces = ["<", *random_pieces(rng, ends, rng.randrange(1, 25))]
        start = rng.randrange(len(pieces))
        old = as_model_sees(pieces[start : start + rng.randrange(1, 9)]) + "?" * (rng.random() < 0.1)
        new, every = as_model_sees(random_pieces(rng, ["\n"], rng.randrange(4))), rng.random() < 0.3
        write(root, {str(number): mark + "".join(pieces).encode(encoding)})
        sent = [text.replace("\n", rng.choice(["\n", "\r\n"])) for text in (old, new)]
        calls.append(edit(*sent, str(number), replace_all=every))
        cases.append((pieces, ends, mark, encoding, old, new, every))
    agent = make_agent(ScriptedModel(calls, "done"), *CodingToolset(root, False).toolset, stream=False)
    results, changed = (await collect(agent("go"))).results, 0
    for number, (pieces, ends, mark, encoding, old, new, every) in enumerate(cases):
        seen, data = as_model_sees(pieces), (root / str(number)).read_bytes()
        places = [
            each.start() for each in re.finditer(re.escape(old) if every else f"(?={re.escape(old)})", seen)
        ]
        is_valid = old != new and (len(places) == 1 or bool(places and every))
        assert results[number].startswith("Changed" if is_valid else "Error: ")
        # Only a line end that the edit writes has a choice, among those that the file has.
        own_end = "|".join({*pieces} & {*ends} or {"\n"})
        expected, position = "", 0
        for place in places if is_valid else ():
            expected += re.escape("".join(pieces[position:place]))
            expected += f"(?:{own_end})".join(map(re.escape, new.split("\n")))
            position = place + len(old)
        expected += re.escape("".join(pieces[position:]))
        assert data.startswith(mark) and re.fullmatch(expected, data[len(mark) :].decode(encoding))
        changed += is_valid
    assert 60 < changed < 140


@pytest.mark.parametrize("seed", range(3))
async def test_parallel_edits_of_one_file_all_land_and_only_one_wins_a_contested_line(root, seed):
    rng = random.Random(seed)
    lines = [f"\tline {number};{rng.choice(ENDS[:2])}" for number in range(60)]
    write(root, {"a.txt": "\ufeff" + "".join([*lines, "contested"])})
    numbers = rng.sample(range(60), 48)

    async def work(name, own):
        calls = [edit(f"\tline {number};", f"\tLINE {number};") for number in own]
        calls.insert(rng.randrange(len(calls)), edit("contested", name))
        agent = make_agent(ScriptedModel(calls, "done"), *CodingToolset(root, False).toolset)
        return sum(result.startswith("Error") for result in (await collect(agent("go"))).results)

    failures = await asyncio.gather(*(work(f"agent{n}", numbers[n::4]) for n in range(4)))
    assert sorted(failures) == [0, 1, 1, 1]
    expected = [line.replace("line", "LINE") if n in numbers else line for n, line in enumerate(lines)]
    assert (root / "a.txt").read_bytes().decode() == "".join(
        ["\ufeff", *expected, f"agent{failures.index(0)}"]
    )


SOURCE = "def total(x):\n\tif not x:\n\t\treturn 0\n\treturn x[0] * (1 + TAX)\n\n\ndef other():\n\treturn 0\n"


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("    if not x:\n        return 0", ["Only spaces, tabs", "2 | \tif not x:\n3 | \t\treturn 0"]),
        ("return x[0] * (1 + VAT)", ["nearest place", "4 | \treturn x[0] * (1 + TAX)"]),
        ("return 0", ["2 times", "replace_all", "3 | \t\treturn 0", "8 | \treturn 0"]),
        ("7 | def other():", ["Leave out the line numbers"]),
        ("zzzzzzzzzzzz", ["Nothing there is like it", "grep"]),
        ("", ["old is empty", "write_file"]),
    ],
)
async def test_an_edit_that_cannot_be_made_says_what_to_try(root, coder, old, said):
    write(root, {"a.txt": SOURCE})
    result = await coder()(edit(old, "new"))
    assert ([text for text in said if text not in result], (root / "a.txt").read_text()) == ([], SOURCE)


async def test_an_edit_needs_no_reading_and_sends_its_diff(root, coder):
    write(root, {".github/workflows/ci.yml": "\n" * 20 + SOURCE})
    use, path = coder(), ".github/workflows/ci.yml"
    assert await use(edit("x[0] * (1 + TAX)", "sum(x)", path)) == f"Changed {path} at line 24."
    lines = [
        f"--- {path}",
        f"+++ {path}",
        "@@ -21,7 +21,7 @@",
        " def total(x):",
        " \tif not x:",
        " \t\treturn 0",
    ]
    lines += ["-\treturn x[0] * (1 + TAX)", "+\treturn sum(x)", " ", " ", " def other():"]
    assert use.events("file_edit") == [{"path": path, "diff": "\n".join(lines)}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# Größe für Straßen, müde Bären\r\nsize = 1\r\n", "cp1252"),
        ("# 这是一个用来计算订单总价的函数，请不要修改。\nsize = 1\n", "gbk"),
        ("# Größe\r\nsize = 1\r\n", "utf-16"),
    ],
)
async def test_a_file_keeps_its_encoding(root, coder, text, encoding):
    write(root, {"a.txt": text.encode(encoding)})
    use = coder()
    assert await use(read()) == f"1 | {text.splitlines()[0]}\n2 | size = 1"
    assert await use(Call("grep", pattern="^size")) == "a.txt:2: size = 1"
    await use(edit("size = 1", f"size = 2 {text[:4]}"))
    assert (root / "a.txt").read_bytes() == text.replace("1", f"2 {text[:4]}").encode(encoding)
    if encoding == "cp1252":
        assert "which has no '中', so nothing changed" in await use(edit("size", "中"))


async def test_a_stray_byte_stays(root, coder):
    write(root, {"a.txt": (before := "é ü ß ö ñ\n".encode() + b"\xff one\n")})
    use = coder()
    assert await use(read(start_line=2)) == "2 | \ufffd one"
    await use(edit("one", "two"))
    assert (root / "a.txt").read_bytes() == before.replace(b"one", b"two")


async def test_a_whole_file_is_replaced_only_by_a_model_that_knows_it(root, coder):
    write(root, {"a.txt": "\ufeffone\r\n"})
    use = coder()
    assert "Read it with read_file" in await use(put("a.txt"))
    assert await use(read(), edit("one", "two"), put("a.txt", "three\nfour\n")) == "Wrote 16 bytes to a.txt."
    assert (root / "a.txt").read_bytes().decode() == "\ufeffthree\r\nfour\r\n"
    write(root, {"a.txt": "the user's\nfour\n"})
    assert "has changed since it was read" in await use(edit("four", "five"), put("a.txt"))
    await use(put("new/.keep/b.txt", "fresh"))
    assert (root / "new/.keep/b.txt").read_text() == "fresh"
    assert use.events("file_edit")[0]["diff"] == "--- /dev/null\n+++ new/.keep/b.txt\n@@ -0,0 +1 @@\n+fresh"


async def test_huge_and_binary_files_get_a_clear_result_and_stay_whole(root, coder):
    write(root, {"a.png": PNG, "app.bin": b"\x7fELF\2\1\1" + bytes(100), "long.txt": "word word\n" * 20_000})
    with (root / "huge.log").open("wb") as file:
        file.truncate(2**32)
    use = coder()
    for call in (read("huge.log"), edit("a", "b", "huge.log"), put("huge.log")):
        assert "4,294,967,296 bytes" in (result := await use(call)) and "Use the shell" in result
    for call in (read("app.bin"), edit("ELF", "b", "app.bin"), put("app.bin")):
        assert "is not text: it is application/x-executable, of 107 bytes" in await use(call)
    assert re.search(r"has 20000 lines; go on with start_line=\d+", await use(read("long.txt")))
    assert "binary, unreadable or over 32 MiB: a.png, app.bin, huge.log" in await use(
        Call("grep", pattern="ELF")
    )
    await use(read("a.png"))
    assert use.model.requests[-1].messages[-1]["content"][-1]["image_url"]["url"].startswith("data:image/png")
    assert [(root / name).stat().st_size for name in ("huge.log", "app.bin")] == [2**32, 107]


class Hide(Hooks):
    def redact(self, text):
        return re.sub(r"(?s)BEGIN.*?END", "[hidden]", text)


async def test_what_a_hook_hides_is_in_no_result_or_diff_and_is_not_overwritten(root, coder):
    write(root, {"a.txt": "BEGIN\ncanary\nEND\nsize = 1\n", "AGENTS.md": "BEGIN canary END"})
    use = coder(hooks=[Hide()])
    calls = [read(), edit("size = 1", "size = 2"), edit("size = 7", "x"), Call("grep", pattern="ca.ary")]
    assert "values that are hidden" in await use(calls, put("a.txt", "[hidden]\nsize = 3\n"))
    assert "+size = 2" in use.events("file_edit")[0]["diff"]
    assert "canary" not in to_text([event.to_dict() for event in use.outputs.events])


def asking(root, memory, *replies):
    for tool in (tools := CodingToolset(root, False).toolset):
        tool.requires_approval = tool.name in ("edit_file", "write_file")
    return make_agent(ScriptedModel(*replies), *tools, self_reference=memory, approve=LATER)


async def test_an_edit_that_waits_shows_its_diff_and_runs_in_another_process(root):
    write(root, {"a.txt": "one\n"})
    agent = partial(asking, root, SelfReference(":memory:"))
    paused = await collect(agent(read(), put("a.txt", "two\n"))("go"))
    diffs = [each.data["diff"] for each in paused.events if getattr(each, "event_name", "") == "file_edit"]
    assert (diffs, (root / "a.txt").read_text()) == (
        ["--- a.txt\n+++ a.txt\n@@ -1 +1 @@\n-one\n+two"],
        "one\n",
    )
    await collect(agent("done").resume(_answers={paused.end.pending[0].id: True}))
    assert (root / "a.txt").read_text() == "two\n"


@pytest.mark.parametrize(("added", "result"), [("user z\n", "z z\nuser z\n"), ("user\n", "y y\nuser\n")])
async def test_an_approved_replace_all_changes_only_the_places_that_were_shown(root, added, result):
    write(root, {"a.txt": "z z\n"})
    memory = SelfReference(":memory:")
    paused = await collect(asking(root, memory, edit("z", "y", replace_all=True))("go"))
    write(root, {"a.txt": f"z z\n{added}"})
    await collect(asking(root, memory, "done").resume(_answers={paused.end.pending[0].id: True}))
    assert (root / "a.txt").read_text() == result


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_the_whole_kit_adds_under_1500_prompt_tokens(root, coder, sandbox):
    write(root, {".agents/skills/a/SKILL.md": "---\nname: a\ndescription: A skill.\n---\n"})
    await (use := coder(sandbox))(read())
    request = use.model.requests[0]
    names = "read_file find_files grep edit_file write_file shell shell_job update_plan load_skill"
    assert [tool["function"]["name"] for tool in request.tools] == names.split()
    assert estimate_tokens(request.messages[0]["content"] + to_text(request.tools)) < 1500


def test_bad_arguments_are_named(root):
    with pytest.raises(ConfigError, match="must be a directory"):
        CodingToolset(root / "none")
    with pytest.raises(TypeError, match="True, False or a Sandbox"):
        CodingToolset(root, "yes")
    with pytest.raises(TypeError, match="skills must be a list"):
        CodingToolset(root, False, "skills")
    with pytest.raises(ConfigError, match=f"{root}/skills is not one"):
        CodingToolset(root, False, ["skills"])
