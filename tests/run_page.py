"""Runs a page of the manual: `python run_page.py PAGE.md`, in an empty directory.

The page's Python blocks run in order in one namespace, and may await at the top level. Every agent
talks to a ScriptedModel that says "OK". A comment on the line above a block changes how it is used:

    <!-- replies: Call("add", a=1, b=2), "3" -->   the model's script, before the "OK"s
    <!-- file: name -->                            the block, in any language, is saved as that file
    <!-- run -->                                   the shell block is run
    <!-- live -->                                  the block needs a real server; a live test runs it
"""

import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import agentfn
from agentfn import testing

BLOCK = re.compile(r"^(?:<!-- (\w+):? ?([^\n]*?) ?-->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """`(directive, argument, language, code)` for each block."""
    return BLOCK.findall(Path(page).read_text())


def main(page):
    namespace = vars(sys.modules["__main__"])
    # A reader's environment is activated, so an example's `python` is the one with the packages.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    sys.path.insert(0, os.getcwd())
    with asyncio.Runner() as runner, testing.block_real_models():
        for directive, argument, language, code in blocks(page):
            if directive == "file":
                Path(argument).parent.mkdir(parents=True, exist_ok=True)
                Path(argument).write_text(code)
            elif directive == "run":
                subprocess.run(["bash", "-ec", code], check=True)
            elif language == "python":
                compiled = compile(code, f"<{page}>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if directive == "live":
                    continue
                names = vars(agentfn) | vars(testing)
                replies = eval(f"[{argument}]", names) if directive == "replies" else []
                with testing.use_model(testing.ScriptedModel(*replies, lambda request: "OK")):
                    if inspect.iscoroutine(pending := eval(compiled, namespace)):
                        runner.run(pending)


if __name__ == "__main__":
    import run_page  # a copy of this module, which the page's names cannot overwrite

    run_page.main(sys.argv[1])
