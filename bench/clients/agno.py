from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent

from bench.script import INSTRUCTIONS, KEY, MODEL


class Client:
    def __init__(self, url, tool):
        model = OpenAIChat(id=MODEL, base_url=url, api_key=KEY)
        self.agent = Agent(model=model, tools=[tool], instructions=INSTRUCTIONS, telemetry=False)

    def history(self, messages):
        return [Message(**message) for message in messages]

    async def ask(self, prompt, history):
        pieces = []
        messages = [*history, Message(role="user", content=prompt)]
        async for event in self.agent.arun(messages, stream=True, stream_events=True):
            if isinstance(event, RunContentEvent):
                pieces.append(event.content or "")
        return "".join(pieces)
