"""The terminal UI under Textual's pilot at 80x24."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from textual.events import Paste

from agentfn.ui.app import ChatApp
from agentfn.ui.chat.conversation import Conversation


class Person:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def transcript(self):
        """The main pane's lines, those out of view too."""
        return ["".join(part.text for part in row).strip() for row in self.app.query_one("#main")._rows]

    async def enter(self, text):
        self.app.post_message(Paste(text))
        await self.pilot.pause()
        await self.press("enter")

    async def until(self, condition):
        for _ in range(3000):
            if condition():
                return
            await asyncio.sleep(0.02)
        pytest.fail(f"still waiting at:\n{self.screen}")

    async def sees(self, *texts, without=()):
        def shown(screen):
            return all(text in screen for text in texts) and not any(text in screen for text in without)

        await self.until(lambda: shown(self.screen))


IDLE = "Ctrl+Q quits"


@asynccontextmanager
async def chat(agent, title=None, hooks=(), first_message=None, **options):
    async with ChatApp(Conversation(agent, **options), title, hooks, first_message).run_test(
        size=(80, 24)
    ) as pilot:
        yield Person(pilot)
