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
    """The command in a message, if any. Other text that starts with a slash goes to the agent."""
    return _COMMANDS.get(message.strip().lower())
