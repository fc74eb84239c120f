"""`find_files` and `grep`."""

import random
import re
from contextlib import suppress

import pytest

from agentfn.coding import matcher
from agentfn.testing import Call
from support.kits import repository, sh, write


def find(pattern):
    return Call("find_files", pattern=pattern)


def grep(pattern, **options):
    return Call("grep", pattern=pattern, **options)


def paths_in(result):
    return sorted(line.partition(":")[0] for line in result.split("\n") if not line.startswith(("[", "No ")))


NAMES = ["a", "b", "build", "a.log", "b.py", ".x", "c d"]
RULES = [
    "a",
    "/a",
    "b/",
    "*.log",
    "!a.log",
    "build/",
    "!build",
    "**/b.py",
    "a/**",
    "!b.py",
    "a/*",
    "*",
    "!*/",
]
RULES += ["!a/b", "/b/**/a", "c d", "# a", "[ab]", "!", "a\\", ".*", "?.py ", "a/**/"]


@pytest.mark.parametrize("seed", range(4))
async def test_the_files_are_those_that_git_does_not_ignore(root, coder, seed):
    rng = random.Random(seed)
    for number in range(25):
        paths = {"/".join(rng.choices(NAMES, k=rng.randrange(1, 4))) for _ in range(25)}
        files = {path: "x" for path in paths if not any(other.startswith(f"{path}/") for other in paths)}
        for folder in ["", *rng.sample(sorted({path[: path.rfind("/") + 1] for path in files}), 2)]:
            files[f"{folder}.gitignore"] = rng.choice(["\n", "\r\n"]).join(rng.sample(RULES, 4))
        write(root / str(number), files)
    sh(root, "git init -q && echo 7/b.py > .git/info/exclude")
    expected = sorted(sh(root, "git ls-files --others --exclude-standard").splitlines())
    use, found = coder(), []
    await use([find(f"{number}/**") for number in range(25)])
    for result in use.outputs.results:
        found += paths_in(result)
    assert sorted(found) == expected


FILES = [
    "a.py",
    "app/[slug]/page.tsx",
    "app/s/page.tsx",
    "src/a.py",
    "src/lib/b.ts",
    "src/lib/c.py",
    ".ci/d.yml",
]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", [0, 3, 5]),
        ("./*.py", [0]),
        ("src/*.py", [3]),
        ("src/**/*.{py,ts}", [3, 4, 5]),
        ("**/lib/*", [4, 5]),
        ("src", [3, 4, 5]),
        ("{root}/src/lib/", [4, 5]),
        ("app/[slug]/*", [1, 2]),
        ("*.yml", [6]),
        ("*a" * 400, []),
    ],
)
async def test_globs(root, coder, pattern, found):
    write(root, dict.fromkeys([*FILES, "a" * 200 + "b"], "x"))
    use, pattern = coder(), pattern.replace("{root}", str(root))
    for call in (find(pattern), grep("x", glob=pattern)):
        assert paths_in(await use(call)) == sorted(FILES[number] for number in found)


async def test_a_search_says_what_it_has_left_out_and_how_to_look_there(root, coder):
    repository(root, {".gitignore": "node_modules/\n*.log\n", "src/a.js": "needle", "src/b.py": "needle"})
    write(root, {f"node_modules/p/{number}.js": "needle" for number in range(250)})
    write(root, {"src/run.log": "needle", ".env": "needle", ".ssh/id": "needle"})
    (root / "link").symlink_to("src")
    use = coder()
    assert (await use(grep("needle"))).split("\n") == [
        "src/a.js:1: needle",
        "src/b.py:1: needle",
        "[Left out as secret: .env.]",
        "[Left out by .gitignore: node_modules/, src/run.log. "
        "A search that names such a directory covers it.]",
        "[Not entered, as links, secret or unreadable: .ssh, link.]",
    ]
    assert paths_in(await use(grep("NEEDLE", path="src", glob="*.py", ignore_case=True))) == ["src/b.py"]
    assert await use(grep("needle", path="src/run.log")) == "src/run.log:1: needle"
    assert "first 200. Narrow" in await use(grep("needle", path="node_modules"))
    assert "first 200 of 250, in node_modules/p (250)" in await use(find("node_modules/**/*.js"))
    assert "node_modules/. A search that names" in await use(find("*.js"))
    for call in (find("../*"), find("/etc/*"), grep("x", path=".."), grep("x", path=".env"), find(".git/*")):
        assert (await use(call)).startswith("Error: ")


