"""A coding agent for the project in the current directory. It goes on where it left off, after a crash too.

agentfn chat --agent coding_agent.py:coder --model openai/gpt-6-sol "Fix the failing test, and commit."
"""

from agentfn import CodingToolset, llm_chat

kit = CodingToolset(".")


@llm_chat("local", toolkit=kit.toolset, self_reference_key="coder", max_tool_calls=2000, stream=True)
async def coder(message: str):
    """You work on the user's project. Keep a plan, make small edits, and run the tests before you commit."""


if __name__ == "__main__":
    raise SystemExit(__doc__)
