import asyncio
import tempfile

import pytest

from support.rigs.stage import Served, app_of, client_of
from support.world import World


@pytest.fixture
def temp(tmp_path, monkeypatch):
    (directory := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


@pytest.fixture
def world(request, store, tmp_path, new_repl, monkeypatch):
    monkeypatch.setenv("AGENTFN_MEMORY", store)
    # Users' cells are sandboxed by default, and only live tests can count on bubblewrap.
    repl = new_repl() if request.node.get_closest_marker("live") else new_repl(sandbox=False)
    return World(store, tmp_path, repl)


@pytest.fixture
async def bob(world):
    served = Served(lambda: app_of(world.agent, store=world.memory)).start()
    try:
        async with client_of(served, "bob") as client:
            yield client
    finally:
        world.is_released = True
        await asyncio.to_thread(served.stop)
