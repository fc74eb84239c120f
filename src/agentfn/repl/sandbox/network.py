"""A loopback interface that several sandboxes share, so that one can reach a server in another."""

import json
import os
import shutil
import subprocess
import weakref


class SharedNetwork:
    """A network namespace with no way out. Raises OSError if this system cannot share one."""

    def __init__(self, bubblewrap: str, system_path: str) -> None:
        maker = [bubblewrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--info-fd", "2"]
        maker += ["--", "/bin/sh", "-c", "echo; exec 2>&-; read line"]
        pipe, names = subprocess.PIPE, []
        with subprocess.Popen(maker, stdin=pipe, stdout=pipe, stderr=pipe, env={}, cwd="/") as process:
            assert process.stdout and process.stderr
            if not process.stdout.readline():
                raise OSError("no network namespace can be made")
            pid = json.loads(os.read(process.stderr.fileno(), 2**16))["child-pid"]
            for kind in ("user", "net"):  # an open descriptor keeps a namespace after its last process
                weakref.finalize(self, os.close, held := os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY))
                names.append(f"--{kind}=/proc/{os.getpid()}/fd/{held}")
        self.entry = [
            shutil.which("nsenter", path=system_path) or "nsenter",
            "--preserve-credentials",
            *names,
        ]
        """Runs the command that follows it in the namespace."""
        if subprocess.run([*self.entry, "/bin/sh", "-c", ""], capture_output=True, env={}).returncode:
            raise OSError("the network namespace cannot be entered")
