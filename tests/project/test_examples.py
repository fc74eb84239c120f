"""The examples about the core run."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from support.command import COMMAND, at, said
from support.example_programs import EXAMPLES, environment, run_example
from support.programs.run_page import blocks
from support.providers.server import call
from support.stores import sql


def test_wrappers(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.script("Apple.", "Pear.")
    run_example("wrappers.py", server)
    printed = run_example("wrappers.py", server)
    assert ("2 -> 4 messages" in printed, printed.splitlines()[-1]) == (True, "Pear.")
    assert len(json.loads((tmp_path / "conversation.json").read_text())) == 4


def test_the_support_desk_is_the_tutorial_s_program_which_the_manual_s_tests_run():
    (shown,) = [
        b[3] for b in blocks(EXAMPLES.parent / "docs/tutorial.md") if b[:2] == ("file", "support_desk.py")
    ]
    assert (EXAMPLES / "support_desk.py").read_text().partition('"""\n\n')[2] == shown


def test_typed_function(server):
    server.script(
        '{"name": "Eiffel Tower", "year_completed": 1889, "place": {"city": "Paris", "country": "France"}}'
    )
    assert "Place(city='Paris'" in run_example("typed_function.py", server)


@pytest.mark.live
def test_coding_agent(server, tmp_path):
    shutil.copy(EXAMPLES / "coding_agent.py", tmp_path)
    write = call("write_file", path="answer.py", content="print(6 * 7)")
    server.script(write, call("shell", command="python answer.py > out; cat out"), "It is 42.", "Still 42.")
    for question in ("Go", "Sure?"):
        command = [*COMMAND, *at(server), "--agent", "coding_agent.py:coder", question]
        done = subprocess.run(command, input="", cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert said(server, "tool") == ["Wrote 12 bytes to answer.py.", "exit code 0\n\noutput:\n42"]


@pytest.mark.parametrize("name", ["coding_agent.py", "csv_analyst.py", "remote_agent.py"])
def test_an_example_that_needs_more_says_what(name, tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / name], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, name in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.live
def test_csv_analyst_goes_on_after_a_kill_and_splits_its_work_over_forks(server, tmp_path):
    (data := tmp_path / "sales.csv").write_bytes("\ufeffmonth,sold\r\nJan,3\r\nFeb,9\r\n".encode())
    command = [sys.executable, EXAMPLES / "csv_analyst.py", "sales.csv"]
    options = {"cwd": tmp_path, "env": environment(server) | {"BROWSER": "true"}, "text": True}

    def ask(*question):
        done = subprocess.run([*command, *question], capture_output=True, **options)
        assert done.stderr == ""
        return done.stdout

    code = (
        f"import pandas; sold = pandas.read_csv('{data}', index_col='month').sold; sold.plot(); sold.idxmax()"
    )
    server.script(call("execute_code", code=code), "February.")
    assert ask("Which month sold most?") == "Saved chart-1.png\nFebruary.\n"
    system, _, _, result, _ = server.sent["messages"]
    assert ("['month', 'sold']" in system["content"], result["content"].endswith("'Feb'")) == (True, True)
    assert (tmp_path / "chart-1.png").read_bytes()[1:4] == b"PNG"

    data.write_text("month,sold\n")  # from here on, only the variables have the numbers
    server.script(lambda _: killed.kill() or "Too late.")
    with subprocess.Popen([*command, "And the sum and the least?"], **options) as killed:
        assert killed.wait() == -signal.SIGKILL
    sql(str(tmp_path / ".agentfn/memory.db"), "UPDATE agentfn_keys SET expires = 0")  # as 8 s later

    def reply(request):
        last = request.json["messages"][-1]
        if last["role"] == "tool":
            return last["content"].rpartition("\n")[2]
        if last["content"] in ("sum", "min"):
            return call("execute_code", code=f"int(sold.{last['content']}())")
        split = "f = runtime.selfref.fork; f.spawn('sum'); f.spawn('min')"
        return call("execute_code", code=f"{split}; [each['response'] for each in f.gather_all().values()]")

    server.script(reply)
    assert ask() == "['12', '3']\n"
