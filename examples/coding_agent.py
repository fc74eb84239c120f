"""A coding agent with a REPL, file tools, memory and forks, which asks before it runs or writes anything.

python coding_agent.py "Use Python to find the 20th Fibonacci number."
"""

import asyncio
import os
import sys
import threading

from agentfn import FileToolset, Limits, PyRepl, ReactEndEvent, ToolCallEndEvent, events_only, llm_chat

repl = PyRepl(working_directory=".")
tools = [*repl.toolset, *FileToolset(".").toolset]
for tool in tools:
    tool.requires_approval = tool.name in ("execute_code", "sed", "echo_into")

one_question = threading.Lock()


def ask(pending):
    with one_question:
        return input(f"{pending.tool_name} {pending.arguments!r}\nAllow? [y/N] ").strip().lower() == "y"


@llm_chat(
    os.environ.get("AGENTFN_MODEL", "local"),
    toolkit=tools,
    self_reference_key="coder",
    approve=ask,
    limits=Limits(model_calls=50),
)
async def coder(message: str, history: list | None = None):
    """You work on the project in the current directory. Check your work by running it."""


async def main():
    async for event in events_only(coder(" ".join(sys.argv[1:]))):
        who = event.origin.fork_id or "main"
        if isinstance(event, ToolCallEndEvent):
            print(f"[{who}] {event.tool_name}: {event.result!r:.300}")
        elif isinstance(event, ReactEndEvent):
            print(f"[{who}] {event.final_response!r}")
    repl.close()


asyncio.run(main())
