"""`PyRepl`: the public face of the REPL."""

import os
import sys
import weakref
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentfn.errors import ConfigError
from agentfn.loop.call_context import TurnCallContext, refuse_strays
from agentfn.memory.belongings import storeless_scope
from agentfn.messages.content import ImgUrl
from agentfn.messages.transcript import Transcript
from agentfn.repl import execution, selfref
from agentfn.repl.cell import MAX_OUTPUT_BYTES, Cell
from agentfn.repl.cell_tools import CodeTool, checked_toolkit, offered_tools
from agentfn.repl.interpreter import Pool
from agentfn.repl.launching import Launcher
from agentfn.repl.packs import Guidance, PrimitivePack, Runtime
from agentfn.repl.protocol import Finished
from agentfn.repl.sandbox.settings import Sandbox, with_advice
from agentfn.tools.call_context import CallContext, running_call
from agentfn.tools.context import ToolEventEmitter, call_context_of, context_at
from agentfn.tools.tool import Tool
from agentfn.tools.toolkit import KeepsState

MODEL_OUTPUT_BYTES = 20_000

_PRACTICES = (
    "Variables, imports and functions stay from cell to cell. Top-level await works.",
    "You see what a cell prints and the value of its last expression. Long output is cut in the middle.",
    "Open matplotlib figures come back as images.",
)
_NO_SANDBOX_TO_SERVE = (
    "a PyRepl that users reach needs a sandbox, or else sandbox=False, which lets their cells do "
    "whatever this program can. There is none: {}"
)


