"""The benchmark's harness runs, at tiny sizes, and its checks can fail. Nothing here is timed."""

import sys
from dataclasses import replace

import pytest

from support.paths import ROOT

sys.path.append(str(ROOT))

from bench import chart
from bench.compare import WORKLOADS, Comparison, compare
from bench.counts import COUNTS, Counts
from bench.holds import HOLDS, Crowd, Delay, Figure, Growth, Jobs, Sampled, Searches, States, Stored, Users
from bench.libraries import AGENTFN, FLOOR, LIBRARIES, Library
from bench.meter import metering
from bench.probes import Probes
from bench.processes import serving
from bench.report import Report
from bench.script import INSTRUCTIONS, Script, WrongResult
from bench.tasks import TICKETS

pytestmark = pytest.mark.slow

NAMED = {each.name: each for each in (*WORKLOADS, *COUNTS)}
TURN = NAMED["turn"]
AGNO, OPENAI_AGENTS, PYDANTIC_AI = LIBRARIES[2:5]
QUICK_HOLDS = [hold for hold in HOLDS if "postgres" not in hold.name]  # those start a server


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("bench")) as running:
        patch.setattr(Library, "python", sys.executable)  # so that nothing is installed
        yield running


@pytest.fixture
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
    assert {library: len(samples) for library, samples in result.samples.items()} == (
        {AGENTFN: 2}
        if workload.name.startswith(("responses", "anthropic", "web"))
        else {AGENTFN: 2, FLOOR: 2}
    )


@pytest.mark.parametrize("protocol", ["responses", "anthropic"])
def test_each_protocol_carries_a_history_and_tool_calls(rig, protocol):
    workload = replace(TURN, protocol=protocol, script=Script(history=4, tool_steps=2, calls_per_step=2))
    assert compare(rig, workload, [AGENTFN], rounds=1, seconds=0).failures == {}


def test_one_tls_connection_serves_all_turns_on_each_protocol(rig):
    counts = replace(NAMED["connections"], turns=3).measure(rig, [AGENTFN], None)
    assert ([*counts.rows.values()], counts.failures, counts.misses) == ([{AGENTFN: 1}] * 3, {}, [])


@pytest.mark.live
@pytest.mark.timeout(900)
@pytest.mark.model
@pytest.mark.long
def test_tokens_are_counted_on_the_local_model(rig):
    with metering() as meter:
        added = NAMED["tool-tokens"].measure(rig, [AGENTFN, FLOOR], meter)
        assert added.rows["Of those, added by the library with one tool"] == {AGENTFN: 0, FLOOR: 0}
        typed = NAMED["typed-tokens"].measure(rig, [FLOOR], meter)
        messages = [
            {"role": "system", "content": INSTRUCTIONS},
            {"role": "user", "content": next(iter(TICKETS))},
        ]
        assert typed.rows["Prompt tokens with a typed result"] == {FLOOR: meter.count({"messages": messages})}

        calls, _, share = replace(NAMED["cache"], size=1).measure(rig, [AGENTFN], meter).figures
        assert (calls.value, meter.prompts[0].cached) == (2, 0)
        assert 30 < share.value < 50  # the second request repeats the first
        figures = replace(NAMED["look-ups"], size=3).measure(rig, [AGENTFN], meter).figures
        assert [figure.value for figure in figures[::2]] == [4, 2, 2]
        assert figures[1].value > figures[3].value


@pytest.mark.parametrize(
    "hold",
    [pytest.param(h, marks=[pytest.mark.live] * ("sandbox" in h.name)) for h in QUICK_HOLDS],
    ids=named,
)
@pytest.mark.long
def test_each_limit_is_measured(worker, hold):
    match hold:
        case Growth():
            figures = replace(hold, script=tiny(hold.script)).measure(worker, 1, seconds=0)
        case Crowd():
            figures = replace(hold, streams=120).measure(worker, 1)  # past aiohttp's default cap of 100
        case Delay():
            figures = replace(hold, script=tiny(hold.script), streams=3).measure(worker, 1)
            assert 0 < figures[0].value <= figures[2].value
        case Stored():
            figures = replace(hold, turns=min(hold.turns, 2), chunks=3).measure(worker, 1)
            assert figures[1].value > 20 * hold.file_bytes
        case Users():
            figures = replace(hold, users=(60, 70), own_messages=(200,), calls=2).measure(worker, 1)
            assert [figure.limit for figure in figures] == [2, None] * 5 + [None]
        case Searches():
            figures = replace(hold, files=300, samples=1).measure(worker, 1)
        case Jobs():
            figures = replace(hold, rows=60, usual_ms=1, slow_ms=5).measure(worker, 1)
        case States():
            figures = replace(hold, megabytes=5, cells=10).measure(worker, 1)
            assert 0 < figures[3].value < figures[3].limit
        case Sampled():
            fewer = {"turns": 3} if "turns" in hold.options else {}
            figures = replace(hold, samples=2, options=hold.options | fewer).measure(worker, 1)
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
    probes = Probes("floor", rig.origin, "chat")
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


def test_the_page_shows_figures_and_failures_and_only_the_terminal_targets(tmp_path, monkeypatch):
    monkeypatch.setattr(Library, "versions", lambda library: "1.0")
    samples = {
        AGENTFN: [0.001, 0.002, 0.009],
        FLOOR: [0.0005] * 3,
        AGNO: [0.02] * 3,
        OPENAI_AGENTS: [0.004, 0.02, 0.018],
    }
    result = Comparison(TURN, samples, {PYDANTIC_AI: "wrong text"})
    figures = [Figure("Slow", 0.003, "s", 0.002), Figure("Small", 50_000, "B", 150_000)]
    cached = Figure("Cached", 80, "%", 90, more_is_better=True)
    counts = Counts({"Tokens": {AGENTFN: 7, AGNO: 9}}, [cached], {AGNO: "no reply"}, ["too many"])
    report = Report(LIBRARIES[:5], 3, [result], figures, counts={"tokens": counts})
    targets = " ".join(report.targets().split())
    assert f"| {TURN.title}, against OpenAI Agents SDK | 4x | at least 7x | 10x | **missed** |" in targets
    assert (
        "| Slow | 3 ms | at most 2 ms | | **missed** | | Small | 50 kB | at most 150 kB | | reached |"
        in targets
    )
    assert targets.endswith("| Cached | 80% | at least 90% | | **missed** | Missed: too many")

    page, original = tmp_path / "page.md", (ROOT / "docs/internals/benchmark.md").read_text("utf-8")
    page.write_text(original, "utf-8")
    report.write(page)
    text = " ".join(page.read_text("utf-8").split())
    assert f"| {TURN.title} | OpenAI Agents SDK | 4x less |" in text
    assert "| Small | 50 kB | | Cached | 80% |" in text
    assert "| Tokens | 7 | | 9 | | |" in text
    assert "Pydantic AI failed `turn`: wrong text - Agno failed `tokens`: no reply" in text
    assert (text.count("### Times"), "**missed**" in text, "too many" in text) == (1, False, False)
    assert text.endswith(" ".join(original.partition("<!-- end of figures -->")[2].split()))

    chart.draw([result], report.libraries, tmp_path / "chart.svg")
    picture = (tmp_path / "chart.svg").read_text("utf-8")
    assert all(f">{label}<" in picture for label in ("2 ms", "500 µs", "failed"))
