"""FileToolset, called by a scripted model on real files."""

import asyncio
import itertools
import os
import re
import threading
import tracemalloc

import pytest

from agentfn import ConfigError, FileToolset, SelfReference
from agentfn.coding import file_tools as files_module
from agentfn.coding.workspace import Workspace
from agentfn.testing import Call, ScriptedModel
from support.helpers import PNG, collect, make_agent
from support.tool_calls import echo, grep, read, sed


@pytest.fixture
def root(tmp_path):
    (tmp_path / "secret.txt").write_text("outside\n")
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def use(root):
    """Makes the calls one after another in one conversation, and gives the last result."""
    files, history = FileToolset(root), []

    async def use(*calls, **options):
        agent = make_agent(ScriptedModel(*calls, "done"), *files.toolset, **options)
        outputs = await collect(agent("go", None if "self_reference" in options else history))
        history[:] = outputs.history[0], outputs.history[-1]  # a reply carries the conversation's id
        return outputs.results[-1]

    return use


@pytest.mark.parametrize("swapped", ["inner", "inner/a.txt"])
@pytest.mark.parametrize(
    "calls",
    [
        [read("inner/a.txt")],
        [Call("read_image", path="inner/a.txt")],
        [read("inner/a.txt"), sed("side", "x", path="inner/a.txt")],
        [read("inner/a.txt"), echo("x", "inner/a.txt")],
        [echo("x", "inner/new/b.txt")],
        [read("inner")],
    ],
)
async def test_a_link_that_is_swapped_in_after_the_check_is_not_followed(
    root, use, monkeypatch, calls, swapped
):
    for place in (root, outside := root.with_name("outside")):
        (place / "inner").mkdir(parents=True)
        (place / "inner/a.txt").write_text("inside\n")
    (outside / "inner/secret.txt").touch()
    if calls[-1].name == "read_image":
        (outside / "inner/a.txt").write_bytes(PNG)
    before, locate, checks = sorted(outside.rglob("*")), Workspace.locate, itertools.count(1)

    def locate_and_swap(workspace, path):
        real = locate(workspace, path)
        if next(checks) == len(calls):
            (root / swapped).rename(root / "gone")
            (root / swapped).symlink_to(outside / swapped)
        return real

    monkeypatch.setattr(Workspace, "locate", locate_and_swap)
    result = await use(*calls)
    if swapped == "inner" or swapped in calls[-1].arguments:
        assert "replaced by a link" in result or "outside the workspace" in result
    assert (sorted(outside.rglob("*")), "secret" in result) == (before, False)
    assert (outside / "inner/a.txt").read_bytes() in (b"inside\n", PNG)


@pytest.mark.live
async def test_a_cell_that_keeps_swapping_a_link_in_gets_nothing_from_outside(root, use, new_repl):
    (root / "inner").mkdir()
    for number in range(200):
        for place, text in ((root / "inner", "inside"), (root.parent, "outside")):
            (place / f"{number}.txt").write_text(text)
    (root / "link").symlink_to("..")
    swapper = """
import ctypes, threading
def swap():
    while True: ctypes.CDLL(None).renameat2(-100, b"inner", -100, b"link", 2)
threading.Thread(target=swap).start()"""
    assert (await new_repl(working_directory=root, sandbox=True).execute(swapper))["success"]
    results = [await use(grep("side")) for _ in range(15)] + [
        await use(read("inner/1.txt")) for _ in range(200)
    ]
    assert not any(re.search(r"[:|] outside", result) for result in results)
    assert "1 | inside" in results


def test_the_tools_and_their_parameters(root):
    tools = FileToolset(root).toolset
    assert {tool.name: list(tool.definition["function"]["parameters"]["properties"]) for tool in tools} == {
        "read_file": ["path", "start_line", "end_line"],
        "read_image": ["path"],
        "grep": ["pattern", "path_pattern"],
        "sed": ["path", "start_line", "end_line", "pattern_to_be_replaced", "new_string"],
        "echo_into": ["path", "content"],
    }
    with pytest.raises(ConfigError, match="missing is not one"):
        FileToolset(root / "missing")


