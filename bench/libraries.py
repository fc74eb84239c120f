"""Who is measured, and the environment of each."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.script import MODELS

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".tools" / "bench"

_VERSIONS = """
import importlib.metadata, json, platform, sys
print(json.dumps([platform.python_version(), *map(importlib.metadata.version, sys.argv[1:])]))
"""


@cache
def _common_python() -> str:
    """The interpreter behind every environment. SimpleLLMFunc's releases with events need 3.12."""
    if sys.version_info >= (3, 12):
        return sys.executable
    for version in ("3.12", "3.13", "3.14"):
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(
                [f"python{version}", "-c", "import sys; print(sys.executable)"],
                env=os.environ | {"PYENV_VERSION": version},
                stderr=subprocess.DEVNULL,
                text=True,
            ).strip()
    raise SystemExit("The benchmark needs Python 3.12 or later on the PATH, as python3.12 for example.")


@dataclass(frozen=True)
class Library:
    name: str
    """Its environment in `HOME` and, unless it has a `commit`, its module in `bench.clients`."""
    title: str
    packages: tuple[str, ...]
    protocols: tuple[str, ...] = tuple(MODELS)
    """Those that it speaks without a third party's adapter."""
    commit: str | None = None
    """For agentfn as it was at an earlier commit."""

    @property
    def client(self) -> str:
        return AGENTFN.name if self.commit else self.name

    @property
    def is_peer(self) -> bool:
        return self not in (AGENTFN, FLOOR) and not self.commit

    @property
    def python(self) -> Path:
        return HOME / self.name / "bin" / "python"

    def install(self) -> None:
        """Make its environment, with the latest releases, unless it has one."""
        requirements = ("--editable", f"{ROOT}[web,postgres]", "pandas") if self == AGENTFN else self.packages
        if self.commit:
            address = ROOT.as_uri().replace("file://", "file://localhost")  # an older pip needs a host
            requirements = (f"agentfn[web] @ git+{address}@{self.commit}",)
        stamp = HOME / self.name / "installed"
        wanted = " ".join([os.path.realpath(_common_python()), *requirements])
        if not (stamp.exists() and stamp.read_text() == wanted):
            print(f"Installing {self.title}", file=sys.stderr)
            subprocess.run([_common_python(), "-m", "venv", "--clear", stamp.parent], check=True)
            subprocess.run([self.python, "-m", "pip", "install", "--quiet", *requirements], check=True)
            stamp.write_text(wanted)

    def versions(self) -> str:
        names = [package.partition("[")[0] for package in self.packages]
        found = json.loads(subprocess.check_output([self.python, "-c", _VERSIONS, *names]))
        return ", ".join(map(" ".join, zip(["Python", *names], found, strict=True)))


_OPENAI_ONLY = ("chat", "responses")

AGENTFN = Library("agentfn", "agentfn", ("agentfn", "aiohttp", "msgspec", "pydantic", "uvicorn"))
FLOOR = Library("floor", "Floor", ("aiohttp", "msgspec", "pydantic"), ("chat",))
PYDANTIC_AI = Library(
    "pydantic_ai",
    "Pydantic AI",
    ("pydantic-ai-slim[openai,anthropic,ag-ui]", "openai", "anthropic", "uvicorn"),
)
LIBRARIES = (
    AGENTFN,
    FLOOR,
    Library("agno", "Agno", ("agno", "openai", "anthropic")),
    Library("openai_agents", "OpenAI Agents SDK", ("openai-agents", "openai"), _OPENAI_ONLY),
    PYDANTIC_AI,
    Library(
        "langchain",
        "LangChain",
        ("langchain", "langchain-openai", "langchain-anthropic", "openai", "anthropic"),
    ),
    Library("simplellmfunc", "SimpleLLMFunc", ("simplellmfunc", "openai"), _OPENAI_ONLY),
)


def agentfn_at(revision: str) -> Library:
    found = subprocess.run(
        ["git", "rev-parse", "--verify", f"{revision}^{{commit}}"], cwd=ROOT, capture_output=True, text=True
    )
    if found.returncode:
        raise ValueError(f"git knows no commit {revision}")
    return Library("earlier", f"agentfn at {revision}", AGENTFN.packages[:-1], commit=found.stdout.strip())
