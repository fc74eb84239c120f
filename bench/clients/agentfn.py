from agentfn import EventYield, LLMChunkArriveEvent, OpenAICompatible, llm_chat
from bench.script import INSTRUCTIONS, KEY, MODEL


class Client:
    history = list

    def __init__(self, url, tool, **options):
        async def agent(message: str, history: list | None = None): ...

        agent.__doc__ = INSTRUCTIONS
        self.agent = llm_chat(OpenAICompatible(KEY, MODEL, url), [tool], stream=True, **options)(agent)

    async def ask(self, prompt, history):
        pieces = []
        async for output in self.agent(prompt, history):
            if isinstance(output, EventYield) and isinstance(output.event, LLMChunkArriveEvent):
                pieces.append(output.event.delta)
        return "".join(pieces)
