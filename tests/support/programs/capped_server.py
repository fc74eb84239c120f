"""Serves the stage under a cap on memory, and prints its port.

The arguments are the store and, if the model is not to be scripted, its protocol and address.
"""

import resource
import socket
import sys

import uvicorn

from support.providers.server import KEY, MODELS
from support.rigs.stage import Stage, app_of

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    agent = Stage(stream=False).agent
    if sys.argv[2:]:
        agent = agent.using(model=MODELS[sys.argv[2]](KEY, "test-model", sys.argv[3]))
    app = app_of(agent, store=sys.argv[1])
    uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")).run([listener])
