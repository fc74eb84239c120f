import asyncio
import tempfile

import pytest

from support.rigs.stage import Served, app_of, client_of
from support.world import World


@pytest.fixture
def temp(request, tmp_path, monkeypatch):
    if "store" in request.fixturenames:  # its server needs the real temporary directory
        request.getfixturevalue("store")
    (directory := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


@pytest.fixture
def world(store, tmp_path, new_repl, monkeypatch):
    monkeypatch.setenv("AGENTFN_MEMORY", store)
    return World(store, tmp_path, new_repl())


@pytest.fixture
async def bob(world):
    served = Served(lambda: app_of(world.agent, store=world.memory)).start()
    try:
        async with client_of(served, "bob") as client:
            yield client
    finally:
        world.is_released = True
        await asyncio.to_thread(served.stop)
