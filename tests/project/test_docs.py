"""The manual's examples do what it says, its links lead somewhere, and those checks can fail."""

import os
import re
from urllib.parse import unquote

import pytest

from support.pages import faults_of
from support.paths import ROOT
from support.programs.run_page import blocks, matches

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
WITH_CODE = [page for page in PAGES if blocks(page)]
SANDBOXED = ROOT / "docs/guides/data-analyst.md"
FENCED = re.compile(r"(?ms)^```.*?^```$")


def for_each(pages):
    def case(page):
        marks = [pytest.mark.live] if page == SANDBOXED else []
        return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)

    return pytest.mark.parametrize("page", [case(page) for page in pages])


@for_each(WITH_CODE)
def test_examples_run(page, tmp_path):
    faults = faults_of(page, tmp_path)
    assert not faults, faults


@for_each(sorted(ROOT.glob("docs/guides/*.md")))
def test_a_guide_has_a_plain_script_and_what_it_prints(page):
    found = [(language, code) for *_, language, code in blocks(page)]
    assert {"python", "output"} <= {language for language, _ in found}
    for language, code in found:
        if language == "python":
            compile(code, page, "exec")  # a script cannot await at its top level


def test_the_manual_is_short_and_the_readme_leads_to_each_page():
    assert sum(len(page.read_text().split()) for page in MANUAL) < 36_000
    readme = MANUAL[0].read_text()
    assert [page.name for page in MANUAL[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


BREAK_TOOLS = """
import agentfn

async def run(*args, **kwargs):
    raise RuntimeError("broken on purpose")

agentfn.Tool.run = run
"""


@for_each(page for page in WITH_CODE if re.search(r"\bCall\(", page.read_text()))
@pytest.mark.long
def test_a_page_that_calls_tools_fails_when_they_raise(page, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BREAK_TOOLS)  # reaches the page's subprocesses too
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    assert "broken on purpose" in faults_of(page, tmp_path, PYTHONPATH=path)


def block(code, *directives, language="python"):
    return "".join(f"<!-- {directive} -->\n" for directive in directives) + f"```{language}\n{code}\n```\n\n"


def output(text):
    return block(text, language="output")


AGENTS = block("""
from agentfn import PyRepl, SelfReference, llm_chat

def jam():
    raise OSError("out of paper")

@llm_chat("local", toolkit=[jam])
async def inner(message): ...

async def consult():
    return (await inner.run("Print.")).response

repl = PyRepl()

@llm_chat("local", toolkit=[jam, inner, consult, *repl.toolset], self_reference=SelfReference(":memory:"))
async def outer(message): ...
""")
FORK = "Call('execute_code', code='f = runtime.selfref.fork; f.spawn(\"Go.\"); f.gather_all()')"
JAM = "an unexpected error: jam: out of paper"


def turn(*directives):
    return AGENTS + block("await outer.run('Go.')", *directives)


FAULTY = {
    "exception": (block("1 / 0"), "ZeroDivisionError"),
    "early exit": (block("raise SystemExit(0)"), "it raised"),
    "other output": (block("print(1)") + output("2"), "it printed:\n1\n\nbut the page states:\n2"),
    "unstated output": (block("print(1)"), "the page states:\nnothing"),
    "unstated shell output": (block("echo 1", "run", language="sh"), "the page states:\nnothing"),
    "no output": (block("pass") + output("1"), "the page states:\n1"),
    "output of nothing": (block("print(1)", "live") + output("1"), "follows no block that runs"),
    "misspelt directive": (block("pass", "reply: 'Hi'"), "mean nothing here: ['reply']"),
    "unused reply": (turn("replies: 'One.', 'Two.'"), "never used: ['Two.']"),
    "command's unused reply": (
        block("true", "run", "replies: 'One.'", language="sh"),
        "never used: ['One.']",
    ),
    "tool": (turn("replies: Call('jam')"), JAM),
    "unknown tool": (turn("replies: Call('jar')"), "an unexpected error: jar: there is no tool"),
    "nested agent's tool": (turn("replies: Call('inner', message='Go.'), Call('jam')"), JAM),
    "called agent's tool": (turn("replies: Call('consult'), Call('jam')"), JAM),
    "fork's tool": (turn(f"replies: {FORK}, Call('jam')"), JAM),
    "fork": (turn(f"replies: {FORK}, QuotaError('no credit')"), "an unexpected error: fork: "),
    "model's cell": (turn("replies: Call('execute_code', code='1 / 0')"), "execute_code: ZeroDivisionError"),
    "own cell": (AGENTS + block("await repl.execute('1 / 0')"), "error: execute: ZeroDivisionError"),
    "missing error": (turn("errors: 'jam: ...'"), "an expected error did not happen: jam: ..."),
    "other error": (turn("replies: Call('jam')", "errors: 'jam: out of ink'"), JAM),
    "one error too many": (turn("replies: Call('jam'), Call('jam')", "errors: 'jam: ...'"), JAM),
}


@pytest.mark.parametrize("case", FAULTY)
@pytest.mark.slow
def test_a_faulty_page_fails(case, tmp_path):
    text, fault = FAULTY[case]
    (tmp_path / "page.md").write_text(text)
    faults = faults_of("page.md", tmp_path)
    assert fault in faults
    assert faults.endswith("exit status 1")


@pytest.mark.parametrize(
    ("stated", "printed", "accepted"),
    [
        ("took ... s\n", "took 1.5 s\n", True),
        ("took ... s\n", "took 1.5 s\nand more\n", False),
        ("took ... s\n", "took 1.5\n2 s\n", False),
        ("first\n...\nlast\n", "first\n1\n2\nlast", True),
        ("first\n...\nlast\n", "first\n1\n2\n", False),
        ("1.5\n", "125\n", False),
        ("...\n", "anything\n", False),
    ],
)
def test_a_wildcard_covers_only_its_place(stated, printed, accepted):
    assert matches(stated, printed) is accepted


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, a hyphen for each space, a number for a repeat."""
    found = set()
    for heading in re.findall(r"(?m)^#{1,6} +(.*?) *$", FENCED.sub("", page.read_text())):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading)
        slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        numbered = (f"{slug}-{number}" if number else slug for number in range(len(found) + 1))
        found.add(next(anchor for anchor in numbered if anchor not in found))
    return found


def dead_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for link in re.findall(r"\]\((?!https?:)([^)]+)", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@for_each(PAGES)
def test_links_lead_somewhere(page):
    assert list(dead_links(page)) == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    headings = "# A provider's `input()`, [live](x.md)\n## Q & A\n## Q & A\n## `max_calls`\n"
    (tmp_path / "other.md").write_text(headings + block("# a comment"))
    good = ["#here", "other.md", "other.md#a-providers-input-live", "other.md#q--a-1", "other.md#max_calls"]
    dead = ["#q--a", "gone.md", "gone.md#here", "other.md#here", "other.md#q--a-2", "other.md#a-comment"]
    (tmp_path / "page.md").write_text("# Here\n" + " ".join(f"[`a`]({link})" for link in good + dead))
    assert list(dead_links(tmp_path / "page.md")) == dead
