"""The turns of a chat with a person, what carries over from one to the next, and the commands."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Protocol

from agentfn.agents.chat import ChatAgent
from agentfn.agents.inbox import Inbox
from agentfn.agents.prompt import user_content
from agentfn.events.base import ReActEvent
from agentfn.loop.controls.abort import AbortSignal
from agentfn.messages.history import MessageList
from agentfn.ui.chat.questions import Person, Questions
from agentfn.ui.chat.speakers import AgentSpeaker, Partner, Speaker, Turn
from agentfn.ui.chat.wrapper import WrapperSpeaker
from agentfn.view.parts import Added, Changed, Part
from agentfn.view.terminal import Ended, Shown, TerminalFolder

HELP = """\
/help   Show this.
/clear  Start a new conversation.
/exit   Leave."""
CLEARED = "A new conversation has begun."

_COMMANDS = {"/help": "help", "/clear": "clear", "/exit": "exit", "/quit": "exit"}


def command_in(message: str) -> str | None:
    """The command in a message, if any. Other text that starts with a slash goes to the agent."""
    return _COMMANDS.get(message.strip().lower())


class Keeper(Protocol):
    """Saves a conversation that has no memory of its own."""

    async def save(self, history: MessageList) -> None: ...

    def start_anew(self) -> None: ...


class Conversation:
    def __init__(
        self,
        partner: Partner,
        arguments: Mapping[str, Any] | None = None,
        call_options: Mapping[str, Any] | None = None,
        use_history: bool = True,
        keeper: Keeper | None = None,
        attach: Callable[[str], Any] = str,
    ) -> None:
        """`attach` turns the typed text into the agent's message, for example by adding files."""
        kind = AgentSpeaker if isinstance(partner, ChatAgent) else WrapperSpeaker
        keywords = {**(arguments or {}), **(call_options or {})}
        self.speaker: Speaker = kind(partner, keywords, use_history, lambda c: self.questions.verdict(c))
        self.questions = Questions(self.speaker.name, self.speaker.tools)
        self.model_name = self.speaker.model.model_name if self.speaker.model else self.speaker.name
        self.running = False
        self.context_tokens = self._earlier_tokens = 0
        self.tokens = 0
        """Tokens that the conversation has used, including forks and compaction."""
        self._cost: Decimal | None = Decimal()
        self._unpriced: list[Ended] = []
        self._keeper, self._attach = keeper, attach
        self._signal, self._inbox = AbortSignal(), Inbox()

    @property
    def cost(self) -> Decimal | None:
        """The cost of the ended turns, or None if one has no price. Prices are loaded on first read."""
        while self._unpriced:
            cost = self._unpriced.pop().cost()
            self._cost = None if self._cost is None or cost is None else self._cost + cost
        return self._cost

    @property
    def is_aborted(self) -> bool:
        return self._signal.is_aborted

    def may_ask(self, call: Part) -> bool:
        return self.speaker.person_approves and self.questions.may_ask(call)

    def steer(self, message: str) -> bool:
        """Add a message to the running turn. False if there is none that would answer it."""
        return self.running and self.speaker.takes_inbox and not self.is_aborted and self._inbox.send(message)

    def abort(self, reason: str = "stopped by the user") -> None:
        self._signal.abort(reason)

    async def clear(self) -> None:
        await self.speaker.clear()
        self.context_tokens = 0
        if self._keeper:
            self._keeper.start_anew()

    async def run_turn(self, words: str, person: Person) -> None:
        def take(event: ReActEvent) -> None:
            person.observe(event)
            for change in folder.changes(event):
                self._count(change)
                person.show(change)
                self.questions.note(change)

        folder = TerminalFolder(user_content({"message": (message := self._attach(words))}))
        person.show(Added(folder.view.parts[0]))
        self._earlier_tokens, self._signal, self._inbox = self.tokens, AbortSignal(), Inbox()
        self.running = True
        try:
            with self.questions.put_to(person, folder):
                await self.speaker.run(Turn(message, self._signal, self._inbox, folder, take))
        finally:
            self.running = False
            if self._keeper and self.speaker.history and not self.speaker.has_memory:
                await self._keeper.save(self.speaker.history)

    def _count(self, change: Shown) -> None:
        match change:
            case Added(Part(kind="step", pane="") as step) if not self.speaker.model:
                self.model_name = step.details["model"] or self.model_name
            case Changed(Part(kind="step" | "note", details={"usage": {"total_tokens": tokens}}) as part):
                self.tokens += tokens
                if part.kind == "step" and not part.pane:
                    self.context_tokens = tokens
            case Ended(usage=usage) if usage:
                # The turn's total replaces our running count, because it includes failed attempts.
                self.tokens = self._earlier_tokens = self._earlier_tokens + usage.total_tokens
                self._unpriced.append(change)
