"""Serves the stage under a cap on memory, and prints its port. The argument is the store's path."""

import resource
import socket
import sys

import uvicorn

from support.rigs.stage import Stage, app_of

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = app_of(Stage(stream=False).agent, store=sys.argv[1])
    uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")).run([listener])
