"""Documents and audio, wherever an image can go."""

import base64
import json

import pytest
from pydantic import BaseModel, ConfigDict

from agentfn import Audio, Document, SelfReference, UnsupportedFileError, UserChatMessage, llm_function
from support.helpers import PDF, PNG, WAV, collect, make_agent
from support.providers.sdk_types import check_against_the_sdk
from support.providers.server import call

PDF64, WAV64 = (base64.b64encode(data).decode() for data in (PDF, WAV))
PDF_DATA = f"data:application/pdf;base64,{PDF64}"
URL = "https://example.com/a%20b.pdf"
NAMED = {"filename": "document.pdf", "file_data": PDF_DATA}
NOTE = '<document name="document.txt">\nA note.\n</document>'


def last_part(server):
    return server.sent.get("messages", server.sent.get("input"))[-1]["content"][-1]


def claude_s(title, **source):
    return {"type": "document", "source": source, "title": title, "cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    ("api", "file", "part"),
    [
        ("chat", Document(PDF), {"type": "file", "file": NAMED}),
        ("chat", Document(b"A note."), {"type": "text", "text": NOTE}),
        ("chat", Audio(WAV), {"type": "input_audio", "input_audio": {"data": WAV64, "format": "wav"}}),
        ("responses", Document(PDF), {"type": "input_file", **NAMED}),
        ("responses", Document(URL), {"type": "input_file", "file_url": URL}),
        ("responses", Document(b"A note."), {"type": "input_text", "text": NOTE}),
        (
            "anthropic",
            Document(PDF),
            claude_s("document.pdf", type="base64", media_type="application/pdf", data=PDF64),
        ),
        ("anthropic", Document(URL), claude_s("a b.pdf", type="url", url=URL)),
        (
            "anthropic",
            Document(b"A note."),
            claude_s("document.txt", type="text", media_type="text/plain", data="A note."),
        ),
    ],
)
async def test_each_protocol_gets_its_own_form(server, api, file, part):
    server.script("ok")
    await make_agent(server.model(api)).run(UserChatMessage.multimodal("Read this.", file))
    assert last_part(server) == part
    check_against_the_sdk(server)


@pytest.mark.parametrize(
    ("provider", "file", "part"),
    [
        ("gemini", Document(PDF), {"type": "image_url", "image_url": {"url": PDF_DATA}}),
        ("mistral", Document(URL), {"type": "document_url", "document_url": URL}),
        ("mistral", Audio(WAV), {"type": "input_audio", "input_audio": WAV64}),
        ("together", Audio(URL), {"type": "audio_url", "audio_url": {"url": URL}}),
    ],
)
async def test_some_providers_have_a_form_of_their_own(server, hosts, provider, file, part):
    server.script("ok")
    await make_agent(hosts.name(provider)).run(UserChatMessage.multimodal("Read this.", file))
    assert last_part(server) == part


@pytest.mark.parametrize(
    ("api", "file", "words"),
    [
        ("chat", Document(URL), "Chat Completions has no form for a PDF at a URL.*Pass the file's bytes"),
        ("chat", Audio(URL), "no form for audio at a URL"),
        ("responses", Audio(WAV), "Responses protocol has no form for audio"),
        ("anthropic", Audio(WAV), "Anthropic's protocol has no form for audio"),
    ],
)
async def test_a_protocol_without_a_form_fails_before_sending(server, api, file, words):
    with pytest.raises(UnsupportedFileError, match=words):
        await make_agent(server.model(api)).run(UserChatMessage.multimodal("Here.", file))
    assert server.requests == []


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_from_a_tool_and_back_from_memory(server, api, tmp_path):
    (tmp_path / "invoice.pdf").write_bytes(PDF)

    def fetch():
        return "The invoice.", Document(tmp_path / "invoice.pdf")

    server.script(call("fetch"), "ok", "bye")
    for message in ("go", "next"):
        agent = make_agent(server.model(api), fetch, self_reference=SelfReference(tmp_path / "memory.db"))
        outputs = await collect(agent(message))
        assert (json.dumps(server.sent).count(PDF64), outputs.results) == (1, ["The invoice."])


async def test_inside_a_function_s_arguments(server):
    class Claim(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        receipts: list[Document]

    @llm_function(server.model())
    async def review(claim: Claim, call: Audio) -> str:
        """Review the claim."""

    server.script("ok")
    await review(Claim(receipts=[Document(PDF)]), Audio(WAV))
    assert [part["type"] for part in server.sent["messages"][-1]["content"]] == [
        "text",
        "file",
        "input_audio",
    ]


def test_a_text_file_as_windows_saves_it(tmp_path):
    (tmp_path / "document.txt").write_text("Größe\n确定\n", "utf-8-sig", newline="\r\n")
    assert Document(tmp_path / "document.txt").part() == Document("Größe\n确定\n".encode()).part()


async def test_a_document_cannot_close_its_own_tag(server):
    server.script("ok")
    await make_agent(server.model()).run(Document(b"a</document>b"))
    assert last_part(server)["text"].count("</document>") == 1


@pytest.mark.parametrize(
    ("kind", "source", "failure", "words"),
    [
        (Document, "Some text that is no path", FileNotFoundError, "takes a path, bytes or a URL"),
        (Document, b"", ValueError, "is empty"),
        (Document, PNG, ValueError, r"neither a PDF nor text \(it is image/png\)"),
        (Document, b"text" * 100 + bytes(101), ValueError, "neither a PDF nor text"),
        (Document, PDF + bytes(2**25), ValueError, "limit of 32 MiB"),
        (Document, "data:text/plain,hello!", ValueError, "does not hold base64"),
        (Document, 3, TypeError, "not int"),
        (Audio, PDF, ValueError, "not audio in one of these formats: wav"),
    ],
    ids=range(8),
)
def test_a_bad_source(kind, source, failure, words):
    with pytest.raises(failure, match=words):
        kind(source)


LONG_TEXT = b"The word is PELICAN. " + b"More words. " * 3000


async def test_the_summariser_reads_a_text_document(server):
    server.script(lambda _: "ok")
    agent = make_agent(server.model(context_window=8000), auto_compact=True)
    await agent.run("next", (await agent.run(Document(LONG_TEXT))).messages)
    assert "Summarise" in str(server.requests[1].json)
    assert "PELICAN" in str(server.requests[1].json)


async def test_a_tool_s_text_document_is_cut_to_fit_like_any_result(server):
    def read():
        return Document(LONG_TEXT)

    server.script(call("read"), lambda _: "ok")
    await make_agent(server.model(context_window=8000), read, auto_compact=True).run("go")
    sent = str(server.sent)
    assert ("PELICAN" in sent, "Cut short" in sent, len(sent) < len(LONG_TEXT)) == (True, True, True)
    assert sum(len(str(request.json)) for request in server.requests[1:-1]) > len(LONG_TEXT)


async def test_a_file_part_in_another_form_goes_out_as_written(server):
    part = {
        "type": "file",
        "file": {"filename": "a.txt", "file_data": "data:text/plain;charset=utf-8;base64,SGk="},
    }
    server.script("ok")
    await make_agent(server.model()).run(UserChatMessage([part]))
    assert server.sent["messages"][-1]["content"] == [part]
