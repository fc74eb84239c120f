"""`shell` and `shell_job`, with and without a sandbox."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from agentfn import CodingToolset, ConfigError, Hooks, PyRepl, SelfReference, llm_function, web
from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, eventually, make_agent
from support.kits import SANDBOXES, Coder, edit, is_running, put, shell, write
from support.tool_calls import read


@pytest.fixture(params=SANDBOXES)
def sandbox(request):
    return request.param


@pytest.fixture
def forever():
    """A command that no other test runs."""
    return f"sleep 9{int.from_bytes(os.urandom(3))}"


def job(result, **options):
    return Call("shell_job", job=re.match(r"Job (\w+) is running", result)[1], **options)


def file_in(result):
    return re.search(r"is in the file (\S+)", result)[1]


async def test_a_command_gives_its_exit_code_and_its_output_in_order(root, coder, sandbox):
    use = coder(sandbox)
    result = await use(shell("pwd; echo '中' >&2; [[ a ]] && cat; printf '\\xff'; exit 3"))
    assert result == f"exit code 3\n\noutput:\n{root}\n中\n\ufffd"
    assert await use(shell("true")) == "exit code 0"
    assert (await use(shell("kill -INT $$"))).startswith("exit code 130")
    for call in (shell(" "), shell("a\0"), shell("#" * 200_000), shell("true", timeout_seconds=-1)):
        assert (await use(call)).startswith("Error: ")


async def test_output_comes_while_the_command_runs(root, coder, sandbox):
    command = shell("echo first; until [ -e seen ]; do sleep 0.01; done; echo second")
    agent = make_agent(ScriptedModel(command, "done"), *coder(sandbox).kit.toolset, approve=lambda call: True)
    pieces = []
    async for output in agent("go"):
        if getattr(getattr(output, "event", None), "event_name", "") == "shell_output":
            pieces.append(output.event.data["text"])
            (root / "seen").touch()
    assert pieces == ["first\n", "second\n"]


async def test_a_command_waits_for_the_edits_before_it(coder, sandbox):
    calls = [put("a.txt", "one"), edit("one", "two"), shell("cat a.txt; echo three > a.txt"), read()]
    await (use := coder(sandbox))(calls)
    assert use.outputs.results[2:] == ["exit code 0\n\noutput:\ntwo", "1 | three"]


async def test_a_runaway_command_is_stopped_with_all_that_it_started(coder, sandbox, forever):
    use = coder(sandbox)
    result = await use(
        shell(f"trap '' TERM; echo so far; {forever} & timeout 900 {forever}", timeout_seconds=1)
    )
    assert re.match(r"Error: The command was stopped after 1 s\..*background.*\n\noutput:\nso far", result)
    assert await use(shell(f"{forever} & echo left")) == "exit code 0\n\noutput:\nleft"
    await eventually(lambda: not is_running(forever))


async def test_long_output_has_both_ends_and_all_of_it_can_be_read(coder, sandbox):
    use = coder(sandbox)
    result = await use(shell("seq 500000"))
    assert len(result) < 17_000 and "500,000 lines" in result and "output:\n1\n2\n" in result
    assert result.endswith("499999\n500000")
    assert "".join(each["text"] for each in use.events("shell_output")).endswith("is not streamed ...]\n")
    path = file_in(result)
    assert await use(read(path, start_line=250_000, end_line=250_000)) == "250000 | 250000"
    assert await use(Call("grep", pattern="^123456$", path=path)) == f"{path}:123456: 123456"
    assert await use(shell(f"seq 500000 | cmp - {path}")) == "exit code 0"
    other = Coder(use.kit)
    assert "outside the workspace" in await other(read(path))
    assert not sandbox or "No such file" in await other(shell(f"cat {path}"))
    use.kit.close()
    assert not os.path.exists(path)


async def test_an_endless_flood_is_stopped_and_what_came_is_kept(coder, sandbox):
    result = await (use := coder(sandbox))(shell("seq inf"))
    assert result.startswith("Error: The command was stopped, because it printed over 30 MiB")
    path = file_in(result)
    assert await use(shell(f"seq inf | head -c $(wc -c < {path}) | cmp - {path}")) == "exit code 0"
    assert await use(read(path, start_line=4_000_000, end_line=4_000_000)) == "4000000 | 4000000"


async def test_an_abort_stops_the_command(coder, sandbox, forever):
    task = asyncio.create_task(coder(sandbox)(shell(forever)))
    await eventually(lambda: is_running(f"^{forever}"))
    task.cancel()
    await asyncio.wait([task])
    await eventually(lambda: not is_running(forever))


async def test_a_job_can_be_read_in_later_turns_and_stopped(root, coder, sandbox, forever):
    use = coder(sandbox)
    command = f"until [ -e go ]; do sleep 0.01; done; echo two; touch said; {forever}"
    started = await use(shell(command, background=True))
    (root / "go").touch()
    await eventually((root / "said").exists)
    assert (await use(job(started, wait_seconds=0.2))).endswith(
        "is running. shell_job reads or stops it.\n\noutput:\ntwo"
    )
    assert "there is no job" in await Coder(use.kit)(job(started, stop=True))
    assert (await use(job(started, stop=True))).startswith("The command was stopped, as you asked.")
    await eventually(lambda: not is_running(forever))
    assert "The jobs are: none" in await use(job(started))
    started = await use(shell("until [ -e end ]; do sleep 0.01; done; exit 4", background=True))
    assert await use(put("end"), job(started, wait_seconds=60)) == "exit code 4"


@pytest.mark.live
async def test_a_command_reaches_its_own_conversations_server_and_no_other(root, coder):
    use = coder(True)
    write(root, {"page": "served"})
    await use(shell("python -m http.server 8123 -b 127.0.0.1", background=True))
    fetch = "python -c \"import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/page').read())\""
    assert "b'served'" in await use(
        shell(f"until {fetch} 2>/dev/null; do sleep 0.1; done", timeout_seconds=60)
    )
    assert "Connection refused" in await Coder(use.kit)(shell(fetch))


@pytest.mark.parametrize("end", ["delete", "erase", "close", "typed function"])
async def test_a_job_ends_with_its_conversation(coder, sandbox, forever, end):
    memory, start = SelfReference(":memory:"), shell(forever, background=True)
    use = coder(sandbox, self_reference=memory, user_id="ann" if end == "erase" else None)
    if end == "typed function":
        model = ScriptedModel(start, lambda request: str(is_running(forever)))

        @llm_function(model, toolkit=use.kit.toolset, approve=lambda call: True)
        async def work() -> str:
            """Work."""

        assert await work() == "True"
    else:
        await use(start)
        await eventually(lambda: is_running(forever))
        {
            "delete": lambda: memory.delete("assistant"),
            "erase": memory.user("ann").erase,
            "close": use.kit.close,
        }[end]()
    await eventually(lambda: not is_running(forever))


async def test_a_forks_job_ends_with_it_and_a_repl_keeps_its_state_beside_the_kit(coder, forever):
    memory, kit = SelfReference(":memory:"), coder().kit
    spawn = "runtime.selfref.fork.spawn('Serve.'); runtime.selfref.fork.gather_all(); kept"
    for tools, replies in [
        ([], [Call("execute_code", code="kept = 42"), "ok"]),
        (kit.toolset, [Call("execute_code", code=spawn), shell(forever, background=True), "Served.", "ok"]),
    ]:
        with closing(PyRepl()) as repl:
            model, options = ScriptedModel(*replies), {"self_reference": memory, "approve": lambda call: True}
            outputs = await collect(make_agent(model, *tools, *repl.toolset, **options)("go"))
    assert outputs.results[-1].endswith("value:\n42") and "is running" in str(model.requests[2].messages[-1])
    await eventually(lambda: not is_running(forever))


@pytest.mark.parametrize("has_memory", [True, False])
async def test_a_users_jobs_and_outputs_are_their_own(coder, sandbox, forever, has_memory):
    options = {"self_reference": SelfReference(":memory:")} if has_memory else {}
    ann = coder(sandbox, user_id="ann", **options)
    started, long = await ann(shell(forever, background=True)), await ann(shell("seq 10000"))
    (bob := Coder(ann.kit, user_id="bob", **options)).history = ann.history
    assert "The jobs are: none" in await bob(job(started, stop=True))
    assert "outside the workspace" in await bob(read(file_in(long)))
    assert "is running" in await ann(job(started)) and await ann(read(file_in(long), end_line=1)) == "1 | 1"


async def test_a_conversation_has_a_limited_number_of_jobs(coder, forever, monkeypatch):
    monkeypatch.setattr("agentfn.coding.shell.tools._FIRST_LOOK", 0)
    assert "can have 8 jobs. Stop one" in await coder()([shell(forever, background=True)] * 9)


PROGRAM = """
import sys
from agentfn import CodingToolset, llm_chat
from agentfn.testing import Call, ScriptedModel

