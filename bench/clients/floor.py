"""The least that does the job: aiohttp and msgspec, with no events, validation, retries or time-outs."""

import aiohttp
import msgspec

from bench.script import INSTRUCTIONS, KEY, MODEL


class Function(msgspec.Struct):
    name: str = ""
    arguments: str = ""


class Call(msgspec.Struct):
    index: int
    function: Function
    id: str = ""


class Delta(msgspec.Struct):
    content: str | None = None
    tool_calls: list[Call] | None = None


class Choice(msgspec.Struct):
    delta: Delta


class Chunk(msgspec.Struct):
    choices: list[Choice]


decode = msgspec.json.Decoder(Chunk).decode


class Client:
    history = list

    def __init__(self, url, tool):
        self.url, self.tool = f"{url}/chat/completions", tool
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers)
        schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
        tools = [{"type": "function", "function": {"name": tool.__name__, "parameters": schema}}]
        self.fields = {"model": MODEL, "tools": tools, "stream": True}

    async def ask(self, prompt, history):
        messages = [
            {"role": "system", "content": INSTRUCTIONS},
            *history,
            {"role": "user", "content": prompt},
        ]
        while True:
            text, calls = await self._reply(messages)
            if not calls:
                return text
            messages.append({"role": "assistant", "tool_calls": calls})
            for call in calls:
                result = await self.tool(**msgspec.json.decode(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    async def _reply(self, messages):
        pieces, drafts, rest = [], {}, b""
        body = msgspec.json.encode({**self.fields, "messages": messages})
        async with self.session.post(self.url, data=body) as response:
            while received := await response.content.readany():
                *events, rest = (rest + received).split(b"\n\n")
                for event in events:
                    if event != b"data: [DONE]":
                        delta = decode(event[6:]).choices[0].delta
                        if delta.content:
                            pieces.append(delta.content)
                        for call in delta.tool_calls or ():
                            drafts.setdefault(call.index, []).append(call)
        return "".join(pieces), [_joined(parts) for parts in drafts.values()]


def _joined(parts):
    function = {"name": parts[0].function.name, "arguments": "".join(p.function.arguments for p in parts)}
    return {"id": parts[0].id, "type": "function", "function": function}
