from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from bench.script import INSTRUCTIONS, KEY, MODEL


class Client:
    history = list

    def __init__(self, url, tool):
        set_tracing_disabled(True)
        model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=KEY))
        self.agent = Agent(name="agent", instructions=INSTRUCTIONS, model=model, tools=[function_tool(tool)])

    async def ask(self, prompt, history):
        pieces = []
        run = Runner.run_streamed(self.agent, [*history, {"role": "user", "content": prompt}])
        async for event in run.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                pieces.append(event.data.delta)
        return "".join(pieces)
