"""`RemoteAgent`: an agent whose turns run on workers."""

from typing import Any

from temporalio.client import Client
from typing_extensions import TypeVar

from agentfn.agents.chat import ChatAgent
from agentfn.agents.chat_spec import ChatSpec
from agentfn.agents.function import FunctionAgent
from agentfn.errors import ConfigError, check_count
from agentfn.integrations.temporal.driver import Temporal, TemporalDriver, shared_runs
from agentfn.loop.controls.hooks import having
from agentfn.pending import LATER
from agentfn.runs.attempts.setup import AgentWithSetup
from agentfn.runs.clients.client import RunClient

Y = TypeVar("Y", default=Any)

_CLIENTS_OPTIONS = {
    *("name", "self_reference", "self_reference_key", "template_params", "answers"),  # stored with the run
    "user_id",
    *("return_mode", "enable_event", "abort_signal", "inbox"),  # for the reader
}
_WORKERS_METHODS = ("redact", "before_model", "around_tool", "review")


class RemoteAgent(RunClient[Y]):
    """Runs an agent's turns on workers on other machines, through Temporal and PostgreSQL.

    ```python
    runs = RemoteAgent(agent, temporal="localhost:7233", memory="postgresql://localhost/agents")
    run_id = await runs.start("Write the report.")
    print(await runs.status(run_id))
    ```

    Call it as you would `agent`, with `_run_id` to choose the run's id and `_run_data` for the workers'
    `setup`. Start the workers with `agentfn worker` or `serve`.

    Args:
        agent: The chat agent or typed function that the workers serve. Here it calls no model and no tool.
        temporal: Temporal's address, or a connected client.
        memory: The `postgresql://` URL that the workers use.
        heartbeat_timeout: Seconds of a worker's silence, from 1 to 30, after which its turn goes to another.
        max_attempts: How often a run may be taken up, after lost workers and errors that can heal.
    """

    def __init__(
        self,
        agent: ChatAgent[..., Y] | FunctionAgent[..., Any, Any],
        *,
        temporal: str | Client,
        memory: str,
        heartbeat_timeout: float = 10,
        max_attempts: int = 10,
    ) -> None:
        if not 1 <= heartbeat_timeout <= 30:  # a failover must fit into the lease on the memory key
            raise ConfigError(f"heartbeat_timeout must be 1 to 30 seconds, not {heartbeat_timeout!r}")
        check_count("max_attempts", max_attempts, most=1000)
        served = AgentWithSetup(agent)
        _check_travels(served.spec)
        runs = shared_runs(memory)
        driver = TemporalDriver(runs, Temporal(temporal), served.name, heartbeat_timeout, max_attempts)
        super().__init__(served, runs, driver, kind="remote")


def _check_travels(spec: ChatSpec) -> None:
    """Refuse what the agent has got since its decorator, unless a run can carry it to the worker."""
    options, names = spec.options, set(spec.set_by_using - _CLIENTS_OPTIONS)
    if options["approve"] is LATER:
        names.discard("approve")
    if options["too_long_to_file"]:
        names.discard("too_long_to_file")
    if not any(having(method, spec.hooks) for method in _WORKERS_METHODS):
        names.discard("hooks")
    if lost := [*sorted(names), *["an event observer"] * bool(spec.observers)]:
        raise ConfigError(
            f"{', '.join(lost)} cannot travel to a worker. Give RemoteAgent the agent as its decorator "
            "makes it, and make the change on the worker's agent or in its setup."
        )
