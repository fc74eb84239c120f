"""Calls that a scripted model makes to tools, and what it is told of them."""

from agentfn.testing import Call, ScriptedModel
from support.helpers import collect, make_agent


def read(path="a.txt", **lines):
    return Call("read_file", path=path, **lines)


def sed(pattern, new, start=1, end=99, path="a.txt"):
    return Call(
        "sed", path=path, start_line=start, end_line=end, pattern_to_be_replaced=pattern, new_string=new
    )


def echo(content, path="a.txt"):
    return Call("echo_into", path=path, content=content)


def grep(pattern, path_pattern="*"):
    return Call("grep", pattern=pattern, path_pattern=path_pattern)


async def results_of(tools, *calls, **call_options):
    return (await collect(make_agent(ScriptedModel(list(calls), "ok"), *tools)("go", **call_options))).results


def definition(entry):
    model = ScriptedModel("ok")
    make_agent(model, entry).run_sync("go")
    return model.requests[0].tools[0]["function"]
