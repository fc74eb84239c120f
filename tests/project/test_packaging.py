"""The wheel, and the command as installed outside the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.paths import ROOT
from support.providers.server import call

QUESTION = "What is 37 * 41 + 6?"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def needed_by(package):
    wanted = map(Requirement, requires(package) or ())
    names = [item.name for item in wanted if not item.marker or item.marker.evaluate({"extra": ""})]
    return {canonicalize_name(package)}.union(*map(needed_by, names))


def test_a_plain_install_needs_fewer_than_30_packages():
    assert "aiohttp" in needed_by("agentfn")
    assert len(needed_by("agentfn")) < 30


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the sources as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, cwd=folder)
    return folder


def install(requirement, folder):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run("venv/bin/pip", "install", "--quiet", "--no-compile", requirement, cwd=folder)


@pytest.mark.live
@pytest.mark.timeout(600)
@pytest.mark.long
def test_a_plain_install_from_git(clone, tmp_path, server):
    install(f"git+{clone.as_uri()}", tmp_path)
    installed = json.loads(run("venv/bin/pip", "list", "--format=json", cwd=tmp_path).stdout)
    assert len({package["name"] for package in installed} - {"pip", "setuptools"}) < 30
    server.script(call("calculator", expression="37 * 41 + 6"), "1523.")
    done = run("venv/bin/agentfn", "chat", "--model", "m", "--base-url", server.url, QUESTION, cwd=tmp_path)
    assert "← 1523\n1523.\n" in done.stdout


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    run(
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--outdir",
        out := tmp_path_factory.mktemp("dist"),
        cwd=clone,
    )
    (built,) = out.glob("*.whl")
    return built


@pytest.mark.live
def test_the_wheel_has_the_types_and_the_page(wheel):
    with zipfile.ZipFile(wheel) as archive:
        types = {"agentfn/py.typed", "SimpleLLMFunc/py.typed", "agentfn/agents/decorators.pyi"}
        assert types <= set(archive.namelist())
        page = {f"{f.relative_to(ROOT / 'src')}" for f in (ROOT / "src/agentfn/web/page").rglob("*.*")}
        assert "agentfn/web/page/index.html" in page <= set(archive.namelist())


@pytest.mark.live
@pytest.mark.long
@pytest.mark.timeout(1800)
def test_the_demo_from_a_wheel_on_the_real_model(wheel, tmp_path):
    install(f"{wheel}[local]", tmp_path)
    done = run("venv/bin/agentfn", "chat", QUESTION, cwd=tmp_path)
    before, _, answer = done.stdout.partition("← 1523\n")
    assert "→ calculator(" in before
    assert "1523" in answer.replace(",", "")
    assert " tokens " in answer.splitlines()[-1]
    assert [line for line in done.stderr.splitlines() if not line.startswith("The model hub ")] == []
