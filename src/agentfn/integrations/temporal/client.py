"""`RemoteAgent`: an agent whose turns run on workers."""

from typing import TypeVar

from temporalio.client import Client

from agentfn.agents.chat import ChatAgent
from agentfn.errors import ConfigError
from agentfn.integrations.temporal.driver import TemporalDriver, shared_runs
from agentfn.integrations.temporal.workflow import Temporal
from agentfn.runs.client import RunClient, check_attempts
from agentfn.runs.likeness import set_apart
from agentfn.runs.setup import AgentWithSetup

Y = TypeVar("Y")


class RemoteAgent(RunClient[Y]):
    """Called like `agent`, with the further keywords `_run_id` and `_run_data`.

    Args:
        agent: The `@llm_chat` agent that the workers serve. Here it calls no model and no tool.
        temporal: Temporal's address, or a connected client.
        memory: The `postgresql://` URL that the workers use.
        heartbeat_timeout: Seconds of a worker's silence after which its turn goes to another.
        max_attempts: How often a run may be taken up, after lost workers and errors that can heal.
    """

    def __init__(
        self,
        agent: ChatAgent[..., Y],
        *,
        temporal: str | Client,
        memory: str,
        heartbeat_timeout: float = 10,
        max_attempts: int = 10,
    ) -> None:
        if not 1 <= heartbeat_timeout <= 30:  # a failover must fit into the lease on the memory key
            raise ConfigError(f"heartbeat_timeout must be 1 to 30 seconds, not {heartbeat_timeout!r}")
        check_attempts(max_attempts)
        served, runs = AgentWithSetup(agent), shared_runs(memory)
        driver = TemporalDriver(runs, Temporal(temporal), served.name, heartbeat_timeout, max_attempts)
        super().__init__(served, runs, driver, kind="remote", set_apart=set_apart(served.spec))