@pytest.mark.parametrize("name", ["[slug]", "{a,b}", "{{cookiecutter.name}}", "a*", "a\\b", "(group) é"])
async def test_a_directorys_name_is_no_pattern(root, coder, name):
    write(root, {f"app/{name}/in/a.py": "x", "app/a/a.py": "x", "app/s/a.py": "x"})
    for glob in (None, "*.py", "in/*"):
        assert paths_in(await coder()(grep("x", path=f"app/{name}", glob=glob))) == [f"app/{name}/in/a.py"]


async def test_a_search_follows_changes(root, coder, monkeypatch):
    monkeypatch.setattr("agentfn.listings._SETTLED_NS", 10**7)
    write(root, {".gitignore": "b", "a/x": "x", "b/x": "x"})
    use = coder()
    sh(root, "sleep 0.05")
    assert paths_in(await use(find("x"))) == ["a/x"]
    sh(root, "echo a > .gitignore; mkdir b/c; touch b/c/x")
    assert paths_in(await use(find("x"))) == ["b/c/x", "b/x"]


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "def total",
            "^def",
            r"\bTAX$",
            "(?i)tax",
            "(?i:TOTAL)x?",
            "foo|total",
            "(foo)?total",
            "to(t|x)al",
            "é",
        ),
        *(r"\Areturn", r"(?<!\s)return", "foo|", "(?x) t o t a l", "^$", "[^a]TAX", "(?:ab)*", r"t(?!x)otal"),
    ],
)
async def test_grep_finds_the_lines_that_python_does(root, coder, pattern):
    lines = ["def total():", "return 1 + TAX", "", "  return é"]
    write(root, {"a": "\ufeff" + "\r\n".join(lines)})
    expected = [f"a:{number}: {line}" for number, line in enumerate(lines, 1) if re.search(pattern, line)]
    assert expected and (await coder()(grep(pattern))).split("\n") == expected


def test_no_shortcut_of_grep_loses_a_match(root):
    rng, checked = random.Random(0), 0
    parts = [
        *"abAB|()?*+.^$ -",
        "(?:",
        "(?=",
        "(?!",
        "(?i)",
        "(?i:",
        "[ab]",
        "[^a]",
        "{0}",
        "{1,2}",
        "{",
        "}",
    ]
    parts += [r"\(", r"\b", r"\x61", r"\1", "(?P<a>", "(?#", "(?x)", "[]|(]", "ab", "ba", "é", ")?", ")", "|"]
    lines = {f"{n:02}": "".join(rng.choices("aabbAB( -{é", k=rng.randrange(1, 6))) for n in range(40)}
    write(root, lines)
    while checked < 1500:
        pattern = "".join(rng.choices(parts, k=rng.randrange(1, 8)))
        with suppress(re.error, FutureWarning):
            expected = [name for name, line in lines.items() if re.search(pattern, line)]
            hits, *_ = matcher.search(str(root), [("", [*lines])], pattern, False, True)
            assert [hit[0] for hit in hits] == expected, pattern
            checked += 1


async def test_a_search_that_several_processes_share_is_whole_and_in_order(root, coder):
    files = {f"{number // 50:02}/{number:04}": "x" if number % 20 else "needle" for number in range(2500)}
    write(root, files | {"00/binary": b"\0", "49/older": "Größe".encode("cp1252")})
    *hits, skipped, older = (await coder()(grep("needle|ö"))).split("\n")
    assert hits == [f"{path}:1: needle" for path, text in files.items() if text == "needle"]
    assert ("00/binary" in skipped, "only ASCII can be found in: 49/older" in older) == (True, True)


async def test_a_faulty_pattern_is_explained(coder):
    assert "the regular expression cannot be used: missing )" in await coder()(grep("total("))
    assert "Give one pattern" in await coder()(grep("a", glob="*.py,*.ts"))
    assert "Each line is matched by itself" in await coder()(grep(r"a\nb"))
    assert "too many alternatives. Use up to 100" in await coder()(find("{1..1000}"))
