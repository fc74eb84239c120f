"""A coding agent with a REPL, file tools, memory and forks, which asks before it runs or writes anything.

python coding_agent.py "Use Python to find the 20th Fibonacci number."
"""

import asyncio
import os
import re
import sys
import textwrap
import threading

from agentfn import (
    AgentError,
    FileToolset,
    Limits,
    PyRepl,
    ReactEndEvent,
    ToolCallEndEvent,
    events_only,
    llm_chat,
)

repl = PyRepl(working_directory=".")
tools = [*repl.toolset, *FileToolset(".").toolset]
for tool in tools:
    tool.requires_approval = tool.name in ("execute_code", "sed", "echo_into")

one_question = threading.Lock()


def show(heading, text):
    """Control codes are spelt out, so that a model's text cannot drive the terminal or hide code."""
    shown = f"{heading}\n{textwrap.indent(str(text).rstrip(), '    ')}"
    hidden = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    print(re.sub(hidden, lambda code: ascii(code[0])[1:-1], shown), flush=True)


def ask(pending):
    with one_question:
        for name, value in pending.arguments.items():
            if value is not None:
                show(f"{pending.tool_name}, with {name}:", value)
        print("Allow? [y/N] ", end="", flush=True)
        # This thread may still be waiting after Ctrl+C. In input() it would hold a lock that exiting needs.
        return sys.stdin.buffer.raw.readline().strip().lower() == b"y"


@llm_chat(
    os.environ.get("AGENTFN_MODEL", "local"),
    toolkit=tools,
    self_reference_key="coder",
    approve=ask,
    limits=Limits(model_calls=50),
)
async def coder(message: str, history: list | None = None):
    """You work on the project in the current directory. Check your work by running it."""


async def main(task):
    async for event in events_only(coder(task)):
        who = event.origin.fork_id or "main"
        if isinstance(event, ToolCallEndEvent):
            show(f"[{who}] {event.tool_name} gave:", event.result)
        elif isinstance(event, ReactEndEvent) and event.final_response:
            show(f"[{who}] answers:", event.final_response)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        asyncio.run(main(" ".join(sys.argv[1:])))
    except KeyboardInterrupt:
        print("\nStopped. The next run continues from here.")
        sys.exit(130)
    except AgentError as error:
        sys.exit(str(error))
    finally:
        repl.close()
