import pytest


@pytest.fixture
def repl(new_repl):
    return new_repl()
