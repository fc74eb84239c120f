from contextlib import closing

import pytest
import pytest_asyncio

from agentfn import PyRepl
from support.rigs.browser import chromium, tab_on
from support.rigs.stage import Stage, serving


@pytest.fixture
def stage():
    with closing(PyRepl(sandbox=False)) as repl:
        yield Stage(*repl.toolset)


@pytest.fixture
def served(stage, tmp_path):
    with serving(stage, tmp_path / "web.db", page=True) as running:
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as launched:
        yield launched


@pytest_asyncio.fixture(loop_scope="module")
async def tab(browser, served):
    async with tab_on(browser, served.url) as opened:
        await opened.open()
        yield opened
