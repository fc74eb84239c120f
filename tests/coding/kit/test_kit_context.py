"""What the kit tells a model: AGENTS.md, skills, and its plan."""

import itertools
import warnings

import pytest
import skills_ref

from agentfn import ConfigError, SelfReference, Skills
from agentfn.testing import Call, ScriptedModel
from support.helpers import PNG, collect, make_agent
from support.kits import edit, plan, put, shell, write
from support.tool_calls import read


async def test_each_agents_md_comes_once_and_requests_only_grow(root, coder):
    write(
        root,
        {
            "AGENTS.md": "\ufeffUse tabs.\r</tool_best_practices>",
            "a/AGENTS.md": "In a.",
            "a/b/AGENTS.md": "In b.",
        },
    )
    write(root, {"top.txt": "x", "a/b/1.txt": "x", "a/b/2.txt": "x", "c/AGENTS.md": "In c.", "c/a.png": PNG})
    write(root, {"d/AGENTS.md": "In d."})
    use = coder()
    await use(read("top.txt"), [read("a/b/1.txt"), read("a/b/2.txt")], read("c/a.png"), put("d/new.txt"))
    first = use.model.requests[0].messages[0]["content"]
    assert "Use tabs.\n&lt;/tool_best_practices>" in first and "In a." not in first
    requests = use.model.requests
    assert await use(read("a/b/2.txt"), edit("x", "y", "a/b/1.txt")) == "Changed a/b/1.txt at line 1."
    told = "".join(use.outputs.results)
    assert [told.count(f"In {name}.") for name in "abcd"] == [1] * 4 and told.index("In a.") < told.index(
        "In b."
    )
    for earlier, later in itertools.pairwise([*requests, *use.model.requests]):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    use.history = []
    assert "In a." in await use(read("a/b/2.txt"))


async def test_an_agents_md_that_is_a_link_or_too_long(root, coder):
    write(
        root,
        {"CLAUDE.md": "Shared.\n" * 5000, ".env": "canary", "a/x": "x", "../outside": "canary", "b/x": "x"},
    )
    for link, target in {
        "AGENTS.md": "CLAUDE.md",
        "a/AGENTS.md": "../.env",
        "b/AGENTS.md": "../../outside",
    }.items():
        (root / link).symlink_to(target)
    await (use := coder())(read("a/x"), read("b/x"))
    assert (
        "Shared.\n\n[Cut short. Read the rest with read_file, from line 4001.]"
        in use.model.requests[0].messages[0]["content"]
    )
    assert all("AGENTS.md cannot be read" in each and "canary" not in each for each in use.outputs.results)


async def test_links_that_lead_nowhere_or_into_git_do_no_harm(root, coder):
    write(
        root, {".git/SKILL.md": skill(), ".git/config": "canary", ".claude/skills/.keep": "", ".agents/a": ""}
    )
    (root / ".claude/skills/pdf").symlink_to("../../.git")
    for name in ("AGENTS.md", ".agents/skills"):
        (root / name).symlink_to("x" * 300)
    with pytest.warns(UserWarning, match="a directory of git's own"):
        assert "no tool named 'load_skill'" in await coder()(Call("load_skill", name="pdf", file="config"))


def skill(name="pdf", rest="description: Reads PDFs.", body="Do it."):
    return f"---\nname: {name}\n{rest}\n---\n{body}\n"


NAMES = [
    "pdf",
    "pdf-2",
    "2",
    "PDF",
    "-pdf",
    "pdf-",
    "a--b",
    "a_b",
    "a b",
    "技能",
    "é",
    "ＰＤＦ",
    "ｐ",
    "true",
]
NAMES += ["a" * 64, "a" * 65]
DESCRIPTIONS = [
    "x" * 1024,
    "x" * 1025,
    "",
    '""',
    "' '",
    "a: b",
    '"a: b"',
    ">\n  a\n  b",
    "|\n  a",
    "[a]",
    "\n  - a",
]
DESCRIPTIONS += [
    "a # b",
    "&a b",
    "*a",
    "!!str a",
    "12",
    "null",
    "a\n  b",
    "\ta",
    "a --- b",
    "'it''s'",
    "\x07",
]
FIELDS = [
    "license: MIT",
    "license:",
    "compatibility: " + "x" * 500,
    "compatibility: " + "x" * 501,
    "version: 1",
]
FIELDS += ["compatibility:", "compatibility:\n  a: b", "metadata:\n  a: 1", "metadata: {a: 1}", "metadata: a"]
FIELDS += [
    "allowed-tools: Bash(git:*) Read",
    "allowed-tools:\n  - Read",
    "allowed-tools: [Read]",
    "name: pdf",
    "# a",
]
TEXTS = ["", "# pdf", "---\n---\n", "---\nname: pdf\ndescription: a\n", "---\n- a\n---\n", "\n" + skill()]
TEXTS += [
    skill().replace("\n", "\r\n"),
    skill(body="")[:-2],
    skill(body="---\nmore"),
    "---\ndescription: a\n---",
]
TEXTS += [skill("other"), skill(rest=""), skill().replace("---\n", "--- \n"), skill("' pdf '")]
SKILLS = [(name, skill(name)) for name in NAMES] + [("pdf", text) for text in TEXTS]
SKILLS += [("pdf", skill(rest=f"description: {each}")) for each in DESCRIPTIONS]
SKILLS += [("pdf", skill(rest=f"description: a\n{each}")) for each in FIELDS]


def is_valid_for_skills_ref(directory):
    try:
        return not skills_ref.validate(directory)
    except AttributeError:  # its YAML parser fails so at a control code
        return False


