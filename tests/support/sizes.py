"""How much is tested. `make test-long` sets LONG_TESTS, which runs every test, each at its full size."""

import os

import pytest

LONG = bool(os.environ.get("LONG_TESTS"))


def sized(small, full):
    return full if LONG else small


def repeated_on(back_end):
    """A parameter for another back end. Outside a long run, only a `contract` test takes it."""
    return pytest.param(back_end, marks=[pytest.mark.live, pytest.mark.repeated])


# For a part of the contract that takes too long to run through the pooler each time as well.
pooled_only_if_long = pytest.mark.parametrize(
    "store",
    [
        "sqlite",
        repeated_on("postgres"),
        pytest.param("pgbouncer", marks=[pytest.mark.live, pytest.mark.long]),
    ],
    indirect=True,
)


def is_long(test):
    marks = {mark.name for mark in test.iter_markers()}
    return "long" in marks or ("repeated" in marks and "contract" not in marks)
