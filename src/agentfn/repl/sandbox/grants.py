"""The host's paths that a user has given to some sandboxes, and those that they need to run."""

import json
import os
import site
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from glob import glob
from importlib.machinery import all_suffixes
from pathlib import Path
from types import ModuleType
from typing import Literal

from agentfn.errors import ConfigError
from agentfn.repl.sandbox.git_guard import GitGuard, GitSurvey
from agentfn.repl.sandbox.settings import Sandbox
from agentfn.repositories.finding import own_directories_outside
from agentfn.secret_files import SecretFiles, files_of_stores

Access = Literal["read", "write", "hidden"]
Scratch = Callable[[], Path]

_OWN_CODE = Path(__file__).parents[2]
# Not all of /usr or /etc: applications live in /usr/src, and credentials in /etc.
_SYSTEM = """
    bin sbin lib lib32 lib64 nix/store
    usr/bin usr/sbin usr/lib usr/lib32 usr/lib64 usr/libexec usr/include usr/share
    usr/local/bin usr/local/lib usr/local/lib64 usr/local/share
    etc/alternatives etc/fonts etc/ld.so.cache etc/localtime etc/matplotlibrc etc/mime.types etc/protocols
""".split()  # noqa: SIM905
_BUILD_TOOLS = """
    etc/os-release etc/services etc/java-*/security etc/java-*/*.* etc/maven/m2.conf etc/maven/logging
""".split()  # noqa: SIM905
_NETWORK = """
    etc/hosts etc/resolv.conf etc/nsswitch.conf etc/services
    etc/ssl/certs etc/ssl/cert.pem etc/ca-certificates etc/pki/ca-trust etc/pki/tls/certs etc/pki/tls/cert.pem
""".split()  # noqa: SIM905
_OF_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg")
"""The parts of a Python prefix to mount. The whole prefix may be the user's home or a project."""

_REPORT = """
import json, sys
editable = (module for name, module in [*sys.modules.items()] if name.startswith("__editable__"))
print(json.dumps([sys.path, [path for each in editable for path in getattr(each, "MAPPING", {}).values()]]))
"""


