"""One set of options for the decorators and `using`, and request fields apart from them."""

import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import pytest

from agentfn import (
    AbortSignal,
    BackgroundAgent,
    ConfigError,
    Context,
    Hooks,
    Inbox,
    Limits,
    OpenAICompatible,
    Quota,
    SelfReference,
    llm_chat,
    llm_function,
    tool,
)
from agentfn.testing import Call, ScriptedModel
from support.helpers import add, make_agent
from support.paths import ROOT
from support.scenes import system_of, tools_of

PASSWORD = "postgres://shop:hunter2-hunter2@db"


@dataclass
class Deps:
    url: str


def by_decorator(decorator, model, **options):
    @decorator(model, **options)
    async def clerk(message: str):
        """Help."""

    return clerk


def by_using(decorator, model, **options):
    return by_decorator(decorator, model).using(**options)


@pytest.fixture(params=[by_decorator, by_using])
def give(request):
    return request.param


@pytest.fixture(params=[llm_chat, llm_function])
def decorator(request):
    return request.param


async def ask(agent):
    return (await agent.run("go")).response if hasattr(agent, "run") else await agent("go")


COMMON = {
    "name": "desk",
    "fields": {},
    "stream": True,
    "toolkit": [add],
    "max_tool_calls": None,
    "too_long_to_file": True,
    "output_retries": 0,
    "output_mode": "prompt",
    "deps": Deps(PASSWORD),
    "user_id": "ann",
    "quota": Quota(tokens=10**6, store=SelfReference(":memory:")),
    "hooks": [Hooks()],
    "limits": Limits(tokens=10**6),
    "approve": bool,
    "ask": bool,
    "answers": None,
    "abort_signal": AbortSignal(),
    "instructions": "Help {whom}.",
    "template_params": {"whom": "Ann"},
    "self_reference_key": None,
    "inbox": Inbox(),
    "enable_event": None,
}
OWN = {
    llm_chat: {
        "self_reference": None,
        "auto_compact": False,
        "handoffs": [],
        "return_mode": "text",
        "strict_signature": True,
        "output_type": None,
    },
    llm_function: {"system_prompt_template": None, "user_prompt_template": "{parameters}"},
}


async def test_every_option_works_in_both_places_and_none_is_sent(decorator, give):
    model, options = ScriptedModel("ok"), COMMON | OWN[decorator]
    with pytest.raises(TypeError) as raised:
        by_using(decorator, model, unknown=1)
    assert str(raised.value).partition("options are ")[2].split(", ") == sorted(
        [*options, "model", "llm_interface"]
    )
    assert await ask(give(decorator, model, **options)) == "ok"
    (request,) = model.requests
    assert (request.fields, request.stream, tools_of(request)) == ({}, True, ["add"])
    assert "Help Ann." in system_of(request)


async def test_deps_reach_a_tool_and_never_the_provider(decorator, give, server):
    def database(ctx: Context[Deps]) -> bool:
        return ctx.deps.url == PASSWORD

    model = ScriptedModel(Call("database"), lambda request: request.messages[-1]["content"])
    assert await ask(give(decorator, model, toolkit=[database], deps=Deps(PASSWORD))) == "true"
    await ask(give(decorator, server.script("ok").model(), deps=Deps(PASSWORD)))
    assert server.sent.keys() <= {"model", "messages", "stream"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": 3}, "name must be text, not 3"),
        ({"name": "a/b"}, "name must be 1 to 64 letters"),
        ({"name": ""}, "name must be 1 to 64 letters"),
        ({"stream": "yes"}, "stream must be True or False, not 'yes'"),
        ({"instructions": 3}, "instructions must be text or a function"),
        ({"template_params": "x"}, "template_params must be"),
        ({"toolkit": "add"}, "toolkit must be a list"),
        ({"hooks": [print]}, "Hooks subclasses"),
        ({"hooks": [{"url": PASSWORD}]}, "Hooks subclasses, not dict"),
        ({"handoffs": [add]}, "@llm_chat agents"),
        ({"handoffs": "never"}, "@llm_chat agents"),
        ({"output_type": {"type": "json"}}, "output_type must be a type"),
        ({"limits": 3}, "must be a Limits"),
        ({"limits": {"tokens": 3}}, "must be a Limits"),
        ({"self_reference": PASSWORD}, "must be a SelfReference, not str"),
        ({"max_tool_calls": -1}, "whole number"),
        ({"output_retries": True}, "whole number"),
        ({"return_mode": "txt"}, "'text', 'raw' or 'native', not 'txt'"),
        ({"fields": [("a", 1)]}, "fields must be a dict"),
        ({"fields": {"api_key": "x"}}, "belongs to the model"),
        ({"fields": {"user": Deps(PASSWORD)}}, "user must be JSON data, and it holds a Deps"),
        ({"fields": {"metadata": {"a": [Decimal(1)]}}}, "holds a Decimal"),
        ({"fields": {"temperature": float("nan")}}, "holds nan"),
        ({"fields": {"tools": []}}, "may replace tools"),
        *(
            ({"fields": fields}, f"may replace {name}")
            for name in ("model", "messages", "input", "stream")
            for fields in ({name: "x"}, {"extra_body": {name: "x"}})
        ),
        ({"system_prompt_template": "x"}, "option.*system_prompt_template|system_prompt_template.*option"),
        ({"_approve": None}, "option _approve|_approve is not an option"),
    ],
)
def test_a_wrong_value_is_a_type_error_that_quotes_no_secret(give, options, words):
    with pytest.raises(TypeError, match=words) as raised:
        give(llm_chat, ScriptedModel(), **options)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"temperature": 0}, TypeError, "no option temperature.*fields"),
        ({"self_reference_key": ""}, ConfigError, "a memory key is text"),
        ({"model": "nobody/x"}, ConfigError, "not a model name"),
        ({"model": None}, TypeError, "a model is a name"),
        ({"output_type": int, "return_mode": "raw"}, ConfigError, "no place for the value"),
    ],
)
def test_what_else_using_refuses(options, error, words):
    with pytest.raises(error, match=words):
        make_agent(ScriptedModel()).using(**options)


