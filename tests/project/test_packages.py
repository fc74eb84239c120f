"""Both import paths, what an import does, and what a type checker sees."""

import importlib
import subprocess
import sys

import pytest

import agentfn
from support.helpers import run_python

EVENTS = """
    ReActEvent ReActEventType ReactStartEvent ReactIterationStartEvent LLMCallStartEvent LLMChunkArriveEvent
    LLMCallEndEvent LLMCallErrorEvent ToolCallsBatchStartEvent ToolCallStartEvent ToolCallArgumentsDeltaEvent
    ToolCallEndEvent ToolCallErrorEvent ToolCallsBatchEndEvent ReactIterationEndEvent ReactEndEvent
    CustomEvent ToolCallResult
"""
STREAM = (
    "ReactOutput ResponseYield EventYield EventOrigin is_response_yield is_event_yield responses_only "
    "events_only filter_events with_event_observer"
)
OLD_PATHS = {
    "": "llm_chat llm_function tool Tool OpenAICompatible OpenAIResponsesCompatible APIKeyPool "
    "SelfReference tui app_log push_error async_llm_function",
    ".hooks": f"{EVENTS} {STREAM} AbortSignal ABORT_SIGNAL_PARAM ToolEventEmitter",
    ".hooks.events": EVENTS,
    ".hooks.stream": STREAM,
    ".hooks.abort": "AbortSignal ABORT_SIGNAL_PARAM",
    ".hooks.event_emitter": "ToolEventEmitter",
    ".type": "Text ImgUrl ImgPath UserChatMessage HistoryList MessageList ToolCall ToolCallArguments "
    "ToolDefinitionList ToolResult LLMResponse LLMStreamChunk LLMUsage",
    ".builtin": "PyRepl FileToolset SelfReference SelfRefSession",
    ".tool": "Tool tool",
    ".llm_decorator": "llm_chat llm_function",
    ".interface": "LLM_Interface APIKeyPool OpenAICompatible OpenAIResponsesCompatible AnthropicCompatible",
    ".interface.llm_interface": "LLM_Interface",
    ".interface.openai_compatible": "OpenAICompatible",
    ".utils.tui": "tui ToolRenderSnapshot ToolEventRenderUpdate",
    ".logger": "app_log push_warning push_error log_context",
    ".runtime.primitives": "PrimitivePack PrimitiveCallContext",
    ".runtime.selfref": "SELF_REFERENCE_TOOLKIT_OVERRIDE_TEMPLATE_PARAM",
    ".observability": "flush_all_observations",
    ".base.post_process": "extract_content_from_stream_response",
}


@pytest.mark.parametrize("path", OLD_PATHS)
def test_the_old_paths_hand_on_the_same_objects(path):
    module = importlib.import_module(f"SimpleLLMFunc{path}")
    exec(f"from SimpleLLMFunc{path} import *", exported := {})
    for name in OLD_PATHS[path].split():
        assert name in exported
        assert getattr(module, name) is getattr(agentfn, name, getattr(module, name))
    assert importlib.import_module("SimpleLLMFunc").tool is agentfn.tool


async def test_the_shims(caplog):
    from agentfn.testing import ScriptedModel
    from SimpleLLMFunc.base.post_process import extract_content_from_stream_response
    from SimpleLLMFunc.logger import push_warning
    from SimpleLLMFunc.observability import flush_all_observations

    chunks = ScriptedModel("Hello").chat_stream(messages=[{"role": "user", "content": "hi"}])
    assert [extract_content_from_stream_response(chunk, "f") async for chunk in chunks] == ["Hell", "o", ""]
    push_warning("100%s", location="here")
    flush_all_observations()
    assert caplog.messages == ["100%s"]


def test_importing_does_nothing_and_loads_nothing_heavy(tmp_path):
    program = """
        import logging, signal, sys, threading
        def hooks():
            handlers = [sys.excepthook, signal.getsignal(signal.SIGINT), *logging.root.handlers]
            return handlers, threading.active_count()
        before, audited = hooks(), []
        sys.addaudithook(lambda event, _: audited.append(event))
        import agentfn, SimpleLLMFunc, SimpleLLMFunc.hooks, SimpleLLMFunc.builtin, SimpleLLMFunc.utils.tui
        assert hooks() == before
        assert not [event for event in audited if event.startswith(("socket.", "subprocess."))]
        heavy = {"aiohttp", "pydantic", "rich", "textual", "psycopg", "mcp", "opentelemetry", "xllamacpp"}
        assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
        for name in agentfn.__all__:
            getattr(agentfn, name)
    """
    done = run_python(program, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


USER_CODE = """
from typing import assert_type
from agentfn import AbortSignal, MessageList, ReactOutput, is_response_yield, llm_chat, llm_function, tool
from agentfn import CustomEvent
from SimpleLLMFunc.hooks import EventYield, ReactEndEvent
from SimpleLLMFunc.hooks.events import ToolCallEndEvent
from SimpleLLMFunc.hooks.stream import ReactEnded  # wrong

@tool(timeout=1)
def add(a: int) -> int: return a

@llm_chat("local", toolkit=[add], temperature=0)
async def chat(message: str, history: MessageList | None = None) -> None: ...

@llm_function("local")
async def count(text: str) -> int: raise NotImplementedError

class Desk:
    @llm_function("local")
    def ask(self, text: str) -> list[str]: raise NotImplementedError

async def main() -> None:
    assert_type(await count("a"), int)
    assert_type(Desk().ask("a"), list[str])
    async for value in count.map(["a"]):
        assert_type(value, int)
    async for output in chat("hi", _abort_signal=AbortSignal()):
        assert_type(output, ReactOutput)
        if is_response_yield(output):
            assert_type(output.messages, MessageList)
    chat(3)  # wrong
    chat("hi", histroy=[])  # wrong
    await count()  # wrong
    Desk().ask(1)  # wrong
    add("a")  # wrong
"""


@pytest.mark.timeout(300)
@pytest.mark.long
def test_a_type_checker_sees_the_real_parameters(tmp_path):
    (tmp_path / "user.py").write_text(USER_CODE)
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "user.py"], cwd=tmp_path, capture_output=True, text=True
    )
    flagged = {int(line.split(":")[1]) for line in report.stdout.splitlines() if ": error:" in line}
    assert flagged == {n for n, line in enumerate(USER_CODE.splitlines(), 1) if line.endswith("# wrong")}, (
        report.stdout
    )
