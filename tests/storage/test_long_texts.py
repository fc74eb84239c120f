"""Long strings and files come back exactly, are stored once, and stay as long as something uses them."""

import base64
import json
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentfn import SelfReference, StoreError
from agentfn.storage.texts import LEAST_BYTES, PIECE_BYTES
from support.sizes import sized
from support.stores import sql

pytestmark = pytest.mark.contract

NAME = "0" * 32 + "-1"
BITS = ['"', "\\", "/", "\t", "\0", "é", "=", ",", ":", "A", "QUJD", f'"\\/{NAME}"', f"/{NAME}:", NAME]
HEADERS = ["", "data:,", "data:image/png;base64,", 'data:";base64,', "data:é\\,", f"data:{'a' * 300},"]
ENDS = ["", "QQ==", "QR==", "QUI=", "QUJ=", "QQ", "=", "====", "QQ==QQ==", "\n", "-_-_"]

short = st.lists(st.sampled_from(BITS), max_size=4).map("".join)
lengths = st.sampled_from([LEAST_BYTES // 2, LEAST_BYTES - 4, LEAST_BYTES, 3 * LEAST_BYTES])
long = st.builds(lambda bit, size, end: (bit * size)[:size] + end, short, lengths, short)
files = st.builds(
    lambda header, size, end: header + "QUJD" * (size // 4) + end,
    *(st.sampled_from(HEADERS), lengths, st.sampled_from(ENDS)),
)
strings = short | long | files
values = st.recursive(
    strings | st.none() | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=8,
)


def encoded(size):
    return base64.b64encode(random.Random(size).randbytes(size)).decode()


def history_of(value):
    return [{"role": "user", "content": "hi", "more": value}]


@pytest.mark.timeout(600)
def test_any_json_comes_back_exactly_and_no_long_string_stays_in_a_step(store):
    memory = SelfReference(store)

    @given(values)
    @example([encoded(2 * PIECE_BYTES + extra) for extra in (-1, 0, 1)] + ["é" * PIECE_BYTES + "é"])
    @settings(max_examples=sized(60, 1500))
    def check(value):
        memory.delete("k")
        memory.replace_history("k", history_of(value))
        assert memory.snapshot_history("k") == history_of(value)
        for (step,) in sql(store, "SELECT step FROM agentfn_steps"):
            assert longest_in(json.loads(step)) < LEAST_BYTES

    check()


def longest_in(value):
    if isinstance(value, dict):
        return longest_in([*value, *value.values()])
    return max(map(longest_in, value), default=0) if isinstance(value, list) else len(str(value))


def test_a_file_is_stored_once_as_its_bytes_whatever_string_carries_it(store):
    data = encoded(50_000)
    forms = [data, f"data:audio/wav;base64,{data}", f"data:application/pdf;name=a.pdf;base64,{data}"]
    SelfReference(store).replace_history("k", history_of(forms))
    assert sql(store, "SELECT data FROM agentfn_texts") == [(base64.b64decode(data),)]


def test_a_file_that_lacks_a_piece_is_reported_as_damage(store):
    SelfReference(store).replace_history("k", history_of(encoded(PIECE_BYTES + 1)))
    sql(store, "DELETE FROM agentfn_texts WHERE piece = 1")
    with pytest.raises(StoreError, match="damaged: a file or a long text of the key 'k' is missing"):
        SelfReference(store).snapshot_history("k")
