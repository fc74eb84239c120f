"""`CodingToolset`: all that a coding agent needs in one project."""

import os
from collections.abc import Iterable
from pathlib import Path

from agentfn.coding.exact_edit import replaced
from agentfn.coding.file_tools import image_in, lock_for, numbered, ordered_tool, os_errors_explained, span_of
from agentfn.coding.instructions import Instructions
from agentfn.coding.plan import update_plan
from agentfn.coding.project import Project, ProjectFile
from agentfn.coding.readings import Readings
from agentfn.coding.redacted import check_hidden_is_kept
from agentfn.coding.search.tools import Searching
from agentfn.coding.shell.tools import Shell
from agentfn.coding.shown_edits import ShownEdits
from agentfn.coding.skills import Skills, usual_directories
from agentfn.coding.workspace import read_bytes, write_atomically
from agentfn.errors import ToolError
from agentfn.messages.content import ImgPath
from agentfn.repl.places import place_of
from agentfn.repl.sandbox.settings import Sandbox
from agentfn.tools.call_context import CallContext, Caller
from agentfn.tools.context import ToolEventEmitter, call_context_of
from agentfn.tools.edits import Edit, show_edit
from agentfn.tools.result_files import holds_results_of
from agentfn.tools.tool import Tool, tool_from

_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_PATHS = "Paths are relative to the project's root. Secrets, such as .env, are off limits."
_AROUND_HIDDEN = "Use edit_file on the text around them."