command = f"sleep {sys.argv[1]}"
model = ScriptedModel(Call("shell", command=command, background=True), Call("shell", command=command + "0"))

@llm_chat(model, toolkit=CodingToolset(".", sys.argv[2] == "True").toolset, approve=lambda call: True)
async def agent(message: str):
    "Work."

agent.run_sync("go")
"""


async def test_no_command_outlives_a_killed_program(root, sandbox, forever):
    with subprocess.Popen([sys.executable, "-Pc", PROGRAM, forever[6:], str(sandbox)], cwd=root) as program:
        await eventually(lambda: is_running(f"^{forever}0"))
        program.send_signal(signal.SIGKILL)
    await eventually(lambda: not is_running(forever))


async def test_keys_are_in_no_commands_environment(coder, sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    assert "canary" not in (result := await coder(sandbox)(shell("env"))) and "PATH=" in result


async def test_what_a_hook_hides_is_in_no_event_or_file(coder, sandbox):
    class Hide(Hooks):
        def redact(self, text):
            return text.replace("canary", "[hidden]")

    use = coder(sandbox, hooks=[Hide()])
    result = await use(shell("printf can; sleep 0.2; echo ary; seq 10000"))
    with open(file_in(result)) as file:
        assert (file.readline(), use.events("shell_output")) == ("[hidden]\n", [])


async def test_only_a_command_outside_a_sandbox_needs_approval(root, coder, sandbox):
    result = await coder(sandbox, approve=None)(shell("touch made"))
    assert ((root / "made").exists(), "nobody to ask" in result) == (sandbox, not sandbox)


async def test_where_there_is_no_sandbox_commands_need_approval_and_users_get_none(root, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match="apt install bubblewrap"):
        CodingToolset(root, sandbox=True)
    kit = CodingToolset(root)
    assert "each shell command needs approval, because the sandbox needs the program bwrap" in caplog.text
    assert "nobody to ask" in await Coder(kit, approve=None)(shell("echo > made"))
    assert "needs a sandbox, or else sandbox=False" in await Coder(kit, user_id="ann")(shell("echo > made"))
    assert not (root / "made").exists()
    agent = make_agent(ScriptedModel(), *kit.toolset, self_reference=SelfReference(":memory:"))
    with pytest.raises(ConfigError, match="needs a sandbox, or else sandbox=False"):
        web.app(agent, authenticate=lambda request: "ann")


async def test_commands_leave_no_threads_or_descriptors(coder, sandbox):
    use = coder(sandbox)
    await use(shell("true"))
    before = len(os.listdir("/proc/self/fd"))
    await collect(
        make_agent(ScriptedModel([shell("true")] * 10, "ok"), *use.kit.toolset, **use.options)("go")
    )
    await eventually(lambda: all(thread.name != "agentfn command" for thread in threading.enumerate()))
    assert len(os.listdir("/proc/self/fd")) <= before
