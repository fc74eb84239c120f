"""The `${...}` variables of an MCP file, and the `.env` files that it names."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from agentfn.errors import ConfigError
from agentfn.messages.file_contents import text_in
from agentfn.models.secrets import settings_files

_REFERENCE = re.compile(r"\$\{((?:\$\{[^{}]*\}|[^}])*)\}")
_FROM_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.DOTALL)
_FOR_A_SHELL = re.compile(r"[#@*].*|\w+(?:[-=+?%#/^,\[]|:[=+?\d]).*", re.DOTALL)


class Variables:
    """Expands the `${...}` variables in the MCP file at `path`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder, home = Path(os.path.abspath(path)).parent, os.path.expanduser("~")
        if folder.name.startswith("."):  # such as .vscode or .cursor
            folder = folder.parent
        if folder == Path(home) or folder.name == "User":  # an editor's own settings serve every project
            folder = Path.cwd()
        self._predefined = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(folder)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": folder.name,
            "userHome": home,
        }

    def expand(self, text: str, may_be_script: bool = False) -> str:
        """Replace the variables in `text`. In a script, shell-only forms such as `${file%.txt}` are kept."""

        def value_of(reference: re.Match[str]) -> str:
            inside = reference[1]
            if inside in self._predefined:
                return os.environ.get(inside) or self._predefined[inside]
            if found := _FROM_ENVIRONMENT.fullmatch(inside):
                name, default = found.groups()
                if default is not None:
                    return os.environ.get(name) or self.expand(default)
                if name not in os.environ:
                    raise ConfigError(f"the environment variable {name} is not set")
                return os.environ[name]
            if may_be_script and _FOR_A_SHELL.fullmatch(inside):
                return reference[0]
            # Only text that looks like a name is shown, since other text may be part of a key.
            shown = inside if re.fullmatch(r"\w+[:.][\w.-]+", inside) else "..."
            raise ConfigError(
                f"${{{shown}}} is not supported. "
                "Put the value in an environment variable, and write ${env:NAME}."
            )

        return _REFERENCE.sub(value_of, text)


def read_env_file(path: str) -> dict[str, str]:
    """Read a `.env` file. An error gives the line's number but not its text, which may hold a key."""
    try:
        text = text_in(Path(path).read_bytes())
        settings_files.add(Path(path).resolve())
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not text"
        raise ConfigError(f"the envFile {path} cannot be read: {reason}") from None
    values = {}
    for line in parse_stream(io.StringIO(text, newline=None)):  # dotenv_values would skip a faulty line
        if line.key is not None and line.value is not None:
            values[line.key] = line.value
        elif line.error or line.key is not None:
            blank = line.original.string.removesuffix(line.original.string.lstrip())
            number = line.original.line + blank.count("\n")
            raise ConfigError(f"line {number} of the envFile {path} is not NAME=value")
    return values
