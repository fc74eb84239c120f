"""Starting an interpreter or a command in a sandbox, or saying why this system cannot."""

import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import ClassVar

from agentfn.errors import ConfigError
from agentfn.repl.launching import Child, Launcher, spawn
from agentfn.repl.sandbox import git_setup
from agentfn.repl.sandbox.confined import Confined
from agentfn.repl.sandbox.git_guard import GitGuard
from agentfn.repl.sandbox.grants import Access, Grants, access_in
from agentfn.repl.sandbox.mounts import Mounts
from agentfn.repl.sandbox.network import SharedNetwork
from agentfn.repl.sandbox.settings import SHARED_MEMORY_MB, Sandbox
from agentfn.repl.sandbox.syscalls import ARCHITECTURES, seccomp_filter
from agentfn.repositories.config import users_settings
from agentfn.repositories.finding import Repository, of_work_tree
from agentfn.tools.result_files import directory_for, remove_files

_HOME, _PRIVATE_DIRECTORY = "/tmp/cell-home", "/tmp/cell-work"
_READ: Access = "read"
_HOSTS = b"127.0.0.1 localhost sandbox\n::1 localhost\n"
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--hostname", "sandbox"),
    *("--die-with-parent", "--clearenv", "--proc", "/proc", "--dev", "/dev"),
    # With a first process of bubblewrap's own, /proc/1/exe would lead to the host's file, and not read-only.
    "--as-pid-1",
)
# SIGINT for a cell goes to the whole process group, and must not end bubblewrap.
_IGNORING_SIGINT = ("/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh")
# Root owns the host's /dev/null and the like, and could change their modes from inside.
_FOR_ROOT = (
    *("unshare", "--map-root-user", "--mount", "/bin/sh", "-c"),
    *('mount -n -o remount,bind,ro /dev && exec "$@" </dev/null', "sh"),
)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_LOCALE = re.compile(r"LANG|LANGUAGE|TZ|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME)")

_INSTALL = "Install bubblewrap 0.8 or later, as with `apt install bubblewrap` or `dnf install bubblewrap`."
_ALLOW_NAMESPACES = (
    "It needs user namespaces. On Ubuntu, load the AppArmor profile bwrap-userns-restrict from the package "
    "apparmor-profiles. Elsewhere, set the sysctl user.max_user_namespaces above 0, and "
    "kernel.unprivileged_userns_clone to 1 if there is one. Start a Docker container with --security-opt "
    "for each of seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
)


