"""Measures agentfn beside its peers. Exits with 1 if a library gives a wrong result or none."""

import argparse
import pstats
import resource
import sys
from collections.abc import Sequence
from typing import Any

from bench.compare import WORKLOADS, ColdStart, Workload, compare
from bench.counts import COUNTS
from bench.holds import HOLDS, Crowd
from bench.libraries import AGENTFN, HOME, LIBRARIES, ROOT, Library, agentfn_at
from bench.meter import metering
from bench.processes import Failed, Rig, serving
from bench.report import Report

PROFILE_SECONDS = 3
MEASUREMENTS = WORKLOADS + HOLDS + COUNTS


def _some_of(choices: Sequence[Any]) -> dict[str, Any]:
    """The settings of an option that takes names, separated by commas."""
    known = [choice.name for choice in choices]

    def chosen(text: str) -> list[Any]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return [choice for choice in choices if choice.name in names]

    return {"type": chosen, "default": choices, "metavar": "NAMES", "help": f"some of {', '.join(known)}"}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--only", **_some_of(LIBRARIES))
    parser.add_argument("--workload", **_some_of(MEASUREMENTS))
    parser.add_argument("--rounds", type=int, default=5, help="samples behind each median (5)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--profile", choices=[w.name for w in WORKLOADS], help="run agentfn under cProfile")
    mode.add_argument("--against", type=agentfn_at, metavar="COMMIT", help="also run agentfn as it was then")
    mode.add_argument("--write", action="store_true", help="put a full run on the manual's benchmark page")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.write and len(options.only) + len(options.workload) < len(LIBRARIES + MEASUREMENTS):
        parser.error("--write needs a full run, without --only or --workload")
    if options.against:
        options.only = [*options.only, options.against]
    return options


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:  # no limit may be -1
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < count else count, hard))


def _profile(rig: Rig, workload: Workload) -> None:
    path = rig.directory / f"{workload.name}.prof"
    AGENTFN.install()
    with workload.worker(rig, AGENTFN) as worker:
        if isinstance(workload, ColdStart):
            worker.run("start_profile")
            worker.run("answer", script=workload.script)
        else:
            sample = workload.warmed_up(rig, AGENTFN, worker)
            worker.run("start_profile")
            sample(PROFILE_SECONDS)
        worker.run("save_profile", path=str(path))
    pstats.Stats(str(path)).strip_dirs().sort_stats("tottime").print_stats(30)


def _measure(rig: Rig, libraries: Sequence[Library], workloads: Sequence[Any], rounds: int) -> Report:
    report = Report(libraries, rounds)
    for library in libraries:
        library.install()
    with metering() as meter:
        for workload in workloads:
            print(f"Running {workload.name}", file=sys.stderr)
            if workload in WORKLOADS:
                report.comparisons.append(compare(rig, workload, libraries, rounds))
            elif workload in COUNTS:
                report.counts[workload.name] = workload.measure(rig, libraries, meter)
            elif AGENTFN in libraries:
                try:
                    with rig.worker(AGENTFN) as worker:
                        report.figures += workload.measure(worker, rounds)
                except Failed as failure:
                    report.failed_holds[workload.name] = str(failure)
    return report


def main() -> int:
    options = _options()
    _allow_open_files(max(hold.streams for hold in HOLDS if isinstance(hold, Crowd)) + 1000)
    HOME.mkdir(parents=True, exist_ok=True)
    for library in options.only:
        (HOME / f"{library.name}.log").unlink(missing_ok=True)
    with serving(HOME) as rig:
        if options.profile:
            _profile(rig, next(w for w in WORKLOADS if w.name == options.profile))
            return 0
        report = _measure(rig, options.only, options.workload, options.rounds)
    print(report.markdown(), report.targets(), sep="\n")
    if options.write:
        from bench.chart import draw

        report.write(ROOT / "docs/internals/benchmark.md")
        draw(report.comparisons, report.libraries, ROOT / "docs/internals/benchmark.svg")
    if report.failures:
        print(f"The libraries' logs are in {HOME}", file=sys.stderr)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
