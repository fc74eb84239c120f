"""The benchmark's harness runs, at tiny sizes, and its checks can fail. Nothing here is timed."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT))

from bench import chart  # noqa: E402
from bench.compare import WORKLOADS, Comparison, compare  # noqa: E402
from bench.holds import HOLDS, Crowd, Figure, Growth, Latency  # noqa: E402
from bench.libraries import AGENTFN, FLOOR, LIBRARIES, Library  # noqa: E402
from bench.probes import Probes  # noqa: E402
from bench.processes import serving  # noqa: E402
from bench.report import Report  # noqa: E402
from bench.script import Script, WrongResult  # noqa: E402

TURN = WORKLOADS[1]
AGNO, OPENAI_AGENTS, PYDANTIC_AI = LIBRARIES[2:5]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("bench")) as running:
        patch.setattr(Library, "python", sys.executable)  # so that nothing is installed
        yield running


@pytest.fixture(scope="module")
def worker(rig):
    with rig.worker(AGENTFN) as running:
        yield running


def tiny(script):
    return Script(*(min(size, 3) for size in script))


def named(item):
    return item.name


@pytest.mark.parametrize("workload", WORKLOADS, ids=named)
def test_agentfn_and_the_floor_pass_each_workload(rig, workload):
    workload = replace(workload, script=tiny(workload.script), streams=min(workload.streams, 3))
    result = compare(rig, workload, [AGENTFN, FLOOR], rounds=2, seconds=0)
    assert result.failures == {}
    assert [len(samples) for samples in result.samples.values()] == [2, 2]


@pytest.mark.parametrize(
    "hold", [pytest.param(h, marks=[pytest.mark.live] * ("sandbox" in h.name)) for h in HOLDS], ids=named
)
def test_each_limit_is_measured(worker, hold):
    match hold:
        case Growth():
            figures = replace(hold, script=tiny(hold.script)).measure(worker, 1, seconds=0)
        case Crowd():
            figures = replace(hold, streams=120).measure(worker, 1)  # past aiohttp's default cap of 100
        case Latency():
            figures = replace(hold, samples=2).measure(worker, 1)
    assert {type(figure.value) for figure in figures} == {float}


async def loses_text(client, ask, prompt, history):
    return (await ask(prompt, history))[:-1]


async def loses_history(client, ask, prompt, history):
    return await ask(prompt, history[1:])


async def skips_the_tool(client, ask, prompt, history):
    async def pretend(text):
        return "saved-ok"

    client.tool = pretend
    return await ask(prompt, history)


async def cuts_the_argument(client, ask, prompt, history):
    save = client.tool
    client.tool = lambda text: save(text[:-1])
    return await ask(prompt, history)


async def loses_the_result(client, ask, prompt, history):
    save = client.tool

    async def mute(text):
        await save(text)
        return ""

    client.tool = mute
    return await ask(prompt, history)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (loses_text, "wrong text"),
        (loses_history, r"\[1 messages, 1 results\]"),
        (loses_the_result, r"\[2 messages, 0 results\]"),
        (skips_the_tool, "ran 0 times, not 1"),
        (cuts_the_argument, "wrong argument"),
    ],
)
async def test_a_client_that_does_less_than_the_job_is_caught(rig, fault, complaint):
    probes = Probes("floor", rig.url)
    client, ask = probes.client, probes.client.ask
    client.ask = lambda *turn: fault(client, ask, *turn)
    async with client.session:
        with pytest.raises(WrongResult, match=complaint):
            await probes.cpu(Script(tool_steps=1, history=2), streams=1, seconds=0)


def test_a_library_that_fails_is_reported_and_the_rest_go_on(rig):
    broken = Library("absent", "Absent", ())
    result = compare(rig, TURN, [broken, FLOOR], rounds=1, seconds=0)
    assert list(result.medians) == [FLOOR]
    report = Report([broken, FLOOR], 1, [result])
    assert report.failures == [
        "Absent failed `turn`: ModuleNotFoundError: No module named 'bench.clients.absent'"
    ]


def test_the_page_and_the_chart_show_ratios_misses_and_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(Library, "versions", lambda library: "1.0")
    samples = {AGENTFN: [0.001, 0.002, 0.009], FLOOR: [0.0005], AGNO: [0.02], OPENAI_AGENTS: [0.008]}
    result = Comparison(TURN, samples, {PYDANTIC_AI: "wrong text"})
    figures = [Figure("Slow", 0.003, "s", 0.002), Figure("Small", 50_000, "B", 150_000)]
    report = Report(LIBRARIES[:5], 3, [result], figures)
    assert report.misses == [f"Missed: {TURN.title}: 4x, must reach 5x", "Missed: Slow: 3 ms, limit 2 ms"]

    page, original = tmp_path / "page.md", (ROOT / "docs/benchmark.md").read_text("utf-8")
    page.write_text(original, "utf-8")
    report.write(page)
    text = " ".join(page.read_text("utf-8").split())
    assert f"| {TURN.title} | OpenAI Agents SDK | 4x less | 5x | 10x | **missed** |" in text
    assert "| Small | 50 kB | 150 kB | held |" in text
    assert "Pydantic AI failed `turn`: wrong text" in text
    assert text.count("### Times") == 1
    assert text.endswith(" ".join(original.partition("<!-- end of figures -->")[2].split()))

    chart.draw([result], report.libraries, tmp_path / "chart.svg")
    picture = (tmp_path / "chart.svg").read_text("utf-8")
    assert all(f">{label}<" in picture for label in ("2 ms", "500 µs", "failed"))