@pytest.mark.parametrize("data", [b"a\nb\x0c\nc\n", b"\xef\xbb\xbfa\r\nb\x0c\r\nc", b"a\rb\x0c\rc\r"])
async def test_lines_are_numbered_however_the_file_was_saved(root, use, data):
    (root / "a.txt").write_bytes(data)
    assert await use(read()) == "1 | a\n2 | b\x0c\n3 | c"
    assert await use(read(str(root / "a.txt"), start_line=3, end_line=9)) == "3 | c"
    assert await use(grep("^[ac]$")) == "a.txt:1: a\na.txt:3: c"


async def test_what_cannot_be_read_says_why(root, use):
    (root / "a.txt").write_text("one\ntwo\n")
    (root / "latin.txt").write_bytes(b"caf\xe9")
    (root / "binary").write_bytes(b"a\0b")
    os.mkfifo(root / "pipe")
    with (root / "huge").open("wb") as huge:
        huge.truncate(33 * 2**20)
    for call, why in [
        (read("nothing"), "does not exist"),
        (read("."), "It holds: a.txt, binary, huge, latin.txt, pipe"),
        (read("latin.txt"), "not UTF-8"),
        (read("binary"), "NUL bytes"),
        (read("pipe"), "not a regular file"),
        (echo("x", "pipe"), "not a regular file"),
        (read("huge"), "32 MiB"),
        (read("a\0"), "NUL character"),
        (read(start_line=0), "no line 0"),
        (read(start_line=3), "has 2 line(s)"),
        (read(start_line=2, end_line=1), "comes before"),
        (Call("read_image", path="a.txt"), "not a PNG"),
        (grep("("), "missing ), unterminated"),
        (grep("caf"), "3 file(s).]"),
    ]:
        assert why in await use(call)


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (grep("(?a)(?u)x"), "flags are incompatible"),
        (sed("(?a)(?u)x", ""), "flags are incompatible"),
        (grep("x", "(?a)(?u)x"), "No file's path matches"),
        (echo("x", "a.txt/b"), "cannot be used"),
        (echo("x", "n" * 300), "too long"),
        (read("n" * 300), "too long"),
        (Call("read_image", path="a.txt"), "not a PNG"),
        *((echo("x", path), "names a directory") for path in ("dir/", "dir/.", "dir/sub/..", "a.txt/")),
    ],
)
async def test_a_refusal_changes_nothing_and_shows_no_host_path(root, use, call, why):
    result = await use(echo("old"), call)
    assert why in result
    assert str(root) not in result
    assert {file.name: file.read_text() for file in root.iterdir()} == {"a.txt": "old"}


async def test_a_matcher_that_dies_is_explained(use, monkeypatch):
    monkeypatch.setattr(files_module.sys, "executable", "false")
    assert await use(grep("x")) == "Error: the process that does the matching failed, and nothing changed."


