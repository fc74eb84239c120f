"""A library's process: `python -m bench.worker LIBRARY ORIGIN PROTOCOL`. Jobs and results are JSON lines."""

import asyncio
import json
import os
import sys
import traceback
from functools import partial
from importlib import import_module

from bench.probes import Probes
from bench.script import Script, WrongResult


async def main(*setting: str) -> None:
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints goes to the log
    jobs = asyncio.StreamReader()  # the loop runs on between jobs, for a worker that serves the web
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(jobs), sys.stdin)
    probes = None
    async for line in jobs:
        name, options = json.loads(line)
        if "script" in options:
            options["script"] = Script(*options["script"])
        module, _, function = name.rpartition(".")
        try:
            probes = probes or Probes(*setting)
            probe = (
                partial(getattr(import_module(f"bench.{module}"), function), probes)
                if module
                else getattr(probes, function)
            )
            result = {"value": await probe(**options)}
        except Exception as error:
            traceback.print_exc()
            cause = str(error) if isinstance(error, WrongResult) else f"{type(error).__name__}: {error}"
            result = {"error": " ".join(cause.split())[:200]}
        print(json.dumps(result), file=results)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
