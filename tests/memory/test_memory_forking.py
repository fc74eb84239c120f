"""Memory in a process that forks. Each case is a program of its own, since it forks beside threads."""

import subprocess

import pytest

from support.paths import program


def forker(name, store):
    command = [*program("forker"), name, store]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "name", ["idle_children", "children_with_memory", "child_outlives_the_parent_s_connection", "prefork"]
)
@pytest.mark.slow
def test_no_child_hangs_and_no_write_is_lost(store, name):
    forker(name, store)


@pytest.mark.contract
def test_a_child_reads_a_run_that_its_parent_is_at_work_on(store):
    forker("child_reads_its_parent_s_run", store)


@pytest.mark.parametrize("name", ["idle_children", "copy_in_the_child"])
def test_a_store_in_memory(name):
    forker(name, ":memory:")


@pytest.mark.parametrize("name", ["fork_waits_for_a_login", "fork_does_not_wait_for_a_silent_server"])
def test_a_fork_while_postgresql_is_slow_to_answer(name):
    forker(name, "postgresql://test@127.0.0.1:{port}/test?connect_timeout=30")
