"""What a model writes arrives as it was meant: the union's member that it chose, and every digit."""

import datetime
import json
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from functools import partial, reduce
from types import SimpleNamespace
from typing import Annotated, Any, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field, model_validator

from agentfn import (
    LATER,
    BackgroundAgent,
    ConfigError,
    PartialOutputEvent,
    PyRepl,
    SelfReference,
    Tool,
    llm_function,
    tool,
)
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.providers.server import Raw, Say
from support.tool_calls import definition, results_of


class Granted(BaseModel):
    reason: str


class Denied(BaseModel, extra="forbid", strict=True):
    reason: str


class Fined(BaseModel):
    reason: str
    amount: Decimal


@dataclass
class Open:
    type: str


@dataclass
class Shut:
    type: str


class Noted(TypedDict):
    reason: str


class Dated(TypedDict):
    reason: str
    day: datetime.date


class Case(BaseModel, strict=True):
    day: datetime.date
    verdict: Granted | Denied | None = None
    appeals: "list[Case]" = []


class Graded(Granted):
    grade: Literal["a", "b"]


class Sum(BaseModel):
    of: "list[Sum | Product]"


class Product(Sum):
    pass


Sum.model_rebuild()


class Counted(BaseModel):
    reason: int


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


Verdict = Granted | Denied
NO, NO_DATA = Denied(reason="late"), {"type": "Denied", "reason": "late"}
YES, YES_DATA = Granted(reason="late"), {"type": "Granted", "reason": "late"}
DAY = datetime.date(2026, 3, 1)
DIGITS = "1.234567890123456789"


def function_of(annotation, model, **options):
    @llm_function(model, **options)
    async def judge(case: str) -> annotation:
        """Judge."""

    return judge


async def argument_for(annotation, text):
    got = []

    def take(value: annotation):
        got.append(value)

    results = await results_of([take], Call("take", f'{{"value": {text}}}'))
    return got[0] if got else results[0]


@pytest.mark.parametrize(
    ("annotation", "written", "expected"),
    [
        (Verdict, NO_DATA, NO),
        (Verdict, YES_DATA, YES),
        (Verdict | None, None, None),
        (list[Verdict], [NO_DATA, YES_DATA], [NO, YES]),
        (dict[int, Verdict | int], {"1": NO_DATA, "2": 5}, {1: NO, 2: 5}),
        (tuple[Granted, Verdict], [{"reason": "late"}, NO_DATA], (YES, NO)),
        (Annotated[Verdict, Field(description="x")] | Fined, NO_DATA, NO),
        (
            Case,
            {"day": "2026-03-01", "appeals": [{"day": "2026-03-01", "verdict": NO_DATA}]},
            Case(day=DAY, appeals=[Case(day=DAY, verdict=NO)]),
        ),
        (Open | Shut, {"type_": "Shut", "type": "door"}, Shut("door")),
        (Granted | Fined, {"reason": "late"}, YES),
        (Granted | Counted, {"reason": 4}, Counted(reason=4)),
        (Sum | Product, {"type": "Sum", "of": [{"type": "Product", "of": []}]}, Sum(of=[Product(of=[])])),
        (Granted | Fined, {"reason": "late", "amount": 2}, Fined(reason="late", amount=2)),
        (Granted | Noted, {"type": "Noted", "reason": "late"}, {"reason": "late"}),
        (Noted | Granted, YES_DATA, YES),
        (Noted | Dated, {"reason": "late", "day": "2026-03-01"}, {"reason": "late", "day": DAY}),
        (Cat | Dog, {"kind": "dog"}, Dog()),
        (Verdict | dict[str, int], {"a": 1}, {"a": 1}),
    ],
)
async def test_an_answer_or_an_argument_is_the_member_that_the_model_names(annotation, written, expected):
    assert await function_of(annotation, ScriptedModel(json.dumps(written)))("x") == expected
    assert await argument_for(annotation, json.dumps(written)) == expected


@pytest.mark.parametrize(
    ("annotation", "written", "problem"),
    [
        (Verdict, {"reason": "late"}, 'say which it is, with "type": "Granted" or "type": "Denied"'),
        (Verdict, {"type": "Refused", "reason": "late"}, "say which it is"),
        (Verdict | Open, {"type": 4, "reason": "late"}, "say which it is"),
        (Cat | Dog, {}, 'say which it is, with "kind": "cat" or "kind": "dog"'),
        (list[Granted | Fined], [{"type": "Fined", "reason": "late"}], "0.amount: Field required"),
        (Granted | Fined, {"reason": "late", "amount": "much"}, "amount: Input should be a valid decimal"),
        (Granted | Graded, {"type": "Graded", "reason": "", "grade": "z"}, "grade: Input should be 'a'"),
        (Sum | Product, reduce(lambda inner, _: {"of": [inner]}, range(45), {"of": []}), "say which it is"),
    ],
)
async def test_a_member_is_never_guessed(annotation, written, problem):
    assert problem in await argument_for(annotation, json.dumps(written))