class Bubblewrap(Launcher):
    """With `is_project`, it starts the commands of a shell that works on `directory`."""

    _seen_to_work: ClassVar[set[str]] = set()
    private_directory = "/tmp"

    def __init__(
        self,
        sandbox: Sandbox,
        directory: str | None,
        env: Mapping[str, str],
        has_tools: bool,
        is_project: bool = False,
    ) -> None:
        super().__init__(directory, env, has_tools)
        machine, kernel = platform.machine(), platform.release()
        # An older kernel would count all of the user's processes toward one sandbox's limit.
        if machine not in ARCHITECTURES or [*map(int, re.findall(r"\d+", kernel)[:2])] < [5, 14]:
            raise ConfigError(
                f"the sandbox needs Linux 5.14 or later on x86-64 or ARM64, not {kernel} on {machine}. "
                "Run the whole program in a container or a virtual machine instead."
            )
        if (program := shutil.which("bwrap")) is None:
            raise ConfigError(f"the sandbox needs the program bwrap, which is not on the PATH. {_INSTALL}")
        self._program, self._sandbox, self._name = os.path.abspath(program), sandbox, os.urandom(8).hex()
        own = {"HOME": _HOME, "USER": "sandbox", "PATH": f"{os.path.dirname(sys.executable)}:{_SYSTEM_PATH}"}
        self._repository: Repository | None = None
        try:
            scratch = partial(directory_for, GitGuard, self._name) if is_project else None
            self._grants = Grants(sandbox, directory, env, scratch)
            own["PATH"] = self._set_up_project(own["PATH"]) if is_project else own["PATH"]
            self._variables = own | self.env | self._grants.variables
            self.survey = self._grants.survey
            if self._program not in self._seen_to_work:
                self._try_out()
        except OSError as error:
            raise ConfigError(f"no sandbox can be made: {error}") from None

    def _set_up_project(self, path: str) -> str:
        """Gives the commands' PATH, on which the user's programs work once their directories are named."""
        entries, top = [*path.split(":"), *os.get_exec_path()], self._grants.directory
        repository = top and of_work_tree(top)
        self._git_settings = users_settings(repository and repository.directory)
        if repository and access_in(self._grants.access, repository.directory) == "write":
            self._repository, self._common = repository, repository.common
            entries.insert(0, git_setup.WRAPPER_DIRECTORY)
            self.tidy_up()
        return ":".join(dict.fromkeys(entries))

    def _try_out(self) -> None:
        child = self.start([sys.executable, "-I", "-S", "-c", ""], (), None)
        try:
            child.begin()
            said = child.process.communicate()[1].decode(errors="replace").strip()
        finally:
            child.close()
            self.close()
        if child.process.returncode:
            advice = _INSTALL if "Unknown option" in said else _ALLOW_NAMESPACES
            raise ConfigError(f"no sandbox can be made on this system ({said}). {advice}")
        self._seen_to_work.add(self._program)

    def keeps_read_only(self, real: Path) -> bool:
        """Whether the user's settings or this program's own safety forbid writing a path."""
        grants = self._grants
        hosts = (path for path in grants.run_by_host if access_in(grants.access, path) == "write")
        return access_in(dict.fromkeys(hosts, _READ) | grants.access, real) == "read"

    def tidy_up(self) -> None:
        if self._repository:
            git_setup.clear_marks(self._repository, self._common)

    def shared_network(self) -> SharedNetwork:
        return SharedNetwork(self._program, _SYSTEM_PATH)

    def start(
        self,
        command: Sequence[str],
        descriptors: Sequence[int],
        key: Hashable,
        can_commit: bool = True,
        network: SharedNetwork | None = None,
    ) -> Child:
        sandbox, passed, user, group = self._sandbox, [*descriptors], os.geteuid(), os.getegid()
        grants = self._grants
        mounts = Mounts(grants, self.result_directory(key), can_commit)
        with ExitStack() as theirs, ExitStack() as ours:

            def holding(data: bytes) -> str:
                file = theirs.enter_context(tempfile.TemporaryFile())
                file.write(data)
                file.seek(0)
                passed.append(file.fileno())
                return str(file.fileno())

            info, their_info = map(open, os.pipe(), ("rb", "wb"))
            their_hold, hold = map(open, os.pipe(), ("rb", "wb"))
            for our_end, their_end in ((info, their_info), (hold, their_hold)):
                ours.enter_context(our_end)
                passed.append(theirs.enter_context(their_end).fileno())
            can_write = "write" in grants.access.values()
            variables = _machines_variables() | (git_setup.VARIABLES if can_write else {}) | self._variables
            files = {
                "/etc/passwd": f"sandbox:x:{user}:{group}::{_HOME}:/bin/sh\n".encode(),
                "/etc/group": f"sandbox:x:{group}:\n".encode(),
                **({} if sandbox.network else {"/etc/hosts": _HOSTS}),
            }
            if grants.is_project and (top := grants.directory):
                files |= git_setup.files_for_git(self._git_settings, top, mounts.hidden_in(top))
            wrapper = self._repository and git_setup.wrapper_for(self._repository)
            options = [
                *_ISOLATION,
                *(["--share-net"] if sandbox.network or network else ()),
                *(part for path, data in files.items() for part in ("--file", holding(data), path)),
                *(git_setup.wrapper_mounts(holding(wrapper)) if wrapper else ()),
                *(git_setup.hook_mounts(holding(git_setup.SCRIPT)) if can_write else ()),
                *("--info-fd", str(their_info.fileno()), "--block-fd", str(their_hold.fileno())),
                *("--seccomp", holding(seccomp_filter(platform.machine(), sandbox.network))),
                *(part for name, value in variables.items() for part in ("--setenv", name, value)),
                *("--size", str(SHARED_MEMORY_MB << 20), "--tmpfs", "/dev/shm"),
                *("--size", str(sandbox.disk_mb << 20), "--tmpfs", "/tmp", "--dir", _HOME),
                *(() if self.directory else ("--dir", _PRIVATE_DIRECTORY)),
                *mounts.arguments(),
                *(part for path in ("/proc", "/dev", "/") for part in ("--remount-ro", path)),
                *("--chdir", str(grants.directory or _PRIVATE_DIRECTORY)),
            ]
            # Options go in a file, because anyone can read a command line, and `env` may hold secrets.
            hidden = holding(b"".join(os.fsencode(option) + b"\0" for option in options))
            before = [*(() if grants.is_project else _IGNORING_SIGINT), *(network.entry if network else ())]
            before += _FOR_ROOT if user == 0 else ()
            whole = [*before, self._program, "--args", hidden, "--", *command]
            child = Confined(spawn(whole, passed, "/", {"PATH": _SYSTEM_PATH}), sandbox, mounts, info, hold)
            ours.pop_all()
        return child

    def practices(self) -> list[str]:
        sandbox, named = self._sandbox, self._grants.named
        place = "in a shared working directory" if self.directory else "in a private directory under /tmp"
        if self._grants.directory and named.get(self._grants.directory) == "read":
            place = "in a read-only working directory, so write files in /tmp"
        return [
            f"Cells run in a sandbox {'with' if sandbox.network else 'without'} a network, {place}. "
            f"It allows {sandbox.memory_mb} MB of memory, {sandbox.processes} processes and threads, and "
            f"{sandbox.disk_mb} MB in /tmp. Its /tmp is emptied when the variables are lost.",
            *(f"Cells can {access} {path}." for path, access in named.items()),
        ]

    def result_directory(self, key: Hashable) -> Path:
        return directory_for(key, self._name)

    def close(self) -> None:
        remove_files(self._name)


def _machines_variables() -> dict[str, str]:
    local = {name: value for name, value in os.environ.items() if _LOCALE.fullmatch(name)}
    # These libraries take threads and memory for each core, which on a large machine is all a sandbox has.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(min(os.cpu_count() or 1, 4)))
    return local | threads
