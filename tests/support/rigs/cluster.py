"""A private Temporal server and worker processes on loopback, and the rules that a whole stream keeps."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import psycopg

import agentfn
from support.paths import ROOT
from support.rigs.postgres import free_port, is_listening, wait_until


class TemporalServer:
    def __enter__(self):
        program = shutil.which("temporal") or shutil.which(ROOT / ".tools/temporal/bin/temporal")
        assert program, "the temporal CLI is not installed; `make servers` installs it"
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        options = ["--headless", "--ip=127.0.0.1", f"--port={port}", "--log-level=never"]
        self.process = subprocess.Popen([program, "server", "start-dev", *options], stdout=subprocess.DEVNULL)

        def is_ready():
            ask = [program, "workflow", "count", f"--address={self.address}"]
            return is_listening(port) and subprocess.run(ask, capture_output=True).returncode == 0

        wait_until(is_ready, self.process)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Workers:
    """`agentfn worker` processes. Leaving the block kills those that are left."""

    def __init__(self, spec, address, url, *options, **variables):
        self._command = [sys.executable, "-m", "agentfn", "worker", spec, "--temporal", address]
        self._command += ["--memory", url, *map(str, options)]
        self._environment = os.environ | variables
        self.started = []

    def __enter__(self):
        self._logs = tempfile.TemporaryDirectory(prefix="agentfn-workers-")
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            process.wait()
        self._logs.cleanup()

    def start(self):
        """A new worker, once it is serving."""
        with tempfile.NamedTemporaryFile(dir=self._logs.name, delete=False) as log:
            process = subprocess.Popen(self._command, env=self._environment, stdout=log, stderr=log)
        process.log = Path(log.name)
        self.started.append(process)
        try:
            wait_until(lambda: "serving" in process.log.read_text(), process)
        except AssertionError as failure:
            raise AssertionError(f"{failure}: {process.log.read_text()}") from None
        return process


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def _follows(**table):
    return {before: set(after.split()) for before, after in table.items()}


FOLLOWS = _follows(
    nothing="react_start",
    react_start="react_iteration_start",
    react_iteration_start="llm_call_start",
    llm_call_start="llm_call_end llm_call_error",
    llm_call_error="llm_call_start",
    llm_call_end="tool_calls_batch_start react_iteration_end",
    tool_calls_batch_start="tool_calls_batch_end pause",
    pause="react_start",
    tool_calls_batch_end="react_iteration_end",
    react_iteration_end="react_iteration_start react_end",
)


def assert_whole(outputs):
    """A completed turn's outputs have no gap and no repeat, and tell the same story as its history."""
    *outputs, final = outputs
    events = [output.event for output in outputs]
    assert [output.origin.event_seq for output in outputs] == list(range(1, len(events) + 1))
    assert len({(event.trace_id, event.origin.session_id) for event in events}) == 1
    own = [event for event in events if event.origin.is_root]
    state, text, iterations, calls, told = "nothing", "", 0, defaultdict(list), []
    for event in own:
        kind = "pause" if "pending" in event.extra else event.event_type.value
        if kind in FOLLOWS or kind == "react_end":
            goes_on = calls and (state, kind) == ("react_iteration_start", "tool_calls_batch_start")
            assert kind in FOLLOWS[state] or goes_on, f"{kind} after {state}"
            state = kind
        match event:
            case agentfn.ReactIterationStartEvent():
                iterations += 1
            case agentfn.UserMessageEvent():
                assert state in ("react_iteration_start", "llm_call_error"), state  # a model call is next
                told.append(("user", event.message["content"]))
            case agentfn.ToolCallsBatchStartEvent():
                announced = [call.id for call in event.tool_calls]
            case agentfn.LLMCallStartEvent():
                text = ""
            case agentfn.LLMChunkArriveEvent():
                text += event.delta
                assert (state, event.accumulated_content) == ("llm_call_start", text)
            case agentfn.LLMCallErrorEvent():
                assert event.will_retry
            case agentfn.LLMCallEndEvent():
                assert event.content == text
                asked = [call.id for call in event.tool_calls]
                told.append(("assistant", text))
            case agentfn.ToolCallStartEvent() | agentfn.ToolCallEndEvent():
                assert state == "tool_calls_batch_start"
                calls[event.tool_call_id].append(event)
            case agentfn.ToolCallsBatchEndEvent():
                assert sorted(calls) == sorted(asked)
                results = [(result["tool_call_id"], result["result"]) for result in event.tool_results]
                assert results == [(call_id, calls[call_id][-1].result) for call_id in announced]
                for call_id in asked:
                    start, end = calls.pop(call_id)
                    assert (start.event_type, end.event_type) == ("tool_call_start", "tool_call_end")
                    told.append(("tool", str(end.result)))
        assert event.iteration == iterations
        if kind == "pause":  # its iteration, and each call that waits, are announced again
            iterations -= 1
            for call in event.extra["pending"]:
                calls[call["tool_call_id"]].clear()
    end, replies = own[-1], sum(role == "assistant" for role, _ in told)
    assert (state, end.final_response, end.final_messages) == ("react_end", final.response, final.messages)
    assert [(message["role"], message["content"] or "") for message in final.messages[-len(told) :]] == told
    assert (end.total_iterations, end.total_llm_calls) == (iterations, replies)
    assert end.total_tool_calls == sum(role == "tool" for role, _ in told)
    starts = [e.origin.agent_call_id for e in events if e.event_type == "react_start"]
    assert sorted(starts) == sorted(e.origin.agent_call_id for e in events if e.event_type == "react_end")