class PyRepl(KeepsState):
    """Runs Python in a child process that keeps its variables.

    Args:
        execution_timeout_seconds: For a cell that names no time-out of its own.
        input_idle_timeout_seconds: How long `input()` waits for an answer.
        working_directory: Where the child starts. By default, the host's at that time, or in a sandbox
            a private one.
        env: Variables for the child, on top of those of the host's that do not look secret. A sandbox has
            almost none of the host's.
        max_interpreters: For memory keys and forks. Past it, the longest idle one is closed.
        sandbox: Confine the cells. Without one, a cell can do whatever the user can. By default, only the
            cells of users' turns are confined, and can only read the working directory. Once the REPL is
            served, so are those outside any turn.
        tools: What a toolkit takes. A cell calls them as `tools.name(...)`, and they run in the host.
    """

    def __init__(
        self,
        execution_timeout_seconds: float = 600,
        input_idle_timeout_seconds: float = 300,
        working_directory: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        *,
        max_interpreters: int = 32,
        sandbox: bool | Sandbox | None = None,
        tools: Iterable[Any] | None = None,
    ) -> None:
        if not isinstance(sandbox, bool | Sandbox | None):
            raise TypeError(f"sandbox must be True, False or a Sandbox, not {type(sandbox).__name__}")
        if os.name != "posix" and not sandbox:
            raise ConfigError("PyRepl needs POSIX process groups: use Linux, macOS or WSL")
        _check_positive(
            execution_timeout_seconds=execution_timeout_seconds,
            input_idle_timeout_seconds=input_idle_timeout_seconds,
            max_interpreters=max_interpreters,
        )
        directory = None
        if working_directory is not None:
            directory = os.path.abspath(os.path.expanduser(working_directory))
            if not os.path.isdir(directory):
                raise ConfigError(f"working_directory must be a directory, and {directory} is not one")
        for name, value in (env or {}).items():
            if not (isinstance(name, str) and isinstance(value, str)) or "=" in name or "\0" in name + value:
                raise ConfigError(f"env[{name!r}] cannot be an environment variable: give a name and a str")
        self.execution_timeout_seconds = execution_timeout_seconds
        self.input_idle_timeout_seconds = input_idle_timeout_seconds
        self._tools, self._has_tools = checked_toolkit(tools), tools is not None
        self._sandbox = Sandbox() if sandbox is True else sandbox or None
        # All users share the working directory, so what one wrote there the others could read.
        self._served_sandbox = (
            Sandbox(read=[directory] if directory else []) if sandbox is None else self._sandbox
        )
        self._is_served = False
        self._directory, self._env, self._max_interpreters = directory, dict(env or {}), max_interpreters
        self._pools: dict[Sandbox | None, Pool] = {}
        self._pool(self._sandbox)  # a sandbox that cannot be had is reported now
        self._runtime = Runtime()
        self.install_pack(selfref.new_pack())

    @property
    def toolset(self) -> list[Tool]:
        """`execute_code` and `reset_repl`."""
        execute = (CodeTool if self._has_tools else Tool)(
            "execute_code",
            "Run Python code in a persistent interpreter, and get its output.",
            self._execute_code,
            _PRACTICES,
            self._guidance,
        )
        if isinstance(execute, CodeTool):
            execute.inner = self._tools
        about = "Restart the Python interpreter, clearing all its variables."
        return [execute, Tool("reset_repl", about, self._reset_repl)]

    async def execute(
        self, code: str, timeout_seconds: float | None = None, event_emitter: ToolEventEmitter | None = None
    ) -> dict[str, Any]:
        """Run a cell. An exception in it, a time-out or a crash is a result with `success` false."""
        if not isinstance(code, str):
            raise TypeError(f"code is a str, not {type(code).__name__}")
        cell = Cell(code, _call_of(event_emitter).redactor)
        return cell.as_dict(await self._run(cell, timeout_seconds, event_emitter))

    async def reset(self) -> None:
        """Clear the interpreter that `execute` would use, after the cells that are waiting for it."""
        await self._reset_repl()

    def close(self) -> None:
        """Kill every interpreter and its subprocesses. A later cell starts a new one."""
        for pool in [*self._pools.values()]:
            pool.close(wait=True)

    submit_input = staticmethod(execution.submit_input)

    def pack(self, name: str, backend: Any = None, guidance: Guidance = None) -> PrimitivePack:
        """Begin a pack. `guidance`, text or a function asked once a turn, joins the system prompt."""
        return PrimitivePack(name, backend, guidance)

    def install_pack(self, pack: PrimitivePack) -> None:
        """Offer a pack to every later cell, as `runtime.<name>`."""
        if self._runtime.packs.setdefault(pack.name, pack) is not pack:
            raise ConfigError(f"a pack named {pack.name} is already installed")

    def get_runtime_backend(self, name: str) -> Any:
        """A pack's backend. That of "selfref" is the REPL's `SelfReference`."""
        return self._runtime.backend_of(name)

    def adopt_store(self, reference: Any) -> None:
        self._runtime.packs["selfref"].backend = reference

    def prepare_to_serve(self) -> None:
        self._pool(self._served_sandbox)
        self._is_served = True

    def directory_for_results(self, scope_key: Hashable) -> Path | None:
        with suppress(ConfigError):  # no cell can run, so none needs to read the file
            return self._pool(self._sandbox_for(_call_of(None))).launcher.result_directory(scope_key)
        return None

    def _sandbox_for(self, call_context: CallContext) -> Sandbox | None:
        # A call that knows no turn may come from a thread that a user's tool has started.
        is_unknown = self._is_served and not isinstance(call_context, TurnCallContext)
        return self._served_sandbox if call_context.has_user or is_unknown else self._sandbox

    def _pool(self, sandbox: Sandbox | None) -> Pool:
        """The interpreters with this sandbox, or the plain ones. A ConfigError says why there are none."""
        if sandbox not in self._pools:
            try:
                launcher = self._launcher_for(sandbox)
            except ConfigError as error:
                if sandbox is self._sandbox:
                    raise
                raise ConfigError(_NO_SANDBOX_TO_SERVE.format(error)) from None
            pool = self._pools.setdefault(sandbox, Pool(launcher, self._max_interpreters))
            weakref.finalize(self, pool.close, wait=False)
        return self._pools[sandbox]

    def _launcher_for(self, sandbox: Sandbox | None) -> Launcher:
        if sandbox is None:
            return Launcher(self._directory, self._env, self._has_tools)
        if sys.platform != "linux":
            raise ConfigError(
                "the sandbox needs Linux. Run the program in WSL 2 or in a Linux virtual machine, "
                "and install bubblewrap there."
            )
        from agentfn.repl.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap(sandbox, self._directory, self._env, self._has_tools)

    def _guidance(self, about: dict[str, Any]) -> str:
        practices, has_memory = [], about.get("has_memory")
        with suppress(ConfigError):  # each cell fails with it, and the turn's other tools still work
            practices = self._pool(self._sandbox_for(_call_of(None))).launcher.practices()
        return "\n".join([*(f"- {each}" for each in practices), *self._runtime.prompt_lines(has_memory)])

    async def _execute_code(
        self, code: str, timeout_seconds: float | None = None, event_emitter: ToolEventEmitter | None = None
    ) -> str | tuple[str, list[ImgUrl]]:
        """Run a cell for a model.

        Args:
            code: Python source.
            timeout_seconds: Interrupt the cell after this long. Leave it out for the default.
        """
        call_context, limit = _call_of(event_emitter), MODEL_OUTPUT_BYTES
        cell = Cell(code, call_context.redactor)
        finished = await self._run(cell, timeout_seconds, event_emitter)
        if isinstance(call_context, TurnCallContext):
            turn = call_context.turn
            if cell.origin == "new" and _has_run_cells(turn.transcript):
                cell.origin = "replacement"  # after a restart, a failover or a fork
            if turn.spec.options["too_long_to_file"]:
                limit = MAX_OUTPUT_BYTES
        return cell.for_model(finished, limit)

    async def _reset_repl(self, event_emitter: ToolEventEmitter | None = None) -> str:
        await self._run(Cell(None), None, event_emitter)
        return "The interpreter was reset. All its variables are gone."

    async def _run(self, cell: Cell, timeout: float | None, emitter: ToolEventEmitter | None) -> Finished:
        timeout = self.execution_timeout_seconds if timeout is None else timeout
        _check_positive(timeout_seconds=timeout)
        input_timeout = self.input_idle_timeout_seconds
        call_context, has_audience = _call_of(emitter), emitter is not None
        emitter, sandbox = emitter or context_at(call_context), self._sandbox_for(call_context)
        tools = await offered_tools(self._tools, self, call_context_of(emitter))
        scope = call_context.turn.scope if isinstance(call_context, TurnCallContext) else None
        if scope is None and call_context.user_id:
            scope = storeless_scope(call_context.user_id)
        if scope is None:
            refuse_strays("one interpreter", "run the cell on the server's event loop")
        interpreter = self._pool(sandbox).submit(cell, scope)
        finished = await execution.Execution(
            cell, interpreter, self._runtime, tools, emitter, has_audience, timeout, input_timeout
        ).run()
        if sandbox and finished.failure:
            stderr = cell.output["stderr"].text(2000)
            return replace(finished, failure=with_advice(finished.failure, stderr, sandbox))
        return finished


def _call_of(emitter: ToolEventEmitter | None) -> CallContext:
    """The call that runs a cell. In a turn that is the turn's, even if the code did not pass its emitter."""
    given = call_context_of(emitter)
    return given if isinstance(given, TurnCallContext) else running_call.get() or given


def _check_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, int | float) and number > 0):
            raise ConfigError(f"{name} must be a number above zero, not {number!r}")


def _has_run_cells(transcript: Transcript) -> bool:
    calls = [call for message in transcript.settled[:-1] for call in message.get("tool_calls") or ()]
    calls += [call for call in transcript.batch if call["id"] in transcript.results]
    return any(call["function"].get("name") == "execute_code" for call in calls)
