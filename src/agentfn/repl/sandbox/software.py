"""Where the system's programs, the host's Python and its packages are."""

import json
import os
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path
from types import ModuleType

# Not all of /usr or /etc: applications live in /usr/src, and credentials in /etc.
_SYSTEM = """
    bin sbin lib lib32 lib64 nix/store
    usr/bin usr/sbin usr/lib usr/lib32 usr/lib64 usr/libexec usr/include usr/share
    usr/local/bin usr/local/lib usr/local/lib64 usr/local/share
    etc/alternatives etc/fonts etc/ld.so.cache etc/localtime etc/matplotlibrc etc/mime.types etc/protocols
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


def system_paths(network: bool) -> list[Path]:
    return [Path("/", name) for name in (*_SYSTEM, *(_NETWORK if network else ()))]


def prefixes() -> set[Path]:
    return set(map(Path, (sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix)))


def prefix_parts() -> Iterator[Path]:
    for prefix in prefixes():
        is_conda = (prefix / "conda-meta").is_dir()  # conda's libraries keep data in the prefix
        yield from (prefix / name for name in (*_OF_A_PREFIX, *(("share", "ssl") if is_conda else ())))


def imported_from() -> list[Path]:
    """Where the host looks for modules, and the packages that it has imported, apart from Python's own."""
    modules = [module for module in [*sys.modules.values()] if type(module) is ModuleType]
    entries = [*sys.path, *(entry for module in modules for entry in vars(module).get("__path__") or ())]
    own = [path.resolve() for path in prefix_parts()]
    paths = {Path(entry).resolve() for entry in entries if os.path.isdir(entry or ".")}
    return sorted(path for path in paths if not any(map(path.is_relative_to, own)))


def python_variables(passed: Mapping[str, str]) -> dict[str, str]:
    """The variables with which another Python finds the same packages, from any directory and home."""
    variables = {"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {}
    for name in ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH"):
        if name in passed:
            variables[name] = passed[name]
        elif os.environ.get(name):
            variables[name] = ":".join(map(os.path.abspath, filter(None, os.environ[name].split(":"))))
    return variables


def python_paths(variables: Mapping[str, str]) -> list[Path]:
    paths = [Path(sys.executable), *prefix_parts()]
    searched, editable = _import_paths(tuple(variables.items()))
    for path in (Path(entry) for entry in searched if Path(entry).parts[:2] != ("/", "proc")):
        paths += [path] if _is_only_code(path) else _importable_in(path)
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


def is_pythons(path: Path) -> bool:
    return path.name.endswith("-packages") or any(map(path.is_relative_to, prefix_parts()))


def _is_only_code(path: Path) -> bool:
    """Whether the path can be mounted whole. An import path may be a project, with data and secrets."""
    return is_pythons(path) or not os.path.isdir(path) or any(path.glob("*.dist-info"))


def _importable_in(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if not path.name.partition(".")[0].isidentifier():
            continue
        if path.name.endswith((*all_suffixes(), ".egg-info")) or os.path.isfile(path / "__init__.py"):
            yield path
        else:  # it may be a namespace package
            yield from (found.parent for found in path.glob("*/__init__.py"))
