"""Agents, tools, hooks and scripted replies that tests of several areas share."""

import json
from decimal import Decimal

from agentfn import LATER, Context, Hooks, LLMUsage, Tool, llm_chat
from agentfn.messages.wire import PromptTokensDetails
from agentfn.testing import Call, Reply, ScriptedModel
from support.helpers import make_agent

FORK = "f = runtime.selfref.fork; f.spawn('sub'); print(*(r['response'] for r in f.gather_all().values()))"


def expert_on(model, decorator=llm_chat, **options):
    @decorator(model, **options)
    async def expert(question: str):
        """Know about {topic} for {tenant}."""

    return expert


def whose(ctx: Context):
    return str(ctx.deps)


def is_summary_request(messages):
    return messages[0]["content"].startswith("Summarise")


def tokens(request):
    return len(json.dumps([request.messages, request.tools])) // 4


def chatter(turns):
    return [
        {"role": role, "content": f"{role} {n} " + "x" * 400}
        for n in range(turns)
        for role in ("user", "assistant")
    ]


SECRET = "4111-1111"


def hook(**methods):
    """A `Hooks` object whose methods take no `self`."""
    return type("Mine", (Hooks,), {name: staticmethod(method) for name, method in methods.items()})()


class Hide(Hooks):
    def on_message(self, ctx, message):
        return json.loads(json.dumps(message).replace(SECRET, "[card]"))

    async def around_tool(self, ctx, call, run):
        try:
            result = await run()
        except Exception as failure:
            raise RuntimeError(str(failure).replace(SECRET, "[card]")) from failure
        if isinstance(result, dict):
            result["card"] = "[card]"
            return result
        return result.replace(SECRET, "[card]")


ERASE = Call("erase", path="home")
LOCATE = Tool("locate", "Find the user.", parameters={"type": "object", "properties": {}}, external=True)


def pausing(memory, model, *tools, **options):
    model = model if isinstance(model, ScriptedModel) else ScriptedModel(*model)
    options = {"approve": LATER, "self_reference_key": "ann"} | options
    return make_agent(model, *tools, self_reference=memory, **options)


def all_given(result, answer):
    return {call.id: answer for call in result.pending}


def contents(history):
    return [message["content"] for message in history]


PRICES = {"input": 2, "output": 10, "cached_input": 0.2}
USAGE = LLMUsage(1000, 100, 1100, PromptTokensDetails(cached_tokens=500))
COST = Decimal("0.0021")


def priced(*replies, prices=PRICES, **options):
    lines = (Reply(calls=[r], usage=USAGE) if isinstance(r, Call) else Reply(r, usage=USAGE) for r in replies)
    return ScriptedModel(*lines, prices=prices, **options)


def system_of(request):
    return request.messages[0]["content"]


def tools_of(request):
    return [each["function"]["name"] for each in request.tools or ()]
