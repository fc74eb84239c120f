"""For each line "STORE N" of its input, a child migrates the store, and is killed after N statements.

It prints each child's exit code. A child whose migration has fewer statements ends with 0.
"""

import itertools
import os
import signal
import sys

from agentfn import SelfReference
from agentfn.storage.databases import postgres, sqlite
from agentfn.storage.migrations.upgrading import upgrade


def open_until(store, statements):
    def dying_upgrade(query, *others):
        def counted(*statement):
            rows = query(*statement)
            if next(numbers) == statements:
                os.kill(os.getpid(), signal.SIGKILL)
            return rows

        if "://" not in store:
            query("PRAGMA cache_size = 1")  # as in a large store, changes reach the files before their commit
        upgrade(counted, *others)

    numbers = itertools.count(1)
    postgres.upgrade = sqlite.upgrade = dying_upgrade
    SelfReference(store).list_history_keys()


print("ready", flush=True)
for line in sys.stdin:
    store, statements = line.split()
    if not os.fork():
        open_until(store, int(statements))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
