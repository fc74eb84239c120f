from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, HumanMessage, convert_to_messages
from langchain_openai import ChatOpenAI

from bench.script import INSTRUCTIONS, KEY, MODEL


class Client:
    history = staticmethod(convert_to_messages)

    def __init__(self, url, tool):
        model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY)
        self.agent = create_agent(model, tools=[tool], system_prompt=INSTRUCTIONS)

    async def ask(self, prompt, history):
        pieces = []
        state = {"messages": [*history, HumanMessage(prompt)]}
        async for message, _ in self.agent.astream(state, stream_mode="messages"):
            if isinstance(message, AIMessageChunk):
                pieces.append(message.content)
        return "".join(pieces)