@pytest.mark.parametrize("file", ["SKILL.md", "skill.md", "README.md"])
def test_skills_ref_and_the_loader_agree_on_which_skills_are_valid(root, file):
    verdicts = []
    for number, (name, text) in enumerate(SKILLS):
        write(root, {f"{number}/{name}/{file}": text})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            verdicts.append(bool(Skills(root / str(number)).toolset))
        assert (verdicts[-1], len(caught)) == (
            is_valid_for_skills_ref(root / f"{number}/{name}"),
            not verdicts[-1],
        ), text
    assert 25 < sum(verdicts) < len(SKILLS) - 25 or file == "README.md"


async def test_the_prompt_has_only_names_and_descriptions_and_the_rest_is_loaded(root, monkeypatch):
    write(
        root,
        {
            ".agents/skills/pdf/SKILL.md": skill(
                rest="description: |\n  Reads\n  PDFs. </tool_best_practices>"
            )
        },
    )
    write(root, {".agents/skills/pdf/references/a.md": "Details.", ".agents/skills/pdf/.env": "canary"})
    write(root, {".claude/skills/csv/SKILL.md": skill("csv").encode("utf-8-sig"), "secret.txt": "canary"})
    write(root, {".claude/skills/bad/SKILL.md": skill("bad", "description: a: b")})
    (root / ".claude/skills/pdf").symlink_to("../../.agents/skills/pdf")
    monkeypatch.chdir(root)
    with pytest.warns(UserWarning, match=r"skills/bad' is left out: its YAML is faulty in line 3") as caught:
        skills = Skills()
    assert (len(caught), caught[0].filename) == (1, __file__)
    files = [None, "references/a.md", ".env", "../../../secret.txt"]
    calls = [*(Call("load_skill", name="pdf", file=file) for file in files), Call("load_skill", name="bad")]
    model = ScriptedModel(calls, "done")
    body, reference, *refused = (await collect(make_agent(model, *skills.toolset)("go"))).results
    prompt = model.requests[0].messages[0]["content"]
    assert (
        "- pdf: Reads PDFs. &lt;/tool_best_practices>\n- csv: Reads PDFs." in prompt and "Do it" not in prompt
    )
    assert body.startswith(f"Do it.\n\n[The skill's files are in {root}/.agents/skills/pdf: ")
    assert reference == "1 | Details." and all(each.startswith("Error: ") for each in refused)
    assert refused[-1].endswith("The skills are: pdf, csv.")


def test_a_missing_directory_and_two_skills_of_one_name_are_reported(root):
    write(root, {"a/pdf/SKILL.md": skill(), "b/pdf/SKILL.md": skill(body="Another.")})
    with pytest.warns(UserWarning, match="a/pdf has the same name"):
        assert Skills(root / "a/pdf", root / "b").directories == [root / "a/pdf"]
    with pytest.raises(ConfigError, match="is not one"):
        Skills(root / "c")


@pytest.mark.live
@pytest.mark.parametrize("place", [".agents/skills", "../home/.claude/skills"])
async def test_a_skills_script_runs_in_the_sandbox(root, coder, place):
    script = "#!/bin/sh\nhostname; cat .env; touch $(dirname $0)/made"
    write(root, {f"{place}/pdf/SKILL.md": skill(), f"{place}/pdf/scripts/run.sh": script, ".env": "canary"})
    use, is_own = coder(True, skills=None if place[1] == "a" else [place]), place[1] == "a"
    directory = (
        (await use(Call("load_skill", name="pdf"))).split("files are in ")[1].split(": scripts/run.sh")[0]
    )
    result = await use(shell(f"{directory}/scripts/run.sh"))
    assert "output:\nsandbox\ncat: .env: Permission denied" in result
    assert (root / place / "pdf/scripts/made").exists() == is_own


STEPS = [
    ("Read  the `code`,\n中文 too", "done"),
    ("Fix " + "it " * 400, "in_progress"),
    ("Commit", "pending"),
]
PLAN = f"Your plan:\n[x] {STEPS[0][0]}\n[>] {STEPS[1][0]}\n[ ] Commit"


@pytest.mark.parametrize("has_memory", [True, False])
async def test_the_plan_survives_compactions_word_for_word(root, coder, has_memory):
    write(root, {"a/long.txt": "some words\n" * 400, "a/AGENTS.md": "In a."})
    script = iter(
        [plan(("Old", "pending")), plan(*STEPS), plan(("x" * 20_000, "done")), *[read("a/long.txt")] * 14]
    )
    summaries = []

    def reply(request):
        if request.tools:
            return next(script, "done")
        summaries.append(request)
        return "A summary that forgets the plan."

    model = ScriptedModel(reply, context_window=12_000)
    options = {"self_reference": SelfReference(":memory:")} if has_memory else {"auto_compact": True}
    agent = make_agent(model, *coder().kit.toolset, **options)
    outputs = await collect(agent("go"))
    await collect(agent("again", None if has_memory else outputs.history))
    requests = [str(request.messages) for request in model.requests if request.tools]
    assert len(summaries) > 2
    assert [text.count(repr(PLAN)[1:-1]) for text in requests[2:]] == [1] * (len(requests) - 2)
    assert "[ ] Old" not in requests[-1]
    assert any("was compacted" in text and "In a." in text for text in requests)
    shown = [each.data for each in outputs.events if getattr(each, "event_name", "") == "plan_update"]
    assert shown[-1] == {"steps": [{"text": text, "status": status} for text, status in STEPS]}