async def test_typed_dicts_that_nobody_could_tell_apart_are_refused():
    class Twin(TypedDict):
        reason: str

    with pytest.raises(ConfigError, match=r"Noted and Twin.*Literal"):
        await function_of(Noted | Twin, ScriptedModel("{}"))("x")


async def test_a_members_validator_runs_once():
    class Doubled(BaseModel):
        reason: str

        @model_validator(mode="after")
        def double(self):
            self.reason *= 2
            return self

    assert (await argument_for(Granted | Doubled, '{"type": "Doubled", "reason": "a"}')).reason == "aa"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "cerebras", "gemini"])
async def test_each_providers_schema_lets_the_model_say_which(hosts, server, provider):
    def members(schema):
        if isinstance(schema, dict) and "reason" in schema.get("properties", {}):
            yield schema
        elif isinstance(schema, dict | list):
            for inner in schema.values() if isinstance(schema, dict) else schema:
                yield from members(inner)

    def last_member(request):
        *_, last = members(request.json)
        return json.dumps(
            {"value": {n: last["properties"][n].get("const", "late") for n in last["required"]}}
        )

    server.script(last_member)
    outputs = await collect(make_agent(hosts.model(provider), output_type=Verdict)("go"))
    assert (outputs.text, outputs.of(PartialOutputEvent)[-1].partial) == (NO, NO_DATA)


def test_members_that_differ_get_no_name():
    def take(value: Granted | Open, price: Decimal | None): ...

    value, price = definition(take)["parameters"]["properties"].values()
    assert [[*member["properties"]] for member in value["anyOf"]] == [["reason"], ["type"]]
    assert [option["type"] for option in price["anyOf"]] == ["number", "string", "null"]
    assert price["anyOf"][0] == {"type": "number"}


async def test_a_model_is_told_which_member_a_tool_returns():
    def declared() -> dict[str, list[Verdict]]:
        return {"all": [NO, YES]}

    def undeclared():
        return Case(day=DAY, verdict=NO)

    judge = function_of(Verdict, ScriptedModel(json.dumps(NO_DATA)))
    calls = Call("declared"), Call("undeclared"), Call("judge", case="x")
    assert [*map(json.loads, await results_of([declared, undeclared, judge], *calls))] == [
        {"all": [NO_DATA, YES_DATA]},
        {"day": "2026-03-01", "verdict": NO_DATA, "appeals": []},
        NO_DATA,
    ]


async def test_a_model_is_told_which_member_an_argument_or_a_chats_answer_is():
    @llm_function(model := ScriptedModel("Sorry."))
    async def explain(verdict: Verdict, fine: Decimal):
        """Explain."""

    await explain(NO, Decimal(DIGITS))
    told = 'verdict: {"type":"Denied","reason":"late"}'
    assert model.requests[0].messages[1]["content"] == f'{told}\nfine: "{DIGITS}"'
    judge = make_agent(ScriptedModel(json.dumps(NO_DATA)), output_type=Verdict)
    assert json.loads(*await results_of([judge], Call("assistant", message="x"))) == NO_DATA


class Bill(BaseModel, strict=True):
    lines: dict[str, list[Decimal | None]]
    rate: float


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (Decimal, DIGITS, Decimal(DIGITS)),
        (Decimal, "12.50", Decimal("12.50")),
        (Decimal, "1.0", Decimal("1.0")),
        (Decimal, "1e400", Decimal("1e400")),
        (Decimal | str, DIGITS, Decimal(DIGITS)),
        (int, "9" * 40, 10**40 - 1),
        (int, "9007199254740993.0", 2**53 + 1),
        (int, "1e3", 1000),
        (tuple[Decimal, float], "[1, 1e-99999999999999999999]", (Decimal(1), 0.0)),
        (tuple[float, Decimal, Any], f"[{DIGITS}, {DIGITS}, 1.50]", (float(DIGITS), Decimal(DIGITS), 1.5)),
        (
            Bill,
            f'{{"lines": {{"a\nb": [null, {DIGITS}]}}, "rate": 0.10}}',
            Bill(lines={"a\nb": [None, Decimal(DIGITS)]}, rate=0.1),
        ),
        (Granted | Fined, f'{{"reason": "", "amount": {DIGITS}}}', Fined(reason="", amount=Decimal(DIGITS))),
    ],
)
async def test_a_number_keeps_its_digits(annotation, text, expected):
    assert repr(await function_of(annotation, ScriptedModel(text))("x")) == repr(expected)
    assert repr(await argument_for(annotation, text)) == repr(expected)


