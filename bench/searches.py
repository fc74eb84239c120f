"""The coding kit's searches beside git's, in wall seconds. It runs in agentfn's process."""

import subprocess
import sysconfig
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import agentfn
from bench.probes import Probes
from bench.script import WrongResult

FILES_IN_A_DIRECTORY = 10
FILE_BYTES = 6000
PATTERN = r"def total_\w+\("


def _plant(root: Path, files: int) -> None:
    """A tenth of the files are tracked. Their text is that of Python's own library."""
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = cycle([path.read_text(errors="replace")[:FILE_BYTES] for path in library])
    places = cycle(["src", "build", "build", *["node_modules"] * 7])
    for number in range(files // FILES_IN_A_DIRECTORY):
        (directory := root / next(places) / f"package_{number // 100}/part_{number}").mkdir(parents=True)
        for name in range(FILES_IN_A_DIRECTORY):
            is_sought = name == 0 and number // 10 % 10 == 0
            text = next(texts) + "\ndef total_price(order): ...\n" * is_sought
            (directory / f"{'test' if is_sought else 'module'}_{name}.py").write_text(text)
    (root / ".gitignore").write_text("node_modules/\n/build\n*.log\n__pycache__/\n")
    _git(root, "init")
    _git(root, "add", "--all")
    time.sleep(2)  # the kit lists a directory anew for as long as its time is too recent to trust


def _git(root: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout


async def beside_git(probes: Probes, files: int, samples: int) -> dict[str, list[tuple[float, float]]]:
    """For each search, pairs of its time and git's. The first of each is that of a new kit."""
    searches = {
        "`grep` for a word": ("total_price", ["grep", "-n", "total_price"]),
        "`grep` for a pattern": (PATTERN, ["grep", "-nE", PATTERN]),
        "`find_files`": ("test_*.py", ["ls-files", "*/test_*.py"]),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in searches}
    with TemporaryDirectory() as directory:
        _plant(root := Path(directory), files)
        for name, (pattern, arguments) in searches.items():
            tool = next(each for each in agentfn.CodingToolset(root, False).toolset if each.name in name)
            for _ in range(samples + 1):
                began = perf_counter()
                expected = _git(root, *arguments)
                between = perf_counter()
                found = await tool.run(pattern)
                times[name].append((perf_counter() - between, between - began))
                lines = [line.replace(": ", ":", 1) for line in found.splitlines() if line[0] != "["]
                if not lines or sorted(lines) != sorted(expected.splitlines()):
                    raise WrongResult(f"{name} has found {found!r:.200}, and git {expected!r:.200}")
    return times
