"""What a person can type in place of a message, in the console and in the terminal UI."""

from typing import Literal

Command = Literal["help", "clear", "exit"]

HELP = """\
/help   Show this.
/clear  Start a new conversation.
/exit   Leave."""
CLEARED = "A new conversation has begun."

_COMMANDS: dict[str, Command] = {"/help": "help", "/clear": "clear", "/exit": "exit", "/quit": "exit"}


def command_in(message: str) -> Command | None:
    """Anything else goes to the agent, which may have commands of its own, or be asked about a path."""
    return _COMMANDS.get(message.strip().lower())
