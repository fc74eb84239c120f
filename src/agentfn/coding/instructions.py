"""A project's AGENTS.md files: the root's for the prompt, and each deeper one when it is first needed."""

import os
import threading
from collections.abc import Hashable
from pathlib import Path

from agentfn.coding.matcher import with_lf
from agentfn.coding.project import Project, ProjectFile
from agentfn.errors import ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.messages.content import text_of
from agentfn.messages.jsontext import well_formed
from agentfn.tools.call_context import CallContext, running_call

NAME = "AGENTS.md"
MAX_CHARACTERS = 32_000


class Instructions:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._given: dict[tuple[Hashable, str], None] = {}
        """What the latest replies' calls have got. Their results are not in a history yet."""
        self._lock = threading.Lock()

    def for_prompt(self) -> str | None:
        return self._block(self._project.root, running_call.get() or CallContext())

    def new_for(self, real: Path, call: CallContext) -> list[str]:
        """Those below the root that apply to a file, unless the conversation has them as they are."""
        root = self._project.root
        if call.is_inner:  # code reads the result
            return []
        directories = [each for each in reversed(real.parents) if root in each.parents]
        blocks = [*filter(None, (self._block(directory, call) for directory in directories))]
        if not blocks:
            return []
        history = [*call.turn.transcript.settled] if isinstance(call, TurnCallContext) else []
        results = [text_of(message.get("content")) for message in history if message["role"] == "tool"]
        reply, new = call.caller().reply, []
        with self._lock:
            for block in blocks:
                if (reply, block) not in self._given and not any(block in result for result in results):
                    self._given[reply, block] = None
                    new.append(block)
            self._given = dict.fromkeys([*self._given][-100:])
        return new

    def _block(self, directory: Path, call: CallContext) -> str | None:
        if not os.path.isfile(directory / NAME):
            return None
        path = (directory / NAME).relative_to(self._project.root).as_posix()
        try:
            text = with_lf(well_formed(ProjectFile(self._project.file(path), path).text)).strip()
        except (ToolError, OSError) as error:
            return f"[{path} cannot be read: {getattr(error, 'strerror', error)}]"
        text = call.redactor.text(text) if call.redactor else text
        if len(text) > MAX_CHARACTERS:
            line = text.count("\n", 0, MAX_CHARACTERS) + 1
            text = f"{text[:MAX_CHARACTERS]}\n[Cut short. Read the rest with read_file, from line {line}.]"
        scope = path.removesuffix(NAME) or "the project"
        opening = f"Follow {path} in {scope}, unless the user or a nearer one says otherwise:"
        return (
            text
            and f"<agents_md>\n{opening}\n\n{text.replace('</agents_md', '&lt;/agents_md')}\n</agents_md>"
        )
