"""The environment variables that the child gets."""

import os
import re
from collections.abc import Mapping

from agentfn.models.secrets import variables_with_keys

_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|WEBHOOK|CONN(ECTION)?_?STR|^AGENTFN_MEMORY$"
    r"|(KEY|TOKEN|PASS|AUTH|AUTHORIZATION|BEARER|COOKIE|JWT|DSN|HEADER|_PWD|_PAT)S?(?![A-Z])",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|(?i:password|pwd|secret|token|key)=|PRIVATE KEY-----"
    r"|^(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza|eyJ|Bearer )\S{12}"
)
_LOCALE = re.compile(r"LANG|LANGUAGE|TZ|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME)")
_SETTINGS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace", "MPLBACKEND": "Agg"}


def child_environment(passed: Mapping[str, str]) -> dict[str, str]:
    with_keys = variables_with_keys()
    harmless = {
        name: value
        for name, value in os.environ.items()
        if not (name in with_keys or _SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
    }
    return {**harmless, **_SETTINGS, **passed}


def sandbox_environment(passed: Mapping[str, str]) -> dict[str, str]:
    local = {name: value for name, value in os.environ.items() if _LOCALE.fullmatch(name)}
    # These libraries take threads and memory for each core, which on a large machine is all a sandbox has.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), str(min(os.cpu_count() or 1, 4)))
    return {**local, **threads, **_SETTINGS, **passed}