async def test_a_stored_run_gives_the_same_value(tmp_path):
    reply = f'{{"value": [{json.dumps(NO_DATA)}, {DIGITS}]}}'
    agent = make_agent(ScriptedModel(reply), output_type=tuple[Verdict, Decimal])
    runs = BackgroundAgent(agent, SelfReference(tmp_path / "runs.db"))
    assert (await collect(runs("go", _run_id="one"))).text == (NO, Decimal(DIGITS))
    assert (await collect(runs.attach("one"))).text == (NO, Decimal(DIGITS))


async def test_a_run_that_was_stored_without_the_members_name_still_opens(tmp_path):
    store, model = SelfReference(tmp_path / "runs.db"), ScriptedModel('{"value": {"reason": "late"}}')
    await collect(BackgroundAgent(make_agent(model, output_type=Granted | None), store)("go", _run_id="one"))
    later = BackgroundAgent(make_agent(model, output_type=Verdict), store)
    assert (await collect(later.attach("one"))).text == YES


def payer(paid, **options):
    @tool(**options)
    def pay(amount: Decimal, verdict: Verdict = YES) -> dict[str, Decimal]:
        paid.append((amount, verdict))
        return {"paid": amount}

    return pay


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_an_argument_is_exact_on_each_protocol(server, api, stream):
    paid, reply = [], Say(calls=[("pay", f'{{"amount": {DIGITS}}}')])
    if (api, stream) == ("anthropic", False):  # the test server would round it
        block = f'{{"type": "tool_use", "id": "a", "name": "pay", "input": {{"amount": {DIGITS}}}}}'
        body = f'{{"content": [{block}], "stop_reason": "tool_use"}}'
        reply = Raw([body.encode()], headers={"content-type": "application/json"})
    server.script(reply, "Paid.")
    result = await make_agent(server.model(api), payer(paid), stream=stream).run("go")
    assert (paid, result.messages[2]["content"]) == ([(Decimal(DIGITS), YES)], f'{{"paid":"{DIGITS}"}}')


async def test_claude_sees_its_earlier_arguments_as_it_wrote_them(server, monkeypatch):
    exact = SimpleNamespace(loads=partial(json.loads, parse_float="the number {}".format), dumps=json.dumps)
    monkeypatch.setattr("support.providers.server.json", exact)
    model = ScriptedModel(Call("pay", f'{{"amount": {DIGITS}}} {{"amount": {DIGITS}}}'), "Paid.")
    history = (await make_agent(model, payer([])).run("go")).messages
    await make_agent(server.script("Yes.").model("anthropic"), payer([])).run("Sure?", history)
    assert server.sent["messages"][1]["content"][0]["input"] == {"amount": f"the number {DIGITS}"}


async def test_arguments_are_the_same_after_a_pause(tmp_path):
    paid, call = [], Call("pay", f'{{"amount": {DIGITS}, "verdict": {json.dumps(NO_DATA)}}}')

    def agent(reply):
        memory = SelfReference(tmp_path / "memory.db")
        pay = payer(paid, requires_approval=True)
        return make_agent(ScriptedModel(reply), pay, approve=LATER, self_reference=memory)

    (pending,) = (await agent(call).run("go")).pending
    assert pending.arguments == {"amount": DIGITS, "verdict": NO_DATA}
    await collect(agent("Paid.").resume(_answers={pending.id: True}))
    assert paid == [(Decimal(DIGITS), NO)]


async def test_a_stored_call_with_a_ready_schema_has_plain_numbers_and_exact_whole_ones(tmp_path):
    call = Call("pay", '{"n": [9007199254740993.0, 1.2345678901234567890123e22, 12.50]}')
    pay = Tool("pay", "Pay.", parameters={"type": "object"}, external=True)
    runs = BackgroundAgent(make_agent(ScriptedModel(call), pay), SelfReference(tmp_path / "runs.db"))
    (pending,) = (await runs.run("go", _run_id="one")).pending
    assert repr(pending.arguments) == "{'n': [9007199254740993, 12345678901234567890123, 12.5]}"


async def test_a_cells_call_is_exact():
    paid = []
    code = f"from decimal import Decimal\ntools.pay(Decimal('{DIGITS}'), {NO_DATA}), tools.pay(10**30 + 1)"
    with closing(PyRepl(tools=[payer(paid)])) as repl:
        (result,) = await results_of(repl.toolset, Call("execute_code", code=code))
    assert (paid, DIGITS in result) == ([(Decimal(DIGITS), NO), (10**30 + 1, YES)], True)
