"""Runs and checks a page of the manual: `python run_page.py PAGE.md`, in an empty directory.

The page's Python blocks run in order in one namespace, and may await at the top level. Every agent
talks to a ScriptedModel that says "OK". Comments on the lines above a block change how it is used:

    <!-- replies: Call("add", a=1, b=2), "3" -->   the model's script, before the "OK"s; all must be used
    <!-- errors: "add: Too large..." -->           the errors that must happen; any other fails the page
    <!-- file: name -->                            the block, in any language, is saved as that file
    <!-- run -->                                   the shell block is run; a server gives it any replies
    <!-- live -->                                  the block needs a real server; a live test runs it

An error is a tool's name and its message. A failed fork is named `fork`, and a failed cell that the
example runs itself is named `execute`.

What a block prints must stand in the next block, whose language is `output`. There and in an error,
`...` stands for any text within a line, and a line of only `...` for any number of lines.
"""

import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
import tempfile
import traceback
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import agentfn
from agentfn import testing

BLOCK = re.compile(r"^((?:<!--[^\n]*-->\n)*)```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DIRECTIVE = re.compile(r"<!-- *(\w*):? *(.*?) *-->")


class Block(NamedTuple):
    line: int
    directives: dict
    language: str
    code: str

    @property
    def runs(self):
        return "run" in self.directives or (
            self.language == "python" and not self.directives.keys() & {"file", "live"}
        )

    def listed(self, directive):
        return eval(f"[{self.directives.get(directive, '')}]", vars(agentfn) | vars(testing))


def read(page):
    text = Path(page).read_text()
    return [
        Block(text.count("\n", 0, found.start(2)) + 1, dict(DIRECTIVE.findall(found[1])), found[2], found[3])
        for found in BLOCK.finditer(text)
    ]


def blocks(page):
    """`(first directive, its argument, language, code)` for each block, for the tests that run one."""
    return [(*next(iter(b.directives.items()), ("", "")), b.language, b.code) for b in read(page)]


def matches(stated, text):
    if not stated.replace("...", "").strip():
        return stated == text  # wildcards alone would accept anything
    lines = (
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in stated.splitlines()
    )
    return bool(re.fullmatch("".join(lines), "".join(f"{line.rstrip()}\n" for line in text.splitlines())))


@contextmanager
def watch_errors():
    """Gives a list of the errors so far. Events are caught as they are made, since an example may
    skip them, and those of an agent that a tool merely calls reach no stream."""
    errors = []

    def watch(kind, describe):
        make = kind.__init__

        def make_and_note(event, **fields):
            make(event, **fields)
            errors.extend(filter(None, [describe(event)]))

        return patch.object(kind, "__init__", make_and_note)

    def failed_fork(event):
        return event.event_name == "selfref_fork_error" and f"fork: {event.data['error_message']}"

    execute = agentfn.PyRepl.execute

    async def execute_and_note(*args, **kwargs):
        result = await execute(*args, **kwargs)
        if not result["success"]:
            errors.append(f"execute: {result['error']}")
        return result

    with (
        watch(agentfn.ToolCallErrorEvent, lambda event: f"{event.tool_name}: {event.error_message}"),
        watch(agentfn.CustomEvent, failed_fork),
        patch.object(agentfn.PyRepl, "execute", execute_and_note),
    ):
        yield errors


def error_faults(expected, errors):
    """In any order, because the calls of a batch run at the same time."""
    errors = [" ".join(error.split()) for error in errors]
    for stated in expected:
        if found := next((error for error in errors if matches(stated, error)), None):
            errors.remove(found)
        else:
            yield f"an expected error did not happen: {stated}"
    yield from (f"an unexpected error: {error}" for error in errors)


@contextmanager
def capture_output():
    """Gives a function that takes what has been printed, by subprocesses too."""
    with tempfile.TemporaryFile(buffering=0) as file:
        os.dup2(file.fileno(), sys.stdout.fileno())

        def take():
            sys.stdout.flush()
            file.seek(0)
            printed = file.read().decode()
            file.seek(0)
            file.truncate()
            return printed

        yield take


def compiled(block):
    return compile(block.code, f"<block at line {block.line}>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def run_commands(code, replies):
    """Gives how many replies were used. Other processes get them from a server."""
    from support.providers.server import Say, Server

    with closing(Server()) as server:
        server.script(
            *(each if isinstance(each, str) else Say(calls=[(each.name, each.arguments)]) for each in replies)
        )
        subprocess.run(["bash", "-ec", code], check=True, env=os.environ | {"OPENAI_BASE_URL": server.url})
        return len(server.requests)


def run(block, stated, runner, take_output):
    """Run one block, and yield what is wrong with it."""
    replies = block.listed("replies")
    model = testing.ScriptedModel(*replies, lambda request: "OK")
    served = 0
    with watch_errors() as errors, testing.use_model(model):
        try:
            if "run" in block.directives:
                served = run_commands(block.code, replies)
            elif inspect.iscoroutine(pending := eval(compiled(block), vars(sys.modules["__main__"]))):
                runner.run(pending)
        except (Exception, SystemExit):
            yield f"it raised:\n{traceback.format_exc()}"
    yield from error_faults(block.listed("errors"), errors)
    if unused := replies[len(model.requests) + served :]:
        yield f"scripted replies were never used: {unused}"
    if not matches(stated, printed := take_output()):
        yield f"it printed:\n{printed}\nbut the page states:\n{stated or 'nothing'}"


def check(block, before, after, runner, take_output):
    """Use a block as its directives say, and yield what is wrong with it."""
    usable = {"run", "replies", "errors"} if block.runs else {"file", "live"}
    if unusable := block.directives.keys() - usable:
        yield f"these directives mean nothing here: {sorted(unusable)}"
    elif block.runs:
        yield from run(block, after.code if after and after.language == "output" else "", runner, take_output)
    elif block.language == "output" and not (before and before.runs):
        yield "this output follows no block that runs"
    elif name := block.directives.get("file"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(block.code)
    elif block.language == "python":
        compiled(block)


def main(page):
    # A reader's environment is activated, so an example's `python` is the one with the packages.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    sys.path[:0] = os.getcwd(), str(Path(__file__).parents[2])
    found = read(page)
    with asyncio.Runner() as runner, testing.block_real_models(), capture_output() as take_output:
        for before, block, after in zip([None, *found], found, [*found[1:], None], strict=False):
            if faults := list(check(block, before, after, runner, take_output)):
                sys.exit("\n".join(f"{page}:{block.line}: {fault}" for fault in faults))


if __name__ == "__main__":
    import run_page  # a copy of this module, which the page's names cannot overwrite

    run_page.main(sys.argv[1])
