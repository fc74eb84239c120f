"""The later versions of the memory store, and the steps to them from version 1."""

import json
import sqlite3
from contextlib import closing

import pytest

from agentfn import ConfigError, Inbox, SelfReference
from agentfn.storage.migrations.upgrading import VERSION
from agentfn.testing import Call, ScriptedModel
from support.helpers import make_agent
from support.paths import FORMATS
from support.scenes import LOCATE, chatter


def load(version, path):
    """The fixtures must never be regenerated."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((FORMATS / f"memory-{version}.sql").read_text())
    return SelfReference(path), json.loads((FORMATS / f"memory-{version}.json").read_text())


def version_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT version FROM agentfn_schema").fetchone()[0]


async def test_a_version_2_store_opens_whole_with_its_summary(tmp_path):
    memory, expected = load(2, tmp_path / "memory.db")
    assert memory.list_transcripts("k") == expected["transcripts"]
    model = ScriptedModel("ok", context_window=4000)
    await make_agent(model, self_reference=memory, self_reference_key="k").run("three", expected["history"])
    assert model.requests[0].messages[1]["content"].endswith("They counted.")


def test_a_version_1_store_is_migrated_when_it_is_opened_and_stays_whole(tmp_path):
    memory, expected = load(1, path := tmp_path / "memory.db")
    assert (memory.list_transcripts("k"), version_of(path)) == (expected["transcripts"], VERSION)
    memory.replace_history("k", chatter(20))
    memory.replace_history("k", chatter(21)[2:])
    assert SelfReference(path).list_transcripts("k") == [
        *expected["transcripts"],
        chatter(20),
        chatter(21)[2:],
    ]


def test_a_connection_string_does_not_become_a_file_s_name():
    with pytest.raises(ConfigError, match="postgresql:// URL") as raised:
        SelfReference("host=db user=app password=hush-1234")
    assert "hush" not in str(raised.value)


async def test_a_version_1_store_takes_steering_and_a_pause_and_stays_whole(tmp_path):
    memory, expected = load(1, path := tmp_path / "memory.db")
    model, inbox = ScriptedModel("ok", Call("locate")), Inbox()
    agent = make_agent(model, LOCATE, self_reference=memory, self_reference_key="new")
    inbox.send("Be quick.")
    await agent.run("go", _inbox=inbox)
    result = await agent.run("go")
    assert (version_of(path), SelfReference(path).pending("new")) == (VERSION, result.pending)
    assert SelfReference(path).list_transcripts("k") == expected["transcripts"]


def test_a_version_3_store_without_links_gets_their_table(tmp_path):
    load(2, path := tmp_path / "memory.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("UPDATE agentfn_schema SET version = 3; DROP TABLE IF EXISTS agentfn_links")
    assert SelfReference(path).delete("k") is True
