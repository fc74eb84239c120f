"""What the model gets of an MCP server's result."""

import base64

import pytest

from agentfn.testing import Call
from support.helpers import PDF, PNG, WAV, collect, make_agent
from support.mcp_helpers import Scripted, run
from support.providers.server import call

ROOMS = {"rooms": [{"id": 1}, {"id": 2}]}
ROOMS_TEXT = '{"rooms":[{"id":1},{"id":2}]}'


def text(words):
    return {"type": "text", "text": words}


def media(kind, media_type, data):
    return {"type": kind, "mimeType": media_type, "data": base64.b64encode(data).decode()}


def blob(media_type, data):
    inner = {"uri": "file:///a", "mimeType": media_type, "blob": base64.b64encode(data).decode()}
    return {"type": "resource", "resource": inner}


PICTURE = media("image", "image/png", PNG)


async def outputs_of(tmp_path, **result):
    async with Scripted(tmp_path, "get", results={"get": result}).stdio() as mcp:
        return await run(mcp.toolset, Call("get"))


@pytest.mark.parametrize(
    ("content", "data", "told"),
    [
        ([text("2 rooms")], ROOMS, f"2 rooms\n{ROOMS_TEXT}"),
        ([text("2 rooms")], [1, 2], "2 rooms\n[1,2]"),
        ([text("2 rooms")], {"result": [1, 2]}, '2 rooms\n{"result":[1,2]}'),
        ([text("20")], {"celsius": 20}, '20\n{"celsius":20}'),
        (None, ROOMS, ROOMS_TEXT),
        ([text("2 rooms"), text(ROOMS_TEXT)], ROOMS, f"2 rooms\n{ROOMS_TEXT}"),
        ([text('{\n "b": 1,\n "a": 2.0\n}')], {"a": 2, "b": 1}, '{\n "b": 1,\n "a": 2.0\n}'),
        ([text("5")], {"result": 5}, "5"),
        ([text("5")], {"result": "5"}, "5"),
        ([text("a file")], {"content": "a file"}, "a file"),
        ([text("a"), text('{"id": 1}')], {"result": ["a", {"id": 1}]}, 'a\n{"id": 1}'),
        ([text("a"), PICTURE], {"content": [text("a") | {"annotations": None}, PICTURE]}, "a"),
        ([text("a"), PICTURE], {"png": PICTURE["data"]}, 'a\n{"png":"[the same file as in the content]"}'),
    ],
)
async def test_structured_data_comes_once(tmp_path, content, data, told):
    assert (await outputs_of(tmp_path, content=content, structuredContent=data)).results == [told]


async def test_an_error_keeps_its_data_and_says_what_it_leaves_out(tmp_path):
    outputs = await outputs_of(
        tmp_path, content=[text("Full"), PICTURE], structuredContent=ROOMS, isError=True
    )
    assert outputs.results == [
        f"Error: Full\n{ROOMS_TEXT}\n[Left out: a file, because an error is only text]"
    ]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: media("image", "image/png", PNG + bytes(21 * 2**20)), "larger than the limit of 20 MiB"),
        (lambda: PICTURE | {"data": "A"}, "[Left out: image/png"),
        (lambda: PICTURE | {"data": ""}, "it is empty"),
        (lambda: {"type": "image", "data": "AAAA"}, "[Left out: binary"),
        (lambda: {"type": "json", "json": {"n": 1}}, '{"n":1}'),
        (lambda: text("noted") | {"annotations": {"priority": 5}}, "noted"),
        (lambda: blob("text/csv; charset=utf-8", "名,1".encode()), "名,1"),
        (lambda: blob("text/csv", "José,Zürich,£12.50".encode("cp1252")), "José,Zürich,£12.50"),
        (lambda: blob("text/plain", b"\xff\0\1"), "[Left out: text/plain"),
    ],
)
async def test_an_odd_part_does_not_lose_the_rest(tmp_path, make, words):
    outputs = await outputs_of(tmp_path, content=[text("before"), make(), PICTURE, text("after")])
    before, odd, after = outputs.results[0].splitlines()
    assert (before, words in odd, after) == ("before", True, "after")
    assert outputs.history[-2]["content"][-1]["image_url"]["url"].endswith(PICTURE["data"])


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_audio_and_a_pdf_never_fail_the_turn(tmp_path, server, api):
    result = {"content": [text("Here."), media("audio", "audio/wav", WAV), blob("application/pdf", PDF)]}
    async with Scripted(tmp_path, "get", results={"get": result}).stdio() as mcp:
        outputs = await collect(make_agent(server.script(call("get"), "ok").model(api), *mcp.toolset)("go"))
    has_audio = api == "chat"
    assert (outputs.text, outputs.results) == ("ok", ["Here."])
    assert [base64.b64encode(data).decode() in str(server.sent) for data in (PDF, WAV)] == [True, has_audio]
    assert [each["kind"] for each in outputs.left_out] == ([] if has_audio else ["audio"])