@pytest.mark.parametrize("call", [read(end_line=2), sed("a", "b", 2, 2), echo("b\n")])
async def test_short_lines_cost_no_more_memory_than_their_text(root, use, call):
    size = 2**22
    (root / "a.txt").write_bytes(b"ab\r\n" * (size // 4))
    await use(read(end_line=1))
    tracemalloc.start()
    try:
        assert not (await use(call)).startswith("Error")
        assert tracemalloc.get_traced_memory()[1] < 8 * size
    finally:
        tracemalloc.stop()


async def test_long_files_come_in_parts(root, use):
    (root / "a.txt").write_text("line\n" * 50_000)
    *lines, note = (await use(read())).split("\n")
    assert note.endswith(f"start_line={len(lines) + 1}.]")
    assert (await use(grep("line"))).endswith(
        "a.txt:200: line\n[These are the first 200. Narrow the search.]"
    )
    (root / "a.txt").write_text("x" * 100_000 + "needle")
    assert (await use(read())).endswith("x [... 40006 more characters]")
    assert await use(grep("needle")) == f"a.txt:1: {'x' * 100}needle [part of a long line]"


async def test_an_image_reaches_the_model(root):
    (root / "dot.png").write_bytes(PNG)
    model = ScriptedModel(Call("read_image", path="dot.png"), "done")
    await make_agent(model, *FileToolset(root).toolset).run("go")
    assert model.requests[1].messages[-1]["content"][-1]["image_url"]["url"].startswith("data:image/png")


@pytest.mark.parametrize(
    "path",
    [
        *("../secret.txt", "{parent}/secret.txt", "link", "up/secret.txt", "up/new.txt", "dangling"),
        *("../work2/a", "loop/../link", ".env", ".git/config", "alias", "sub/../.env"),
    ],
)
async def test_paths_stay_inside_and_out_of_dot_files(root, use, path):
    (root / ".env").write_text("outside\n")
    links = {"link": "../secret.txt", "up": "..", "dangling": "../new.txt", "alias": ".env", "loop": "loop"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    path = path.format(parent=root.parent)
    for call in (read(path), Call("read_image", path=path), sed("o", "x", path=path), echo("x", path)):
        assert (await use(call)).endswith(("outside the workspace.", "off limits."))
    assert (await use(grep("outside", path))).startswith("No file")
    assert sorted(os.listdir(root.parent)) == ["secret.txt", "work"]
    assert (root.parent / "secret.txt").read_text() == (root / ".env").read_text() == "outside\n"


async def test_a_link_within_the_workspace_is_edited_through(root, use):
    (root / "real.txt").write_text("old\n")
    (root / "a.txt").symlink_to("real.txt")
    await use(read(), echo("new\n"))
    assert (root / "a.txt").is_symlink()
    assert (root / "real.txt").read_text() == "new\n"


@pytest.mark.parametrize(
    ("path_pattern", "found"),
    [
        ("*.py", "a.py src/a.py src/deep/data.py"),
        ("**/a.py", "a.py src/a.py"),
        ("src/**/*.py", "src/a.py src/deep/data.py"),
        ("./src/", "src/a.py src/deep/data.py"),
        ("{root}/src/a.py", "src/a.py"),
        (".", "a.py b.txt src/a.py src/deep/data.py"),
        (r".*\.txt$", "b.txt"),
    ],
)
async def test_grep_picks_files_by_glob_or_expression(root, use, path_pattern, found):
    await use(*(echo("hit\n", path) for path in ("a.py", "b.txt", "src/a.py", "src/deep/data.py")))
    result = await use(grep("hit", path_pattern.format(root=root)))
    assert result.split("\n") == [f"{path}:1: hit" for path in found.split()]


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        (b"a\na\na\n", sed("a", "b", 2, 2), b"a\nb\na\n"),
        (b"\xef\xbb\xbfa\r\nb\r\n", sed("^a$", "x\ny"), b"\xef\xbb\xbfx\r\ny\r\nb\r\n"),
        (b"a\r\nb\nc\r\nd", sed("[a-d]", "x"), b"x\r\nx\nx\r\nx"),
        (b"a\r\nb\r\nc\r\n", sed("a\nb\n", ""), b"c\r\n"),
        (b"a\nb\n", sed(".*", "x", 1, 1), b"x\nb\n"),
        (b"a\nb\n", sed("^", "# "), b"# a\n# b\n"),
        (b"a  \nb\n", sed(r"\s+$", "", 1, 1), b"a\nb\n"),
        (b"k=v\n", sed(r"(\w)=(?P<v>\w)", r'\g<v>=\1 "\n\d\3"'), b'v=k "\\n\\d\\3"\n'),
        (b"\xef\xbb\xbfa\r\n", echo("x\ny\n"), b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"a\n", echo("x\r\n中"), "x\n中".encode()),
        (b"a\r\nb\nc\r\nd\r\n", sed("a", "a\nx"), b"a\r\nx\r\nb\nc\r\nd\r\n"),
        (b"a\r\nb\nc\r\nb\r\nd\n", sed("[ac]\n", ""), b"b\nb\r\nd\n"),
        (b"p='50%\rdone'\nq=1\n", sed("q=1", "q=1\nr=2"), b"p='50%\rdone'\nq=1\nr=2\n"),
        (b"p='50%\rdone'\nq=1\n", sed("50%\nd", "60%\nD"), b"p='60%\rDone'\nq=1\n"),
        (b"a\rb\nc\n", sed("(?s)(.+)", "x\n\\1"), b"x\na\rb\nc\n"),
        (b"a \r\nb\nc\n", sed(r"\s+$", "", 1, 1), b"a\r\nb\nc\n"),
        (b"a\r\nb\nc\r\n", echo("x\na\nb\nc\n"), b"x\r\na\r\nb\nc\r\n"),
        (b"", echo("x\r\n"), b"x\r\n"),
    ],
)
async def test_edits_keep_line_ends_mark_and_mode(root, use, before, edit, after):
    file = root / "a.txt"
    file.write_bytes(before)
    file.chmod(0o750)
    await use(read(), edit)
    assert (file.read_bytes(), file.stat().st_mode & 0o777, os.listdir(root)) == (after, 0o750, ["a.txt"])


@pytest.mark.parametrize("edit", [sed("o", "0"), echo("new")])
async def test_an_edit_needs_a_current_read(root, use, edit):
    file = root / "a.txt"
    file.write_text("one")
    assert "has not been read" in await use(edit)
    await use(read())
    stamp = file.stat().st_mtime_ns
    file.write_text("two")
    os.utime(file, ns=(stamp, stamp))
    assert "has changed since" in await use(edit)
    file.chmod(0o444)
    assert "read-only" in await use(read(), edit)
    assert file.read_text() == "two"


async def test_an_edit_by_another_conversation_is_a_change(root, use):
    memory = SelfReference(":memory:")
    (root / "a.txt").write_text("one")
    await use(read(), self_reference=memory, self_reference_key="ann")
    await use(read(), echo("bob's"), self_reference=memory, self_reference_key="bob")
    assert "has changed" in await use(echo("ann's"), self_reference=memory, self_reference_key="ann")


async def test_sed_reports_what_it_did(use):
    assert (await use(echo("f(x)\n"), sed("f(x)", "y"))).endswith("nothing changed:\n1 | f(x)")
    assert (
        await use(sed("x", "\n\n")) == "Replaced 1 match(es) in a.txt. The lines after the range moved by +2."
    )


async def test_edits_in_one_batch_all_land(root, use):
    await use(echo("a\nb\nc\nd\n"), [sed(letter, letter.upper()) for letter in "abcd"])
    assert (root / "a.txt").read_text() == "A\nB\nC\nD\n"


async def test_a_reader_never_sees_half_a_write(root, use):
    versions = ["a" * 300_000, "b" * 300_000]
    await use(echo(versions[0]))
    seen, done = set(), threading.Event()

    def watch():
        while not done.is_set():
            seen.add((root / "a.txt").read_text())

    watcher = asyncio.create_task(asyncio.to_thread(watch))
    await use(*map(echo, versions * 5), stream=False)
    done.set()
    await watcher
    assert seen <= set(versions)


@pytest.mark.parametrize("call", [grep("(a+)+$"), grep("x", "(a+)+$"), sed("(a+)+$", "")])
async def test_a_runaway_expression_is_stopped(root, use, monkeypatch, call):
    monkeypatch.setattr(files_module, "REGEX_SECONDS", 0.5)
    text = "a" * 60 + "!"
    assert "stopped after 0.5 s" in await use(echo("", text), echo(text), call)
    assert (root / "a.txt").read_text() == text


async def test_a_replacement_cannot_fill_the_memory(use):
    assert "32 MiB" in await use(echo("a" * 10_000), sed("a", "b" * 10_000), stream=False)
