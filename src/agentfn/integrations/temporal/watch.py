"""Waiting for a run to change. One query serves every run that this process waits on."""

import threading
import time
from concurrent.futures import Future

from agentfn.integrations.temporal.runs import Runs, State, UnknownRun
from agentfn.memory.database import outcome

POLL_SECONDS = 0.05


class Watch:
    """It polls, on a thread: NOTIFY would make all of the database's commits queue for one lock."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._waiting: dict[Future[State], tuple[str, State | None]] = {}
        self._polling = False
        self._lock = threading.Lock()

    async def changed(self, run_id: str, known: State | None) -> State:
        news: Future[State] = Future()
        with self._lock:
            self._waiting[news] = (run_id, known)
            if not self._polling:
                self._polling = True
                threading.Thread(target=self._poll, name="agentfn-runs", daemon=True).start()
        try:
            return await outcome(news)
        finally:
            with self._lock:
                del self._waiting[news]

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                waiting = [(news, *what) for news, what in self._waiting.items() if not news.done()]
                self._polling = bool(waiting)
            if not waiting:
                return
            try:
                states = self._runs.states([run_id for _, run_id, _ in waiting]).result()
            except Exception as error:
                for news, _, _ in waiting:
                    news.set_exception(error)
                continue
            for news, run_id, known in waiting:
                if run_id not in states:
                    news.set_exception(UnknownRun(run_id))
                elif states[run_id] != known:
                    news.set_result(states[run_id])