def test_what_else_a_decorator_refuses(decorator):
    model, endless = ScriptedModel(), []
    endless.append(endless)
    for args, keywords, words in [
        ((), {"model": "openai/dear"}, "model is given twice"),
        (([add],), {"toolkit": []}, "toolkit is given twice"),
        ((), {"seed": 1, "fields": {"seed": 2}}, "seed is given twice"),
        ((None,) * 8, {}, "by position"),
        ((), {"dpes": Deps(PASSWORD)}, "JSON data"),
        ((), {"on_token": print}, "JSON data"),
        ((), {"metadata": endless}, "levels"),
        ((), {"hoks": [Hooks()]}, "Did you mean hooks"),
        ((), {"deps_type": dict}, "deps="),
    ]:
        with pytest.raises(TypeError, match=words):
            decorator(model, *args, **keywords)


def test_a_typed_function_refuses_a_chat_agent_s_options(give):
    for name, value in OWN[llm_chat].items():
        with pytest.raises(TypeError, match=name):
            give(llm_function, ScriptedModel(), **{name: value})
    with pytest.raises(TypeError, match="no memory"):
        give(llm_function, ScriptedModel(), self_reference_key="ann")


async def test_a_provider_s_field_with_an_option_s_name_goes_in_fields(decorator, give):
    model = ScriptedModel("ok")
    fields = {"name": "a", "instructions": "b", "hooks": [{"url": "c"}], "logit_bias": {50256: -100}}
    await ask(give(decorator, model, fields=fields, name="desk"))
    assert model.requests[0].fields == fields


async def test_keywords_and_fields_add_up(decorator):
    model = ScriptedModel("ok")
    await ask(
        by_decorator(decorator, model, seed=1, top_p=1, fields={"user": "a"}).using(fields={"top_p": 0})
    )
    assert model.requests[0].fields == {"seed": 1, "top_p": 0, "user": "a"}


async def test_neither_a_hook_nor_a_model_s_own_fields_may_replace_the_model(server):
    class Swap(Hooks):
        def before_model(self, ctx, request):
            request.fields["model"] = "dear"

    with pytest.raises(TypeError, match="may replace model"):
        await make_agent(server.model(), hooks=[Swap()]).run("go")
    with pytest.raises(TypeError, match="may replace model"):
        await server.model().chat(messages=[], extra_body={"model": "dear"})
    with pytest.raises(ConfigError, match=r"api_params.*may replace model"):
        OpenAICompatible("key", "cheap", server.url, api_params={"model": "dear"})
    assert server.requests == []


async def test_a_renamed_function_keeps_its_memory_and_its_runs_under_its_name(give):
    memory, model = SelfReference(":memory:"), ScriptedModel("one", "two")

    @llm_chat(model, self_reference=memory)
    async def desk(message: str): ...

    await BackgroundAgent(desk).run("first", _run_id="earlier")
    renamed = BackgroundAgent(give(llm_chat, model, name="desk", self_reference=memory))
    assert await renamed.status("earlier") == "completed"
    result = await renamed.run("second")
    assert (len(result.messages), result.agent_name, memory.list_history_keys()) == (4, "desk", ["desk"])


async def test_the_name_is_the_agent_s_as_a_tool_and_as_a_hand_off_s_target(decorator, give):
    inner = give(decorator, ScriptedModel(), name="expert")

    @decorator(ScriptedModel())
    @tool(timeout=5)
    def clerk(message: str): ...

    @decorator(ScriptedModel(), name="other")
    @tool(name="chosen")
    def named(message: str): ...

    tools = inner, clerk.using(name="second"), clerk, named
    model, target = ScriptedModel("ok"), give(llm_chat, ScriptedModel(), name="billing")
    await make_agent(model, *tools, handoffs=[target]).run("go")
    assert tools_of(model.requests[0]) == ["expert", "second", "clerk", "chosen", "transfer_to_billing"]


async def test_a_run_s_setup_cannot_rename_its_agent():
    agent = make_agent(ScriptedModel(), self_reference=SelfReference(":memory:"))
    with pytest.raises(ConfigError, match="setup cannot give name"):
        await BackgroundAgent(agent, setup=lambda data: {"name": "other"}).run("go")


def test_the_decorators_signatures_are_those_of_the_declared_options():
    command = [sys.executable, ROOT / "scripts/decorator_signatures.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
