"""The tools `shell` and `shell_job`, in a sandbox or else behind an approval."""

import asyncio
import logging
import math
import weakref
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentfn.coding.shell.command import Command, Start
from agentfn.coding.shell.import_guard import guard_imports
from agentfn.coding.shell.jobs import AllJobs, Jobs
from agentfn.coding.shell.output import advice_on, follow, for_model
from agentfn.errors import ConfigError, ToolError
from agentfn.messages.history import digest
from agentfn.repl.launching import Launcher
from agentfn.repl.places import Place, place_of
from agentfn.repl.sandbox.settings import Sandbox, check_system
from agentfn.tools.call_context import CallContext, running_call
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.result_files import directory_for, remove_results
from agentfn.tools.toolkit import KeepsState
from agentfn.user_code import in_thread

if TYPE_CHECKING:
    from agentfn.repl.sandbox.bubblewrap import Bubblewrap

COMMAND_SECONDS = 120
JOB_SECONDS = 3600
MAX_JOBS = 8
MAX_COMMAND_BYTES = 100_000
"""Linux takes no longer argument than 128 KiB."""

_FIRST_LOOK = 0.5
_AS_ASKED = "was stopped, as you asked"
_UNATTENDED = {"GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
_NO_SANDBOX_TO_SERVE = (
    "a CodingToolset that users reach needs a sandbox, or else sandbox=False, which lets them approve "
    "commands that can do whatever this program can. There is none: {}"
)

log = logging.getLogger("agentfn")


class Shell(KeepsState):
    """`readable` has directories outside the project that commands need, such as those of skills."""

    def __init__(self, root: Path, sandbox: bool | Sandbox | None, readable: list[Path]) -> None:
        self._plain = Launcher(str(root), _UNATTENDED, has_tools=False)
        self._confining: Bubblewrap | None = None
        self._why_unconfined: str | None = None
        self._sandbox = sandbox if isinstance(sandbox, Sandbox) else Sandbox()
        if sandbox is not False:
            try:
                self._confining = _bubblewrap(root, self._sandbox, readable)
            except ConfigError as error:
                if sandbox is not None:
                    raise
                self._why_unconfined = str(error)
                log.warning("each shell command needs approval, because %s", error)
        self._jobs = AllJobs()
        weakref.finalize(self, (self._confining or self._plain).close)
        weakref.finalize(self, self._jobs.close)

    @property
    def is_sandboxed(self) -> bool:
        return self._confining is not None

    def keeps_read_only(self, real: Path) -> bool:
        return self._confining is not None and self._confining.keeps_read_only(real)

    def practices(self) -> list[str]:
        usual = "Each command starts anew in the project's root, and what it leaves running is stopped."
        if not self.is_sandboxed:
            return [usual]
        network = "with" if self._sandbox.network else "without"
        return [usual, f"It runs in a sandbox {network} a network, with its own empty /tmp. Git can commit."]

    def close(self) -> None:
        self._jobs.close()
        (self._confining or self._plain).close()

    def start_over(self) -> None:
        self._jobs.close()

    def prepare_to_serve(self) -> None:
        if self._why_unconfined:
            raise ConfigError(_NO_SANDBOX_TO_SERVE.format(self._why_unconfined))

    async def after_interruption(self) -> str:
        has_jobs = self._jobs.of(_place(running_call.get() or CallContext())).by_id
        return "" if has_jobs else "No background job is running."

    def directory_for_results(self) -> Path:
        return self._results(_place(running_call.get() or CallContext()))

    def _results(self, place: Place) -> Path:
        self._jobs.of(place)
        if place.scope:
            place.scope.when_gone(remove_results)
        return self._confining.result_directory(place.key) if self._confining else directory_for(place.key)

    async def shell(
        self,
        command: str,
        timeout_seconds: float | None = None,
        background: bool = False,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Run a bash command, and get its exit code and output.

        Args:
            timeout_seconds: By default 120, or 3600 in the background.
            background: For a server or a watcher: get a job's id at once.
        """
        call = call_context_of(event_emitter)
        if call.has_user and self._why_unconfined:
            raise ConfigError(_NO_SANDBOX_TO_SERVE.format(self._why_unconfined))
        _check(command, timeout_seconds)
        jobs = self._jobs.of(place := _place(call))
        if background:
            await self._make_room(jobs)
        seconds = timeout_seconds or (JOB_SECONDS if background else COMMAND_SECONDS)
        start, launcher = self._start(place, jobs, background), self._confining or self._plain
        jobs.in_foreground.add(running := Command(command, start, launcher, seconds, background))
        try:
            await follow(running, call, _FIRST_LOOK if background else None)
        except BaseException:
            running.stop("was stopped")
            await asyncio.wait([asyncio.wrap_future(running.ended)], timeout=1)
            raise
        finally:
            jobs.in_foreground.discard(running)
        # Not random, so that a recording replays. Not a count, which would begin again after a restart.
        jobs.by_id[name := digest(f"{call.tool_call_id} {command} {[*jobs.by_id]}", 6)] = running
        return await self._report(running, name, call, place)

    async def shell_job(
        self,
        job: str,
        wait_seconds: float = 0,
        stop: bool = False,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Get a background job's new output, or stop it.

        Args:
            wait_seconds: First wait up to this long for it to end.
        """
        call = call_context_of(event_emitter)
        jobs = self._jobs.of(place := _place(call))
        if (command := jobs.by_id.get(job)) is None:
            listed = "; ".join(f"{name} ({each.text:.60})" for name, each in jobs.by_id.items()) or "none"
            raise ToolError(f"there is no job {job!r:.40}: it may have ended. The jobs are: {listed}.")
        if stop:
            command.stop(_AS_ASKED)
        await follow(command, call, None if stop else wait_seconds)
        return await self._report(command, job, call, place)

    async def _make_room(self, jobs: Jobs) -> None:
        if len(jobs.by_id) >= MAX_JOBS:
            raise ToolError(
                f"a conversation can have {MAX_JOBS} jobs. Stop one with shell_job, or read one that has "
                f"ended: {', '.join(jobs.by_id)}."
            )
        if self._confining and not (jobs.network or self._sandbox.network):
            with suppress(OSError):  # the job runs all the same, and its result says what it lacks
                jobs.network = await in_thread(self._confining.shared_network)

    def _start(self, place: Place, jobs: Jobs, is_job: bool) -> Start:
        if self._confining is None:
            return partial(self._plain.start, key=place.key)
        self._results(place)
        # While a job runs, so does the user's own git, whose changes must not be taken for the job's.
        return partial(self._confining.start, key=place.key, can_commit=not is_job, network=jobs.network)

    async def _report(self, command: Command, name: str, call: CallContext, place: Place) -> str:
        jobs, is_over = self._jobs.of(place), command.ended.done()
        if is_over:
            jobs.by_id.pop(name, None)
            jobs.network = jobs.network if jobs.by_id else None
        directory = partial(self._results, place)
        data = command.take(whole_lines=not is_over and call.redactor is not None)
        parts: list[str] = await in_thread(partial(for_model, data, call.redactor, directory))
        if not is_over:
            is_apart = self.is_sandboxed and not (jobs.network or self._sandbox.network)
            apart = " Other commands cannot reach its ports." * is_apart
            return "\n\n".join([f"Job {name} is running. shell_job reads or stops it.{apart}", *parts])
        code, reason = command.ended.result()
        if parts and self.is_sandboxed:
            parts += advice_on(parts[-1], bool(code), self._sandbox)
        result = "\n\n".join([f"The command {reason}." if reason else f"exit code {code}", *parts])
        if reason not in (None, _AS_ASKED):
            raise ToolError(result)
        return result


def _place(call: CallContext) -> Place:
    return place_of(call, is_shared=False)


def _check(command: str, seconds: float | None) -> None:
    if not command.strip() or "\0" in command:
        raise ToolError("the command is empty, or holds a NUL character.")
    if len(command.encode()) > MAX_COMMAND_BYTES:
        raise ToolError(f"a command can have {MAX_COMMAND_BYTES:,} bytes. Put it in a file with write_file.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ToolError("timeout_seconds must be above zero. Leave it out for the default.")


def _bubblewrap(root: Path, sandbox: Sandbox, readable: list[Path]) -> "Bubblewrap":
    check_system()
    from agentfn.repl.sandbox.bubblewrap import Bubblewrap

    sandbox = replace(sandbox, read=[*readable, *sandbox.read])
    launcher = Bubblewrap(sandbox, str(root), _UNATTENDED, has_tools=False, is_project=True)
    guard_imports(root)
    return launcher
