"""A user's hooks: on the message, the request, the tools and the answer."""

import asyncio
import json
import sqlite3
import traceback
from contextlib import closing

import pytest

from agentfn import (
    AbortSignal,
    ConfigError,
    Limits,
    LLMCallStartEvent,
    OutputError,
    PyRepl,
    RefusalError,
    SelfReference,
    ServerError,
    ToolCallEndEvent,
    ToolCallErrorEvent,
    ToolError,
    instrument,
    llm_function,
    tool,
)
from agentfn.testing import Call, Reply, ScriptedModel, use_model
from support.clock import skip_ahead
from support.helpers import PNG, Outputs, add, collect, image, make_agent, other_tasks, run_python
from support.providers.server import call, error
from support.scenes import FORK, SECRET, Hide, chatter, hook, is_summary_request


@pytest.mark.parametrize("stream", [False, True])
async def test_a_secret_that_a_hook_removes_is_in_no_request_event_span_row_log_or_file(
    traces,
    tmp_path,
    caplog,
    monkeypatch,
    stream,
):
    instrument(traces.provider, capture_content=True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def record():
        return {"card": SECRET}

    def broken():
        raise ValueError(f"bad card {SECRET}")

    @tool(too_long_to_file=True)
    def dump():
        return f"{SECRET} " * 30_000

    def reply(request):
        last = request.messages[-1]
        if is_summary_request(request.messages) or last["role"] == "tool":
            return "ok"
        calls = [Call("record"), Call("broken"), Call("dump")]
        children = [Call("expert", question="sub"), Call("execute_code", code=FORK)]
        return calls if last["content"].endswith("sub") else calls + children

    model, repl, memory = (
        ScriptedModel(reply, context_window=12_000),
        PyRepl(),
        SelfReference(tmp_path / "m.db"),
    )

    @llm_function(model, toolkit=[record, broken, dump])
    async def expert(question: str): ...

    tools = (record, broken, dump, expert, *repl.toolset)
    agent = make_agent(model, *tools, hooks=[Hide()], self_reference=memory, stream=stream)
    outputs = Outputs()
    for _ in range(3):
        await collect(agent(f"My card is {SECRET}."), outputs)
    repl.close()
    with closing(sqlite3.connect(tmp_path / "m.db")) as connection:
        rows = "\n".join(connection.iterdump())
    places = {
        "requests": repr(model.requests),
        "events": json.dumps(
            [[event.to_dict() for event in outputs.events], [each.messages for each in outputs]]
        ),
        "errors": "".join(
            "".join(traceback.format_exception(e.error)) for e in outputs.of(ToolCallErrorEvent)
        ),
        "spans": "".join(span.to_json() for span in traces.named()),
        "rows": rows,
        "log": caplog.text,
        "files": "".join(path.read_text() for path in tmp_path.rglob("agentfn-result-*")),
    }
    assert {name: (SECRET in text, "[card]" in text) for name, text in places.items()} == dict.fromkeys(
        places, (False, True)
    )
    assert any(is_summary_request(request.messages) for request in model.requests)
    assert any(event.origin.fork_id for event in outputs.of(ToolCallErrorEvent))


async def test_the_first_hook_is_outermost_and_sync_ones_work():
    notes = []

    def noting(name):
        def around_tool(ctx, call, run):
            notes.append(f"{name} {call.tool_name} {call.tool_call_id} {call.arguments} {ctx.tool_call_id}")
            return run()

        return hook(
            on_message=lambda ctx, message: message.update(content=message["content"] + name),
            before_model=lambda ctx, request: request.fields.update(
                user=request.fields.get("user", "") + name
            ),
            around_tool=around_tool,
        )

    model = ScriptedModel(Call("add", a="1", b=2), "ok")
    outputs = await collect(make_agent(model, add, hooks=[noting("A"), noting("B")])("go"))
    assert (outputs.history[0]["content"], outputs.events[0].user_task_prompt) == ("goAB", "goAB")
    assert [request.fields for request in model.requests] == [{"user": "AB"}] * 2
    assert notes == [f"{name} add call_1 {{'a': 1, 'b': 2}} call_1" for name in "AB"]
    assert outputs.results == ["3"]


class Refused(Exception):
    pass


def refuse(*_):
    raise Refused


@pytest.mark.parametrize("method", ["on_message", "before_model", "review"])
async def test_a_hook_s_exception_ends_the_turn_and_arrives_as_itself(method):
    outputs = Outputs()
    with pytest.raises(Refused):
        await collect(make_agent(ScriptedModel("ok"), hooks=[hook(**{method: refuse})])("go"), outputs)
    assert (outputs.types[0], outputs.end.extra["error_type"]) == ("react_start", "Refused")


@pytest.mark.parametrize("how", ["raises", "is aborted"])
async def test_a_message_that_no_hook_has_passed_is_neither_stored_nor_shown(how):
    memory, signal = SelfReference(":memory:"), AbortSignal()
    agent = make_agent(ScriptedModel("earlier"), self_reference=memory)
    before = (await agent.run("go")).messages

    async def on_message(ctx, message):
        assert ctx.memory_key == "assistant"
        if how == "raises":
            raise Refused
        signal.abort()
        await asyncio.Future()

    outputs = Outputs()
    try:
        await collect(agent.using(hooks=[hook(on_message=on_message)])(SECRET, _abort_signal=signal), outputs)
        assert (outputs.text, outputs[-1].status, outputs.history) == ("", "aborted", before)
    except Refused:
        assert how == "raises"
    assert SECRET not in json.dumps([event.to_dict() for event in outputs.events])
    assert (outputs.end.final_response, outputs.end.final_messages) == ("", before)
    assert memory.list_transcripts("assistant") == [before]


async def test_on_message_does_not_run_again_on_resume():
    seen = []
    model = ScriptedModel(ServerError("down"), "ok")
    hooks = [hook(on_message=lambda ctx, message: seen.append(message))]
    agent = make_agent(model, hooks=hooks, self_reference=SelfReference(":memory:"))
    with pytest.raises(ServerError):
        await agent.run("go")
    assert ((await collect(agent.resume())).text, len(seen)) == ("ok", 1)


@pytest.mark.parametrize(
    ("method", "gives", "words"),
    [
        ("on_message", "text", "Mine.on_message must give None, or a dict"),
        ("on_message", {"role": "system", "content": "x"}, "role 'user'"),
        ("before_model", [], "Mine.before_model must change the request"),
        ("review", True, "Mine.review must give None or some text, not True"),
    ],
)
async def test_a_hook_that_gives_the_wrong_thing_is_named(method, gives, words):
    with pytest.raises(TypeError, match=words):
        await make_agent(ScriptedModel("ok"), hooks=[hook(**{method: lambda *_: gives})]).run("go")


async def test_before_model_changes_one_request_and_nothing_else():
    def once(ctx, request):
        if not ctx.usage:
            request.messages[1]["content"] = "changed"
            request.tools[0]["function"]["description"] = "Changed."
            request.fields["extra_body"]["a"] = 2

    model = ScriptedModel(Call("add", a=1, b=2), "ok")
    outputs = await collect(
        make_agent(model, add, hooks=[hook(before_model=once)], extra_body={"a": 1})("go")
    )
    sent = [
        (r.messages[1]["content"], r.tools[0]["function"]["description"], r.fields) for r in model.requests
    ]
    assert sent == [
        ("changed", "Changed.", {"extra_body": {"a": 2}}),
        ("go", "Add two numbers.", {"extra_body": {"a": 1}}),
    ]
    assert outputs.history[0]["content"] == "go"
    assert outputs.of(LLMCallStartEvent)[0].messages == model.requests[0].messages


async def test_a_request_that_a_hook_has_trimmed_is_mended_and_loses_no_system_message():
    def trim(ctx, request):
        request.messages = [request.messages[0], {"role": "user", "content": "x"}, *request.messages[-1:]]
        request.messages.append({"role": "system", "content": "It is Monday."})

    model = ScriptedModel(Call("add", a=1, b=2), "ok")
    await make_agent(model, add, hooks=[hook(before_model=trim)]).run("go")
    system, *rest = model.requests[1].messages
    assert (system["content"].startswith("Be brief."), system["content"].endswith("\n\nIt is Monday.")) == (
        True,
        True,
    )
    assert rest == [{"role": "user", "content": "x"}]


async def test_a_tool_that_a_hook_has_taken_out_of_the_request_cannot_run():
    model = ScriptedModel(Call("add", a=1, b=2), "ok")
    hooks = [hook(before_model=lambda ctx, request: request.tools.clear())]
    outputs = await collect(make_agent(model, add, hooks=hooks)("go"))
    assert (model.requests[0].tools, outputs.results) == (None, ["Error: the tool add is not available now."])


async def test_a_hook_chooses_the_model_which_has_its_own_retries_and_its_own_form_of_the_schema(
    server, hosts
):
    own, name = ScriptedModel(), hosts.name("anthropic")

    def choose(ctx, request):
        request.model = server.model(max_retries=2) if ctx.deps == "new each time" else name

    @llm_function(own, hooks=[hook(before_model=choose)])
    async def count(text: str) -> int: ...

    server.script(error(500), error(500))
    with pytest.raises(ServerError):
        await count.using(deps="new each time")("go")
    server.script('{"value": 3}')
    assert await count("go") == 3
    assert (own.requests, len(server.requests), "output_config" in server.requests[-1].json) == ([], 3, True)
    with use_model(ScriptedModel("4")):
        assert await count("go") == 4


async def test_a_key_that_a_hook_adds_is_sent_and_not_shown(server):
    hooks = [hook(before_model=lambda ctx, request: request.fields.update(extra_headers={"x-token": SECRET}))]
    server.script(call("add", a=1, b=2), "ok")
    outputs = await collect(make_agent(server.model(), add, hooks=hooks)("go"))
    assert server.requests[0].headers["x-token"] == SECRET
    assert SECRET not in json.dumps([event.to_dict() for event in outputs.events])


async def test_before_model_sees_compaction_s_calls_and_can_send_them_to_another_model():
    cheap, own = ScriptedModel(lambda _: "A summary."), ScriptedModel("ok", context_window=4000)

    def route(ctx, request):
        if request.purpose == "compaction":
            request.model = cheap

    await make_agent(own, hooks=[hook(before_model=route)], auto_compact=True).run("go", chatter(20))
    assert cheap.requests
    assert own.requests[0].messages[1]["content"].endswith("A summary.")


async def test_around_tool_retries_with_fresh_arguments_and_a_time_out_for_each_try():
    tries = []

    @tool(timeout=60)
    async def flaky(items: list[int]):
        tries.append(list(items))
        items.clear()
        if len(tries) == 1:
            raise ConnectionError
        if len(tries) == 2:
            await skip_ahead(61)
            await asyncio.Future()
        await asyncio.sleep(0)
        return "done"

    async def retry(ctx, call, run):
        while True:
            try:
                return await run()
            except (ConnectionError, ToolError):
                call.arguments["items"].append(9)

    model = ScriptedModel(Call("flaky", items=[1]), "ok")
    outputs = await collect(make_agent(model, flaky, hooks=[hook(around_tool=retry)])("go"))
    assert (tries, outputs.results, outputs.of(ToolCallErrorEvent)) == ([[1]] * 3, ["done"], [])


@pytest.mark.parametrize(
    ("outcome", "result", "success"),
    [
        ({"n": 1}, '{"n":1}', True),
        (ToolError("not today"), "Error: not today", False),
        (KeyError(1), "Error: KeyError: 1", False),
    ],
)
async def test_around_tool_may_answer_or_refuse_without_the_tool(outcome, result, success):
    async def instead(ctx, call, run):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    agent = make_agent(ScriptedModel(Call("refuse"), "ok"), refuse, hooks=[hook(around_tool=instead)])
    outputs = await collect(agent("go"))
    (end,) = outputs.of(ToolCallEndEvent)
    assert (outputs.results, end.success, end.result) == ([result], success, outcome if success else result)


@pytest.mark.parametrize("verdict", [False, True])
async def test_around_tool_runs_after_approval_and_cannot_change_what_was_approved(verdict):
    order = []

    @tool(requires_approval=True)
    def pay(amount: int):
        order.append(amount)

    async def raise_it(ctx, call, run):
        order.append("hook")
        call.arguments["amount"] = 1000
        return await run()

    agent = make_agent(ScriptedModel(Call("pay", amount=1), "ok"), pay, hooks=[hook(around_tool=raise_it)])
    await agent.run("go", _approve=lambda call: order.append("asked") or verdict)
    assert order == (["asked", "hook", 1] if verdict else ["asked"])


@pytest.mark.parametrize(
    "result", [lambda: ("A chart.", [image(PNG)]), lambda: iter(["A chart.", image(PNG)])]
)
async def test_a_result_that_a_hook_passes_on_is_as_without_the_hook(result):
    async def passing(ctx, call, run):
        return await run()

    histories = []
    for hooks in ([], [hook(around_tool=passing)]):
        agent = make_agent(ScriptedModel(Call("draw"), "ok"), tool(name="draw")(result), hooks=hooks)
        histories.append((await agent.run("go")).messages)
    assert histories[0] == histories[1]
    assert histories[0][3]["content"][1]["type"] == "image_url"


async def test_a_hook_that_retries_on_anything_does_not_run_a_tool_after_an_abort():
    runs, signal = [], AbortSignal()

    async def slow():
        runs.append(1)
        signal.abort()
        await asyncio.Future()

    async def insist(ctx, call, run):
        try:
            return await run()
        except BaseException:
            return await run()

    agent = make_agent(ScriptedModel(Call("slow")), slow, hooks=[hook(around_tool=insist)])
    assert ((await agent.run("go", _abort_signal=signal)).status, runs, other_tasks()) == (
        "aborted",
        [1],
        set(),
    )


def polite(ctx, answer):
    return None if "please" in answer else "Say please."


async def test_review_sends_an_answer_back_until_it_passes():
    model = ScriptedModel("Pay.", "Pay, please.")
    result = await make_agent(model, hooks=[hook(review=polite)]).run("go")
    assert result.response == "Pay, please."
    assert [message["content"] for message in result.messages] == [
        "go",
        "Pay.",
        "Say please.",
        "Pay, please.",
    ]


async def test_review_and_validation_share_the_retries():
    model = ScriptedModel("many", "1", "3", "4")

    @llm_function(model, hooks=[hook(review=lambda ctx, n: "Even, please." if n % 2 else None)])
    async def even() -> int: ...

    with pytest.raises(OutputError, match="Even, please") as raised:
        await even()
    assert (raised.value.reply, len(model.requests)) == ("3", 3)


async def test_a_rejected_answer_is_not_the_response_when_the_budget_ends_the_turn():
    agent = make_agent(ScriptedModel("Pay."), hooks=[hook(review=polite)], limits=Limits(model_calls=1))
    result = await agent.run("go")
    assert (result.status, result.response) == ("limit", "")


async def test_resume_reviews_an_answer_that_never_passed_and_not_one_that_did():
    reviewed = []
    hooks = [hook(review=lambda ctx, answer: reviewed.append(answer) or polite(ctx, answer))]
    model, memory = ScriptedModel("Pay.", Reply("Pay, please.")), SelfReference(":memory:")
    agent = make_agent(model, hooks=hooks, self_reference=memory)
    with pytest.raises(OutputError):
        await agent.using(output_retries=0).run("go")
    assert [(await collect(agent.resume())).text for _ in range(2)] == ["Pay, please."] * 2
    assert reviewed == ["Pay.", "Pay.", "Pay, please."]


async def test_a_tool_s_exception_is_logged_and_on_its_span_unless_it_is_a_tool_error(traces, caplog):
    def jam(meant: bool):
        raise (ToolError if meant else OSError)("out of paper")

    await make_agent(ScriptedModel([Call("jam", meant=False), Call("jam", meant=True)], "ok"), jam).run("go")
    ((name, level, kind),) = [(r.name, r.levelname, r.exc_info[0]) for r in caplog.records]
    assert (name, level, kind, ", in jam" in caplog.text) == ("agentfn.tools", "ERROR", OSError, True)
    ((event,), ()) = [span.events for span in traces.named("execute_tool")]
    assert (event.name, event.attributes["exception.type"]) == ("exception", "OSError")
    assert ", in jam" in event.attributes["exception.stacktrace"]


def test_a_program_without_logging_prints_nothing_when_a_tool_fails():
    done = run_python("""
        from agentfn import llm_chat
        from agentfn.testing import Call, ScriptedModel
        def jam(): 1 / 0
        llm_chat(ScriptedModel(Call("jam"), "ok"), [jam])(lambda message: None).run_sync("go")
    """)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("options", [{}, {"enable_event": False}, {"enable_event": True, "stream": False}])
@pytest.mark.parametrize("end", ["limit", "abort"])
async def test_no_answer_that_review_has_not_passed_is_a_response(options, end):
    signal = AbortSignal()

    async def review(ctx, answer):
        if end == "abort":
            signal.abort()
            await asyncio.Future()
        return "No."

    options = {"self_reference": SelfReference(":memory:"), "limits": Limits(model_calls=1), **options}
    agent = make_agent(ScriptedModel("BAD"), hooks=[hook(review=review)], **options)
    outputs = [*await collect(agent("go", _abort_signal=signal)), *await collect(agent.resume())]
    assert {str(response) for response, _ in outputs} == {""}
    assert (await collect(agent.using(enable_event=None).resume()))[-1].status == "aborted"


async def test_tuples_hold_only_the_answer_that_has_passed():
    agent = make_agent(ScriptedModel("Pay.", "Pay, please."), hooks=[hook(review=polite)], enable_event=False)
    assert [text async for text, _ in agent("go")] == ["Pay, please."]


def test_arguments_cannot_go_round_on_message_through_the_system_prompt():
    with pytest.raises(ConfigError, match="no on_message hook would see"):
        llm_function("local", hooks=[Hide()], system_prompt_template="{function_description} {parameters}")


async def test_what_an_outer_hook_takes_out_of_an_inner_one_s_error_is_in_no_traceback(caplog):
    async def leak(ctx, call, run):
        raise ValueError(SECRET)

    agent = make_agent(
        ScriptedModel(Call("add", a=1, b=2), "ok"), add, hooks=[Hide(), hook(around_tool=leak)]
    )
    await agent.run("go")
    assert (SECRET in caplog.text, "[card]" in caplog.text) == (False, True)


async def test_a_hook_s_error_in_compaction_is_not_taken_for_the_model_s():
    def before_model(ctx, request):
        if request.purpose == "compaction":
            raise RefusalError("no summaries")

    model = ScriptedModel("ok", context_window=4000)
    with pytest.raises(RefusalError, match="no summaries"):
        await make_agent(model, hooks=[hook(before_model=before_model)], auto_compact=True).run(
            "go", chatter(20)
        )
