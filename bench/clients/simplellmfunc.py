"""The SimpleLLMFunc package itself: agentfn, with its paths of that name, is not in this environment."""

import json
from pathlib import Path

import SimpleLLMFunc
from bench.script import INSTRUCTIONS, KEY, MODEL
from SimpleLLMFunc.hooks import EventYield, LLMChunkArriveEvent

UNTHROTTLED = {"rate_limit_capacity": 10**9, "rate_limit_refill_rate": 10**9}


class Client:
    history = list

    def __init__(self, url, tool):
        async def agent(message: str, history: list | None = None): ...

        agent.__doc__ = INSTRUCTIONS
        entry = {"model_name": MODEL, "api_keys": [KEY], "base_url": url, **UNTHROTTLED}
        Path("provider.json").write_text(json.dumps({"bench": [entry]}))
        model = SimpleLLMFunc.OpenAICompatible.load_from_json_file("provider.json")["bench"][MODEL]
        toolkit = [SimpleLLMFunc.tool(name=tool.__name__, description=tool.__doc__)(tool)]
        self.agent = SimpleLLMFunc.llm_chat(llm_interface=model, toolkit=toolkit, stream=True)(agent)

    async def ask(self, prompt, history):
        pieces = []
        async for output in self.agent(prompt, history):
            if isinstance(output, EventYield) and isinstance(output.event, LLMChunkArriveEvent):
                for choice in output.event.chunk.choices:
                    pieces.append(choice.delta.content or "")
        return "".join(pieces)
