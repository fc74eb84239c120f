"""`PyRepl`: the public face of the REPL."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agentfn.errors import ConfigError, ToolError
from agentfn.loop.call_context import TurnCallContext
from agentfn.messages.content import ImgUrl
from agentfn.repl import execution, selfref
from agentfn.repl.cell import MAX_OUTPUT_BYTES, Cell
from agentfn.repl.cell_tools import CodeTool, checked_toolkit, offered_tools
from agentfn.repl.model_cell import ModelCell
from agentfn.repl.packs import Guidance, PrimitivePack, Runtime
from agentfn.repl.pools import Pools, Settings
from agentfn.repl.protocol import Finished
from agentfn.repl.sandbox.settings import Sandbox, with_advice
from agentfn.repl.state import notices
from agentfn.repl.state.notices import History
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


class PyRepl(KeepsState):
    """A Python interpreter for an agent. It runs in a child process, and keeps its variables between calls.

    ```python
    repl = PyRepl(sandbox=True)
    analyst = agent.using(toolkit=repl.toolset)
    result = await analyst.run("What is the sum of the first 100 squares?")
    repl.close()
    ```

    The code of one call is a cell. Without a sandbox, a cell can do whatever your program can.

    Args:
        execution_timeout_seconds: How long a cell may run, unless it names a time-out of its own.
        input_idle_timeout_seconds: How long `input()` waits for an answer.
        working_directory: Where cells start. By default it is your program's, or in a sandbox a private one.
        env: Environment variables, on top of those of your program's that do not look secret. A sandbox has
            almost none of your program's.
        max_interpreters: How many may be open, one for each conversation. Past it, the idlest one is closed.
        sandbox: True or a `Sandbox` confines the cells, on Linux. By default, those of turns with a `user_id`
            are confined and can only read the working directory, as can `execute`'s once the REPL is served.
        tools: Tools that a cell may call as `tools.name(...)`. They run in your program, outside any sandbox.
        shared: Use one interpreter for `execute` and all turns without a memory key or a user. Otherwise
            each conversation has its own, which starts with a copy of the variables that `execute` has set.
        state_mb: How many MB of a conversation's variables and private files are saved with its memory.
            By default it is 256, or 0 under a `redact` hook.
    """

    is_saved = True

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
        shared: bool = False,
        state_mb: float | None = None,
    ) -> None:
        if not isinstance(sandbox, bool | Sandbox | None):
            raise TypeError(f"sandbox must be True, False or a Sandbox, not {type(sandbox).__name__}")
        if not isinstance(shared, bool):
            raise TypeError(f"shared must be True or False, not {type(shared).__name__}")
        if not (state_mb is None or (type(state_mb) in (int, float) and 0 <= state_mb < math.inf)):
            raise ConfigError(f"state_mb must be a number from 0 up, not {state_mb!r:.80}")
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
        self._settings = Settings(
            directory, dict(env or {}), self._has_tools, max_interpreters, sandbox, shared, state_mb
        )
        self._runtime = Runtime()
        self._pools = Pools(self._settings, self, self._runtime)
        self.install_pack(selfref.new_pack())

    @property
    def toolset(self) -> list[Tool]:
        """The tools `execute_code` and `reset_repl`, for an agent's `toolkit`."""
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
        """Run Python code yourself, without a model, and give a dict that says what has happened.

        The dict has `success`, `stdout`, `stderr`, `return_value` (the last expression's `repr`), `error`,
        `error_details`, `execution_time_ms` and `images`. An exception in the code, a time-out or a crash is
        not raised, but makes `success` false. `error_details` then has `error_type`, `message`, `line` and
        `traceback`. The images are PNG data URLs.

        With an `event_emitter`, the output also comes as events. Without one, `input()` raises `EOFError`.
        """
        if not isinstance(code, str):
            raise TypeError(f"code is a str, not {type(code).__name__}")
        cell = Cell(code, _call_of(event_emitter).redactor)
        finished, _ = await self._run(cell, timeout=timeout_seconds, emitter=event_emitter)
        return cell.as_dict(finished)

    async def reset(self) -> None:
        """Clear the variables of the interpreter that `execute` uses, once its waiting cells have run."""
        await self._reset_repl()

    def close(self) -> None:
        """End every interpreter and its subprocesses. Variables that have been saved with memory stay."""
        self._pools.close()

    submit_input = staticmethod(execution.submit_input)
    """Answer a cell's `input()`, from any thread. It gives False if the cell no longer waits.

    `request_id` is in the data of the `kernel_input_request` event. None makes `input()` raise `EOFError`.
    """

    def pack(self, name: str, backend: Any = None, guidance: Guidance = None) -> PrimitivePack:
        """Make a pack: a group of your functions that cells can call as `runtime.<name>.<function>(...)`.

        Add functions with `@pack.primitive(...)`, and then give the pack to `install_pack`.

        Args:
            backend: Any object, which the functions read as `ctx.backend`.
            guidance: Text for the system prompt, or a function that gives it once a turn.
        """
        return PrimitivePack(name, backend, guidance)

    def install_pack(self, pack: PrimitivePack) -> None:
        """Let every later cell call a pack's functions, as `runtime.<pack>.<function>(...)`."""
        if self._runtime.packs.setdefault(pack.name, pack) is not pack:
            raise ConfigError(f"a pack named {pack.name} is already installed")

    def get_runtime_backend(self, name: str) -> Any:
        """Give the `backend` of the pack with this name. That of "selfref" is the REPL's `SelfReference`."""
        return self._runtime.backend_of(name)

    def adopt_store(self, reference: Any) -> None:
        self._runtime.packs["selfref"].backend = reference

    def prepare_to_serve(self) -> None:
        self._pools.prepare_to_serve()

    async def after_interruption(self) -> str:
        call_context, interpreter = _call_of(None), None
        assert isinstance(call_context, TurnCallContext)
        with suppress(ConfigError):
            interpreter = self._pools.pool_for(call_context).interpreter(
                self._pools.place_of(call_context).key
            )
        is_alive = interpreter is not None and interpreter.is_alive
        is_unsaved = is_alive and self._settings.is_private(call_context)
        state = None if is_unsaved else await self._pools.saved_state(call_context)
        return notices.after_interruption(state, is_alive, self._history(call_context))

    def directory_for_results(self) -> Path | None:
        call_context = _call_of(None)
        with suppress(ConfigError):  # no cell can run, so none needs to read the file
            if self._pools.sandbox_for(call_context):
                return self._pools.pool_for(call_context).result_directory(self._pools.place_of(call_context))
        return None

    def _guidance(self, about: dict[str, Any]) -> str:
        practices, has_memory = [], about.get("has_memory")
        with suppress(ConfigError):  # each cell fails with it, and the turn's other tools still work
            practices = self._pools.pool_for(_call_of(None)).launcher.practices()
        return "\n".join([*(f"- {each}" for each in practices), *self._runtime.prompt_lines(has_memory)])

    async def _execute_code(
        self, code: str, timeout_seconds: float | None = None, event_emitter: ToolEventEmitter | None = None
    ) -> str | tuple[str, list[ImgUrl]]:
        """Run a cell for a model.

        Args:
            code: Python source.
            timeout_seconds: Interrupt the cell after this long. Leave it out for the default.
        """
        call_context = _call_of(event_emitter)
        run = partial(self._run, timeout=timeout_seconds, emitter=event_emitter)
        if not isinstance(call_context, TurnCallContext):
            cell = Cell(code)
            return cell.for_model((await run(cell))[0], MODEL_OUTPUT_BYTES)
        limit = MAX_OUTPUT_BYTES if call_context.turn.spec.options["too_long_to_file"] else MODEL_OUTPUT_BYTES
        tools = partial(offered_tools, self._tools, self, call_context)
        return await ModelCell(call_context, self._history(call_context), run, limit).result(code, tools)

    async def _reset_repl(self, event_emitter: ToolEventEmitter | None = None) -> str:
        finished, _ = await self._run(Cell(None), emitter=event_emitter)
        if finished.failure:
            raise ToolError(f"the interpreter was not reset. {finished.failure.message}")
        return "The interpreter was reset. All its variables are gone."

    def _history(self, call_context: TurnCallContext) -> History:
        turn, place = call_context.turn, self._pools.place_of(call_context)
        names = [name for name, tool in turn.toolkit.by_name.items() if tool.func == self._execute_code]
        is_states = place.key is not None and call_context.conversation().turn is turn
        return History(turn.transcript, names, is_states)

    async def _run(
        self,
        cell: Cell,
        history: History | None = None,
        *,
        timeout: float | None = None,
        emitter: ToolEventEmitter | None,
    ) -> tuple[Finished, execution.Execution]:
        timeout = self.execution_timeout_seconds if timeout is None else timeout
        _check_positive(timeout_seconds=timeout)
        timeouts = timeout, self.input_idle_timeout_seconds
        call_context, has_audience = _call_of(emitter), emitter is not None
        emitter, sandbox = emitter or context_at(call_context), self._pools.sandbox_for(call_context)
        tools = await offered_tools(self._tools, self, call_context_of(emitter))
        interpreter = self._pools.submit(cell, call_context)
        run = execution.Execution(
            cell,
            interpreter,
            self._runtime,
            tools,
            emitter,
            has_audience,
            *timeouts,
            self._settings.copy_bytes,
        )
        finished = await run.run()
        cell.notice = notices.notice_for(cell.standing, history)
        if sandbox and finished.failure:
            stderr = cell.output["stderr"].text(2000)
            finished = replace(finished, failure=with_advice(finished.failure, stderr, sandbox))
        return finished, run


def _call_of(emitter: ToolEventEmitter | None) -> CallContext:
    """The call that runs a cell. In a turn that is the turn's, even if the code did not pass its emitter."""
    given = call_context_of(emitter)
    return given if isinstance(given, TurnCallContext) else running_call.get() or given


def _check_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, int | float) and number > 0):
            raise ConfigError(f"{name} must be a number above zero, not {number!r}")
