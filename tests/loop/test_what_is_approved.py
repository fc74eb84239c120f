"""A call runs with the arguments that were shown, and only if its own agent's approver lets it."""

import itertools
import threading
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, computed_field
from pydantic.alias_generators import to_camel

from agentfn import LATER, SelfReference, llm_chat, tool
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent
from support.scenes import all_given, hook

numbers = itertools.count()


def new_slip():
    return f"slip {next(numbers)}"


class Parcel(BaseModel):
    weight: int = Field(alias="kg")
    label: str = Field(default_factory=new_slip)


async def across_a_pause(before, after, call):
    """What was shown, and the call's result once `after` has been deployed in place of `before`."""
    memory = SelfReference(":memory:")

    def agent(func, reply):
        marked = tool(name=call.name, requires_approval=True)(func)
        return make_agent(ScriptedModel(reply), marked, self_reference=memory, approve=LATER)

    paused = await agent(before, call).run("go")
    outputs = await collect(agent(after, "ok").resume(_answers=all_given(paused, True)))
    return paused.pending[0].arguments, outputs.results[0]


@pytest.mark.parametrize("hooked", [False, True])
async def test_a_made_up_default_is_the_same_for_the_rule_the_approver_the_hook_and_the_tool(hooked):
    seen = []

    @tool(requires_approval=lambda arguments: seen.append(arguments["slip"]) or True)
    def refund(slip: str = Field(default_factory=new_slip)):
        seen.append(slip)

    async def twice(ctx, call, run):
        seen.append(call.arguments["slip"])
        await run()
        return await run()

    agent = make_agent(
        ScriptedModel(Call("refund"), "ok"),
        refund,
        approve=lambda call: seen.append(call.arguments["slip"]) or True,
        hooks=[hook(around_tool=twice)] * hooked,
    )
    await agent.run("go")
    assert seen == seen[:1] * (5 if hooked else 3)


async def test_no_reader_can_alter_a_call_and_a_value_that_cannot_be_copied_still_arrives():
    def spoil(arguments):
        arguments["parcel"].weight = 0
        return True

    @tool(requires_approval=spoil)
    def send(parcel: Parcel, lock: Annotated[str, AfterValidator(lambda _: threading.Lock())]):
        return [parcel.weight, lock.locked()]

    model = ScriptedModel(Call("send", parcel={"kg": 2}, lock="x"), "ok")
    outputs = await collect(make_agent(model, send, approve=lambda call: spoil(call.arguments))("go"))
    assert outputs.results == ["[2,false]"]


async def test_made_up_defaults_outlast_a_pause_at_any_depth():
    def send(parcels: list[Parcel], tags: set[str], slip: str = Field(default_factory=new_slip)):
        return f"{parcels[0].weight} {parcels[0].label} {slip} {len(tags)}"

    shown, result = await across_a_pause(send, send, Call("send", parcels=[{"kg": 2}], tags=[*"abc"]))
    assert result == f"2 {shown['parcels'][0]['label']} {shown['slip']} 3"


@dataclass
class Stamp:
    mark: str = field(init=False, default_factory=new_slip)


class Order(BaseModel, alias_generator=to_camel):
    slip_number: str = Field(default_factory=new_slip)
    the_stamp: Stamp = Field(default_factory=Stamp)

    @computed_field
    def seen_at(self) -> str:
        return new_slip()


async def test_aliases_and_computed_fields_do_not_keep_an_approved_call_from_running():
    def place(order: Order):
        return order.slip_number

    shown, result = await across_a_pause(place, place, Call("place", order={}))
    assert result == shown["order"]["slip_number"]


async def test_a_default_that_a_deploy_changes_stays_as_it_was_shown():
    def before(cents: int = 500): ...
    def after(cents: int = 50_000):
        return cents

    assert await across_a_pause(before, after, Call("refund")) == ({"cents": 500}, "500")


async def test_what_is_shown_in_another_form_than_it_was_given_is_not_validated_twice():
    def pay(cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)], pin: SecretStr):
        return f"{cents} {pin.get_secret_value()}"

    shown, result = await across_a_pause(pay, pay, Call("pay", cents=5, pin="1234"))
    assert (shown["cents"], result) == (500, "500 1234")


def gains_a_parameter(cents: int, currency: str = "BTC"):
    raise AssertionError


def gains_a_validator(cents: Annotated[int, AfterValidator(lambda cents: cents * 100)]):
    raise AssertionError


@pytest.mark.parametrize("after", [gains_a_parameter, gains_a_validator])
async def test_a_call_that_can_no_longer_run_as_it_was_shown_does_not_run(after):
    def before(cents: int): ...

    _, result = await across_a_pause(before, after, Call("refund", cents=5))
    assert "can no longer run with the arguments that were shown" in result


def saying(verdict):
    return verdict if verdict in (None, LATER) else lambda call: LATER if verdict == "later" else verdict


@pytest.mark.parametrize(
    ("receptions", "billings", "outcome"),
    [
        (LATER, "No refunds.", "No refunds."),
        (True, "No refunds.", "No refunds."),
        (LATER, True, "paused"),
        (True, True, "refunded"),
        (True, "later", "paused"),
        (LATER, "later", "paused"),
        (LATER, None, "paused"),
        ("Not today.", True, "Not today."),
        (True, LATER, "paused"),
        (True, None, "refunded"),
    ],
)
async def test_after_a_hand_off_the_tool_s_own_agent_s_approver_decides_first(receptions, billings, outcome):
    refund = tool(name="refund", requires_approval=True)(lambda: "refunded")

    @llm_chat(ScriptedModel(Call("refund"), "ok"), toolkit=[refund], approve=saying(billings))
    async def billing(message): ...

    model, memory = ScriptedModel(Call("transfer_to_billing")), SelfReference(":memory:")
    reception = make_agent(model, handoffs=[billing], approve=saying(receptions), self_reference=memory)
    outputs = await collect(reception("go"))
    assert outcome in ("paused" if outputs[-1].pending else outputs.results[-1])


@pytest.mark.parametrize(("billings", "outcome"), [(LATER, "refunded"), ("No refunds.", "No refunds.")])
async def test_a_caller_s_approver_answers_in_place_of_later_but_overrules_no_refusal(billings, outcome):
    refund = tool(name="refund", requires_approval=True)(lambda: "refunded")

    @llm_chat(ScriptedModel(Call("refund"), "ok"), toolkit=[refund], approve=saying(billings))
    async def billing(message): ...

    reception = make_agent(ScriptedModel(Call("transfer_to_billing")), handoffs=[billing])
    assert outcome in (await collect(reception("go", _approve=saying(True)))).results[-1]


async def test_a_caller_s_yes_counts_after_the_turn_has_been_handed_back():
    refund = tool(name="refund", requires_approval=True)(lambda: "refunded")
    model = ScriptedModel(Call("transfer_to_billing"), Call("transfer_to_assistant"), Call("refund"), "ok")
    reception = make_agent(model, refund, handoffs=[lambda: billing])
    billing = make_agent(model, name="billing", handoffs=[reception], approve=LATER)
    assert (await collect(reception("go", _approve=saying(True)))).results[-1] == "refunded"
