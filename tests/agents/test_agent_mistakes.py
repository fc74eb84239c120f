"""Agents as people really set them up: bound with partial, given odd values, or with a keyword forgotten."""

import functools
from datetime import date

import pandas as pd
import pytest

from agentfn import ReactEndEvent, llm_chat, llm_function, tool
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent


def expert_on(model, decorator=llm_chat, **options):
    @decorator(model, **options)
    async def expert(tenant: str, question: str, tone: str = "calm"):
        """Know about {topic}."""

    return expert


@pytest.mark.parametrize(
    ("decorator", "options"), [(llm_chat, {}), (llm_chat, {"enable_event": False}), (llm_function, {})]
)
async def test_a_partial_of_an_agent_is_a_nested_agent(decorator, options):
    inner, outer = ScriptedModel("Green."), ScriptedModel(Call("expert", question="Which?"), "ok")
    expert = expert_on(inner, decorator, **options)
    bound = functools.partial(expert, "acme", tone="dry", _template_params={"topic": "tea"})
    outputs = await collect(make_agent(outer, bound)("go"))
    system, user = (message["content"] for message in inner.requests[0].messages)
    assert ("Know about tea." in system, user) == (True, "tenant: acme\nquestion: Which?\ntone: dry")
    assert list(outer.requests[0].tools[0]["function"]["parameters"]["properties"]) == ["question"]
    assert outputs.results == ["Green."]
    assert [event.origin.is_root for event in outputs.of(ReactEndEvent)] == [False, True]


async def test_two_partials_of_one_agent_can_be_named_apart():
    expert = expert_on(ScriptedModel(lambda request: request.messages[0]["content"]))
    tools = [
        tool(name=topic)(functools.partial(expert, "acme", _template_params={"topic": topic}))
        for topic in ("tea", "milk")
    ]
    model = ScriptedModel([Call("tea", question="?"), Call("milk", question="?")], "ok")
    assert (await collect(make_agent(model, *tools)("go"))).results == ["Know about tea.", "Know about milk."]


@pytest.mark.parametrize("decorator", [llm_chat, llm_function])
async def test_forgotten_template_values_give_a_warning(decorator):
    model = ScriptedModel("ok")
    expert = expert_on(model, decorator)
    with pytest.warns(UserWarning, match=r'has \{topic\}.*_template_params=\{"topic": \.\.\.\}'):
        await (expert.run if decorator is llm_chat else expert)("acme", "Which?")
    assert "Know about {topic}." in model.requests[0].messages[0]["content"]


async def test_other_braces_give_no_warning():
    @llm_chat(ScriptedModel("ok"))
    async def tutor(message):
        r"""Write \frac{a}{b}, x^{n}, ${HOME}, {{name}} and {"ok": true}."""

    assert (await tutor.run("go")).response == "ok"


@pytest.mark.parametrize(
    ("keyword", "value", "advice"),
    [
        ("retries", 3, "max_retries on the model"),
        ("deps_type", "Shop", "functools.partial"),
        ("system_prompt", "Be kind.", "docstring"),
        ("instrucions", "Be kind.", "Did you mean instructions"),
    ],
)
async def test_another_library_s_option_is_sent_with_a_warning(keyword, value, advice):
    model = ScriptedModel("ok")
    with pytest.warns(UserWarning, match=f"{keyword} is sent to the provider.*{advice}"):
        agent = make_agent(model, **{keyword: value})
    await agent.run("go")
    assert model.requests[0].fields[keyword] == value


async def test_an_argument_that_is_not_text_is_still_json():
    assert (await make_agent(ScriptedModel("ok")).run(date(2026, 1, 2))).messages[0][
        "content"
    ] == '"2026-01-02"'


async def test_an_argument_is_sent_whole():
    model = ScriptedModel("ok")
    await make_agent(model).run([pd.DataFrame({"n": range(100)}), iter("ab")])
    sent = model.requests[0].messages[1]["content"]
    assert ("[49],[50]" in sent, sent.endswith('["a","b"]]')) == (True, True)
