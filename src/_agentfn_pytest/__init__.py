"""agentfn's pytest plugin. It lies outside the package, so that pytest does not import agentfn unasked."""

from collections.abc import Iterator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    help_text = "make real model calls fail, except in tests marked real_models"
    parser.addoption("--block-real-models", action="store_true", help=help_text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "real_models: may call a real model despite --block-real-models")


@pytest.fixture
def no_real_models() -> Iterator[None]:
    """Make any real model call fail."""
    from agentfn.testing import block_real_models

    with block_real_models():
        yield


@pytest.fixture(autouse=True)
def _block_real_models_if_asked(request: pytest.FixtureRequest) -> None:
    if request.config.getoption("--block-real-models") and not request.node.get_closest_marker("real_models"):
        request.getfixturevalue("no_real_models")
