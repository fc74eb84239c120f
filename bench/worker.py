"""A library's process: `python -m bench.worker LIBRARY URL`. Jobs and results are JSON lines."""

import asyncio
import json
import os
import sys
import traceback
from functools import partial
from importlib import import_module

from bench.probes import Probes
from bench.script import Script, WrongResult


async def main(library: str, url: str) -> None:
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints goes to the log
    probes = profiler = None
    for line in sys.stdin:
        name, options, profile_path = json.loads(line)
        if "script" in options:
            options["script"] = Script(*options["script"])
        if profile_path:
            profiler = import_module("cProfile").Profile()
            profiler.enable()
        try:
            probes = probes or Probes(library, url)
            probe = getattr(probes, name, None) or partial(
                getattr(import_module("bench.latencies"), name), probes
            )
            result = {"value": await probe(**options)}
        except Exception as error:
            traceback.print_exc()
            cause = str(error) if isinstance(error, WrongResult) else f"{type(error).__name__}: {error}"
            result = {"error": " ".join(cause.split())[:200]}
        if profile_path:
            profiler.dump_stats(profile_path)
        print(json.dumps(result), file=results)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
