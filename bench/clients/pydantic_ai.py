from pydantic_ai import Agent
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    UserPromptPart,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from bench.script import INSTRUCTIONS, KEY, MODEL


class Client:
    def __init__(self, url, tool):
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=KEY))
        self.agent = Agent(model, instructions=INSTRUCTIONS, tools=[tool])

    def history(self, messages):
        return [
            ModelRequest([UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ModelResponse([TextPart(message["content"])])
            for message in messages
        ]

    async def ask(self, prompt, history):
        pieces = []
        async with self.agent.run_stream_events(prompt, message_history=history) as events:
            async for event in events:
                if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                    pieces.append(event.delta.content_delta)
                elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                    pieces.append(event.part.content)
        return "".join(pieces)
