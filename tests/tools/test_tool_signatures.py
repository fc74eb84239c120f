"""Signatures and docstrings as people write them."""

import functools
import threading
from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict, Unpack

import pytest
from pydantic import BaseModel, Field
from typing_extensions import Doc

from agentfn import llm_function
from agentfn.testing import Call, ScriptedModel
from support.tool_calls import definition, results_of

Minutes = Annotated[int, "In minutes"]


class Filter(BaseModel):
    lang: str = None
    wait: Minutes = 0


@dataclass
class Slot:
    wait: Minutes
    lang: str = None


class Options(TypedDict):
    wait: Minutes
    loud: NotRequired[bool]


async def test_null_is_taken_wherever_the_schema_offers_it():
    def search(
        lang: str = None,  # noqa: RUF013
        page: int = Field(None, gt=0),
        filters: list[Filter | int] = (),
        slot: Slot = None,
        limit: int = 10,
    ):
        return [lang, page, filters, slot, limit]

    nulls = Call("search", lang=None, page=None, filters='[{"lang": null}]', slot={"wait": 1, "lang": None})
    taken, refused = await results_of([search], nulls, Call("search", limit=None))
    assert taken == '[null,null,[{"lang":null,"wait":0}],{"wait":1,"lang":null},10]'
    assert "limit: Input should be a valid integer" in refused


def test_text_in_an_annotation_is_its_description():
    def plan(
        plain: Minutes,
        optional: Minutes | None,
        listed: list[Minutes],
        documented: Annotated[int, Doc("In minutes")],
        bounded: Annotated[int, "In minutes", Field(gt=0)],
        quoted: "Minutes",
        model: Filter,
        record: Slot,
        keyed: Options,
    ):
        pass

    *simple, model, record, keyed = definition(plan)["parameters"]["properties"].values()
    nested = [owner["properties"]["wait"] for owner in (model, record, keyed)]
    assert [schema.get("description") for schema in (*simple, *nested)] == ["In minutes"] * 9


def test_a_return_type_keeps_such_descriptions_too():
    model = ScriptedModel('{"wait": 3}')

    @llm_function(model)
    def estimate(task: str) -> Slot:
        """Estimate it."""

    assert estimate("tea") == Slot(3)
    assert "In minutes" in model.requests[0].messages[0]["content"]


async def test_starred_parameters_with_types_are_offered():
    def total(unit: str, *numbers: int, **options: Unpack[Options]):
        """Add up.

        Args:
            *numbers: What to add.
            loud: Whether to shout.
        """
        return [unit, numbers, options]

    schema = definition(total)["parameters"]
    assert (list(schema["properties"]), schema["required"]) == (
        ["unit", "numbers", "wait", "loud"],
        ["unit", "wait"],
    )
    assert [each.get("description") for each in schema["properties"].values()] == [
        *(None, "What to add.", "In minutes", "Whether to shout.")
    ]
    calls = Call("total", unit="m", numbers=[1, "2"], wait="3"), Call("total", unit="m", wait=1, loud=True)
    assert await results_of([total], *calls) == ['["m",[1,2],{"wait":3}]', '["m",[],{"wait":1,"loud":true}]']


async def test_a_wrapper_that_takes_only_keywords_still_works():
    def search(text: str, *tags: str):
        return text

    wrapper = functools.wraps(search)(lambda **arguments: search(**arguments))
    assert await results_of([wrapper], Call("search", text="a")) == ["a"]


UNSET = object()
MAIN = threading.main_thread()


async def test_defaults_that_json_cannot_express_stay_with_the_program():
    def report(text: str, worker: threading.Thread = MAIN, since: int = UNSET):
        return [text, worker is MAIN, since is UNSET]

    assert list(definition(report)["parameters"]["properties"]) == ["text", "since"]
    assert await results_of([report], Call("report", text="a", worker="mine")) == ['["a",true,true]']


async def test_a_callable_object_is_described_by_its_class_and_its_method():
    class Lookup:
        """Knows the rooms."""

        async def __call__(self, city: str):
            """Count them.

            Args:
                city: The place.
            """
            return city

    told = definition(Lookup())
    assert told["description"] == "Knows the rooms.\n\nCount them."
    assert told["parameters"]["properties"]["city"]["description"] == "The place."
    assert await results_of([Lookup()], Call("Lookup", city="Oslo")) == ["Oslo"]


@pytest.mark.parametrize(
    ("docstring", "description"),
    [
        ("Find.\n\n:param city: The place.\n:returns: Rooms.\n\nAsk first.", "Find.\n\nAsk first."),
        ("Find.\n\nArgs:\n    - city: The place.", "Find."),
        ("Find.\n\nArgs:\n    `city` (str): The place.\n    secret: Bound by the program.", "Find."),
        ("Find.\n\nArgs:\n    city: The place.\n    radius: In km.", "Find.\n\nradius: In km."),
        (
            "Find.\n\nParameters\n----------\ncity, town : str\n    The place.\n\nNotes\n-----\nAsk first.",
            "Find.\n\nAsk first.",
        ),
    ],
)
def test_nothing_that_a_docstring_says_to_the_model_is_dropped(docstring, description):
    def find(city, secret, town=None, **more):
        pass

    find.__doc__ = docstring
    told = definition(functools.partial(find, secret=1))
    assert (told["description"], told["parameters"]["properties"]["city"]["description"]) == (
        description,
        "The place.",
    )