class CodingToolset:
    """The tools of a coding agent: it can search, read and edit one project, run commands and keep a plan.

    ```python
    kit = CodingToolset("my-project")
    coder = agent.using(toolkit=kit.toolset)
    await coder.run("Fix the failing test.")
    kit.close()
    ```

    Args:
        path: The project's directory.
        sandbox: True or a `Sandbox` confines the shell. By default it is confined if this system can do so.
            If it is not, each command needs approval.
        skills: Directories of Agent Skills. By default, the project's `.agents/skills` and `.claude/skills`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sandbox: bool | Sandbox | None = None,
        skills: Iterable[str | os.PathLike[str]] | None = None,
    ) -> None:
        if not isinstance(sandbox, bool | Sandbox | None):
            raise TypeError(f"sandbox must be True, False or a Sandbox, not {type(sandbox).__name__}")
        if isinstance(skills, str) or not isinstance(skills, Iterable | None):
            raise TypeError(f"skills must be a list of directories, not {skills!r:.80}")
        self._project = project = Project(path)
        given = [project.root / os.path.expanduser(each) for each in skills or ()]
        directories = usual_directories(project.root) if skills is None else given
        self._skills = Skills(*directories) if directories else None
        folders = self._skills.directories if self._skills else []
        outside = [folder for folder in folders if not folder.is_relative_to(project.root)]
        self._shell = Shell(project.root, sandbox, outside)
        self._readings, self._instructions = Readings(project), Instructions(project)
        self._searching, self._shown = Searching(project, self._home_of), ShownEdits()

    @property
    def toolset(self) -> list[Tool]:
        """The tools for an agent's `toolkit`: files, searches, the shell, a plan and any skills."""
        readings, shell = self._readings, self._shell
        read = ordered_tool(self._read_file, readings, best_practices=_PATHS)
        read.prompt_injection_builder, read.has_foreign_guidance = self._instructions.for_prompt, True
        edit = ordered_tool(self._edit_file, readings, self._preview_edit)
        edit.memo = self._shown
        write = ordered_tool(self._write_file, readings, self._preview_write)
        run = ordered_tool(shell.shell, readings, idempotent=False, best_practices=shell.practices())
        run.requires_approval = not shell.is_sandboxed
        job = ordered_tool(shell.shell_job, readings, idempotent=False)
        find = ordered_tool(self._searching.find_files, readings)
        grep = ordered_tool(self._searching.grep, readings)
        plan = tool_from(update_plan, idempotent=True)
        edit.shows_itself = write.shows_itself = plan.shows_itself = True
        commands = [run, job] if os.name == "posix" else []
        skills = self._skills.toolset if self._skills else []
        return [read, find, grep, edit, write, *commands, plan, *skills]

    def close(self) -> None:
        """Stop every command and background job, and delete the saved outputs."""
        self._shell.close()

    @os_errors_explained()
    def _read_file(
        self,
        path: str,
        start_line: int | None = None,
        end_line: int | None = None,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str | ImgPath | tuple[str, ImgPath]:
        """Read a text file, or look at an image. Each line comes after its number and " | "."""
        call = call_context_of(event_emitter)
        real = self._home_of(path, call).file(path)
        if real.suffix.lower() in _IMAGES:
            image, blocks = image_in(real, path), self._instructions.new_for(real, call)
            return ("\n\n".join(blocks), image) if blocks else image
        file = ProjectFile(real, path)
        count = file.line_count
        shown = numbered(file, span_of(count, start_line, end_line), call.redactor) if count else None
        self._readings.note_read(call.caller(), real, file.data)
        return "\n\n".join([*self._instructions.new_for(real, call), shown or f"{path} is empty."])

    @os_errors_explained()
    def _edit_file(
        self,
        path: str,
        old: str,
        new: str,
        replace_all: bool = False,
        event_emitter: ToolEventEmitter | None = None,
    ) -> str:
        """Replace exact text in a file.

        Args:
            old: Plain text, with its indentation. It must be there once, unless replace_all is set.
        """
        real, call = self._writable(self._project.file(path), path), call_context_of(event_emitter)
        with lock_for(real):
            file = ProjectFile(real, path)
            text, count, line = replaced(file, old, new, replace_all, call.redactor)
            self._shown.check(call.caller(), path, old, count)
            if call.redactor and new:
                check_hidden_is_kept(file.text, text, call.redactor, path, _AROUND_HIDDEN)
            data = file.encoded(text)
            if read_bytes(real, path) != file.data:
                raise ToolError(f"another program has just changed {path}, so nothing changed. Try again.")
            write_atomically(real, data)
            self._readings.note_edit(call.caller(), real, file.data, data)
        where = f"at line {line}" if count == 1 else f"in {count:,} places, from line {line} on"
        return self._done(Edit(path, file.text, text), real, call, f"Changed {path} {where}.")

    @os_errors_explained()
    def _write_file(self, path: str, content: str, event_emitter: ToolEventEmitter | None = None) -> str:
        """Create a text file with its directories, or replace all of one that you have read."""
        real, call = self._writable(self._project.locate(path), path), call_context_of(event_emitter)
        caller = call.caller()
        with lock_for(real):
            (edit, file), data, reading = self._whole(real, path, content), content.encode(), None
            if file:
                reading = self._readings.current(caller, real, file.data, path)
                if call.redactor:
                    check_hidden_is_kept(file.text, content, call.redactor, path, _AROUND_HIDDEN)
                data = file.encoded(edit.after)
            write_atomically(real, data)
            self._readings.note_write(caller, real, data, reading)
        return self._done(edit, real, call, f"Wrote {len(data):,} bytes to {path}.")

    @os_errors_explained()
    def _preview_edit(self, caller: Caller, path: str, old: str, new: str, replace_all: bool = False) -> Edit:
        file = ProjectFile(self._writable(self._project.file(path), path), path)
        text, count, _ = replaced(file, old, new, replace_all, None)
        self._shown.note(caller, path, old, count)
        return Edit(path, file.text, text)

    @os_errors_explained()
    def _preview_write(self, caller: Caller, path: str, content: str) -> Edit:
        return self._whole(self._writable(self._project.locate(path), path), path, content)[0]

    def _whole(self, real: Path, path: str, content: str) -> tuple[Edit, ProjectFile | None]:
        if not real.exists():
            return Edit(path, None, content), None
        file = ProjectFile(self._project.file(path), path)
        return Edit(path, file.text, file.with_own_ends(content)), file

    def _done(self, edit: Edit, real: Path, call: CallContext, result: str) -> str:
        show_edit(edit, call)
        return "\n\n".join([result, *self._instructions.new_for(real, call)])

    def _writable(self, real: Path, path: str) -> Path:
        self._project.check_git_is_safe(real, path)
        if self._shell.keeps_read_only(real):
            raise ToolError(f"{path} is read-only here. Tell the user what to change there.")
        return real

    def _home_of(self, path: str, call: CallContext) -> Project:
        """The project or, for the path of one of this conversation's long outputs, the directory of those."""
        if "agentfn-result-" in path and "\0" not in path:
            directory = Path(os.path.realpath(path)).parent
            if holds_results_of(directory, place_of(call, is_shared=False).key) and directory.is_dir():
                return Project(directory)
        return self._project