class Grants:
    """The paths that all sandboxes of one REPL or shell get. Links are resolved before any can change one.

    Args:
        scratch: Only for a project that a shell works on, whose dot-files, code and git are all there to be
            used. Gives a directory of the host's for copies of git's files.
    """

    def __init__(
        self, sandbox: Sandbox, directory: str | None, env: Mapping[str, str], scratch: Scratch | None
    ) -> None:
        self._scratch, self.is_project = scratch, scratch is not None
        self.links: dict[Path, str] = {}
        self.directory = None if directory is None else self._named("the working directory", Path(directory))
        self.named: dict[Path, Access] = {}
        for access in ("read", "write"):
            for path in getattr(sandbox, access):
                whole = Path(directory or "", os.path.expanduser(path)).absolute()
                self.named[self._named(f"Sandbox.{access}", whole)] = access
        has_git = self.directory and self.is_project and self.named.get(self.directory) != "read"
        self._git_directories = own_directories_outside(self.directory) if self.directory and has_git else []
        self.variables = _python_variables(env)
        python = _python_paths(self.variables)
        names = (*_SYSTEM, *(_NETWORK if sandbox.network else ()), *(_BUILD_TOOLS if scratch else ()))
        system = [Path(path) for name in names for path in glob(f"/{name}")]
        needed = (*system, *python, _OWN_CODE)
        self.software = sorted({self._followed(path) for path in needed if os.path.exists(path)})
        self.run_by_host = run_by_host() + (_program_directories() if self.is_project else [])
        projects = [path.resolve() for path in python if not _is_pythons(path) and path != _OWN_CODE]
        self._secret_files, self._searched_at = SecretFiles({*self.access, *projects}), 0.0
        self.secrets: set[Path] = set()
        """What the latest search has found."""
        writable = [path for path, access in self.access.items() if access == "write"]
        self.git_guard = GitGuard(writable)
        self.git: GitSurvey | None = None
        """None until the first search, as for the sandbox that only tries the system out."""
        if writable and not self.is_project:
            self._protect_imports()

    @property
    def access(self) -> dict[Path, Access]:
        given = filter(None, (self.directory, *self._git_directories))
        writable: dict[Path, Access] = dict.fromkeys(given, "write")
        return writable | self.named

    def survey(self) -> None:
        """Find the secrets and the repositories as they are now."""
        began, found, git = time.monotonic(), self._secret_files.find(), self.git_guard.survey()
        # A store is not read, because closing it would release SQLite's locks.
        files = found - files_of_stores()
        for own in {path for each in git.named for path in (each.directory, each.common)}:
            if self._scratch and access_in(self.access, own) and self.named.get(own) != "write":
                self.git_guard.hide_secrets(git, own, files, self._scratch())
        if began >= self._searched_at:  # another sandbox's search may have overtaken this one
            self._searched_at, self.secrets, self.git = began, found | git.covers.keys(), git

    @property
    def secret_links(self) -> dict[Path, str]:
        return self._secret_files.links

    def _protect_imports(self) -> None:
        """Make the host's own code read-only, or it could import a cell's module outside the sandbox."""
        imports = imported_from()
        chosen = [path for path in imports if self.named.get(path) == "write"]
        for path in imports:
            if path in chosen:
                warnings.warn(
                    f"Sandbox.write names {path}, from which this program imports modules, so cells can have "
                    "code run outside the sandbox.",
                    stacklevel=8,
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


def _prefixes() -> set[Path]:
    return set(map(Path, (sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix)))


def _prefix_parts() -> Iterator[Path]:
    for prefix in _prefixes():
        is_conda = (prefix / "conda-meta").is_dir()  # conda's libraries keep data in the prefix
        yield from (prefix / name for name in (*_OF_A_PREFIX, *(("share", "ssl") if is_conda else ())))


def run_by_host() -> list[Path]:
    return [*map(Path.resolve, (*_prefixes(), *_prefix_parts(), _OWN_CODE))]


def _program_directories() -> list[Path]:
    """The real directories on the PATH. A program that is put there would run in place of git's or ours."""
    return [Path(entry).resolve() for entry in os.get_exec_path() if os.path.isabs(entry)]


def imported_from() -> list[Path]:
    """Where the host looks for modules, and the packages that it has imported, apart from Python's own."""
    modules = [module for module in [*sys.modules.values()] if type(module) is ModuleType]
    entries = [*sys.path, *(entry for module in modules for entry in vars(module).get("__path__") or ())]
    own = [path.resolve() for path in _prefix_parts()]
    paths = {Path(entry).resolve() for entry in entries if os.path.isdir(entry or ".")}
    return sorted(path for path in paths if not any(map(path.is_relative_to, own)))


def _python_variables(passed: Mapping[str, str]) -> dict[str, str]:
    """The variables with which another Python finds the same packages, from any directory and home."""
    variables = {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
    for name in ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH"):
        if name in passed:
            variables[name] = passed[name]
        elif os.environ.get(name):
            variables[name] = ":".join(map(os.path.abspath, filter(None, os.environ[name].split(":"))))
    return variables


def _python_paths(variables: Mapping[str, str]) -> list[Path]:
    paths = [Path(sys.executable), *_prefix_parts()]
    searched, editable = _import_paths(tuple(variables.items()))
    for path in (Path(entry) for entry in searched if Path(entry).parts[:2] != ("/", "proc")):
        # An import path may be a project, with data and secrets, which must not be mounted whole.
        is_only_code = _is_pythons(path) or not os.path.isdir(path) or any(path.glob("*.dist-info"))
        paths += [path] if is_only_code else _importable_in(path)
    # Setuptools names a single module without its suffix.
    return [*paths, *(Path(path + suffix) for path in editable for suffix in ("", ".py"))]


@cache
def _import_paths(variables: tuple[tuple[str, str], ...]) -> list[list[str]]:
    """A fresh Python's `sys.path` and editable installs. The host's path also has its script's directory."""
    command = [sys.executable, "-P", "-c", _REPORT]
    # Run in /proc, so that a relative entry, which is meant for the cells' directory, matches nothing.
    report = subprocess.run(command, cwd="/proc", env=dict(variables), input=b"", capture_output=True)
    if report.returncode:
        raise OSError(f"{sys.executable} does not start: {report.stderr.decode(errors='replace').strip()}")
    paths: list[list[str]] = json.loads(report.stdout.splitlines()[-1])
    return paths


def _is_pythons(path: Path) -> bool:
    return path.name.endswith("-packages") or any(map(path.is_relative_to, _prefix_parts()))


def _importable_in(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if not path.name.partition(".")[0].isidentifier():
            continue
        if path.name.endswith((*all_suffixes(), ".egg-info")) or os.path.isfile(path / "__init__.py"):
            yield path
        else:  # it may be a namespace package
            yield from (found.parent for found in path.glob("*/__init__.py"))
