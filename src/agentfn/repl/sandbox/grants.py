"""The host's paths that a user has given to a REPL's sandboxes, and those that they need to run."""

import os
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from agentfn.errors import ConfigError
from agentfn.repl.sandbox import software
from agentfn.repl.sandbox.settings import Sandbox
from agentfn.secret_files import SecretFiles

Access = Literal["read", "write", "hidden"]

_OWN_CODE = Path(__file__).parents[2]


class Grants:
    """The paths that all sandboxes of one REPL get. Links are resolved now, before a cell can change one."""

    def __init__(self, sandbox: Sandbox, directory: str | None, variables: Mapping[str, str]) -> None:
        self.links: dict[Path, str] = {}
        self.directory = None if directory is None else self._named("the working directory", Path(directory))
        self.named: dict[Path, Access] = {}
        for access in ("read", "write"):
            for path in getattr(sandbox, access):
                whole = Path(directory or "", os.path.expanduser(path)).absolute()
                self.named[self._named(f"Sandbox.{access}", whole)] = access
        python = software.python_paths(variables)
        needed = (*software.system_paths(sandbox.network), *python, _OWN_CODE)
        self.software = sorted({self._followed(path) for path in needed if os.path.exists(path)})
        self.run_by_host = [*map(Path.resolve, (*software.prefixes(), *software.prefix_parts(), _OWN_CODE))]
        projects = [path.resolve() for path in python if not software.is_pythons(path) and path != _OWN_CODE]
        self._secret_files, self._searched_at = SecretFiles({*self.access, *projects}), 0.0
        self.secrets: set[Path] = set()
        """What the latest search has found."""
        if "write" in self.access.values():
            self._protect_imports()

    @property
    def access(self) -> dict[Path, Access]:
        return {self.directory: "write", **self.named} if self.directory else dict(self.named)

    def find_secrets(self) -> None:
        began, found = time.monotonic(), self._secret_files.find()
        if began >= self._searched_at:  # another interpreter's search may have overtaken this one
            self._searched_at, self.secrets = began, found

    def _protect_imports(self) -> None:
        """Make the host's own code read-only, or it could import a cell's module outside the sandbox."""
        imports = software.imported_from()
        chosen = [path for path in imports if self.named.get(path) == "write"]
        for path in imports:
            if path in chosen:
                warnings.warn(
                    f"Sandbox.write names {path}, from which this program imports modules, so cells can have "
                    "code run outside the sandbox.",
                    stacklevel=7,
                )
            elif access_in(self.access, path) == "write" and not any(map(path.is_relative_to, chosen)):
                self.named[path] = "read"

    def _named(self, option: str, path: Path) -> Path:
        if not os.path.exists(path):
            raise ConfigError(f"{option} names {path}, which does not exist")
        real = self._followed(path)
        if str(real) in ("/", "/tmp") or real.parts[1] in ("proc", "dev"):
            raise ConfigError(
                f"{option} cannot be {real}, because a sandbox has its own /, /tmp, /proc and /dev. "
                "Name the directories that cells need, such as one inside /tmp."
            )
        return real

    def _followed(self, path: Path) -> Path:
        """The real path. The links on the way are noted, so that `path` leads there in the sandbox too."""
        real = Path("/")
        for part in path.parts[1:]:
            real = real.parent if part == ".." else real / part
            if real.is_symlink():
                target = self.links[real] = os.readlink(real)
                real = self._followed(real.parent / target)
        return real


def access_in(mounts: Mapping[Path, Access], path: Path) -> Access | None:
    """The access given by the innermost mount that holds the path."""
    return next(filter(None, map(mounts.get, (path, *path.parents))), None)
