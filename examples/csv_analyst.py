"""An agent that analyses a CSV file with pandas in a sandbox, and draws charts.

python csv_analyst.py sales.csv "Which month sold most?"
python csv_analyst.py sales.csv "And in each region?"    goes on with the same variables
python csv_analyst.py sales.csv                          finishes a question that was interrupted

It needs pandas, matplotlib and bubblewrap. Each chart is saved here as chart-N.png, and opened.
"""

import asyncio
import base64
import csv
import itertools
import os
import sys
import webbrowser
from pathlib import Path

from agentfn import PyRepl, Sandbox, SelfReference, ToolCallEndEvent, is_event_yield, llm_chat

if len(sys.argv) < 2:
    sys.exit(__doc__)
data, question = Path(sys.argv[1]).resolve(), " ".join(sys.argv[2:])
if not data.is_file():
    sys.exit(f"There is no file {data}.")

# Cells can read this one file. They have no network, and write only in a directory of their own.
repl = PyRepl(sandbox=Sandbox(read=[data]))
# Each file has a conversation, which keeps its variables from one start of this program to the next.
memory, key = SelfReference(), f"csv {data}"
if not (question or memory.has_history(key)):
    sys.exit(__doc__)


@llm_chat(
    os.environ.get("AGENTFN_MODEL", "local"),
    toolkit=repl.toolset,
    self_reference=memory,
    self_reference_key=key,
    max_tool_calls=12,
)
async def analyst(message: str):
    """You analyse the CSV file {path}, whose columns are {columns}.

    Run Python to answer: read the file with pandas once, print what you find, and plot it with matplotlib.
    If a question has independent parts, load the data first, and then give each part to a fork.
    """


def show(image: dict) -> None:
    chart = next(path for n in itertools.count(1) if not (path := Path(f"chart-{n}.png").resolve()).exists())
    chart.write_bytes(base64.b64decode(image["image_url"]["url"].partition(",")[2]))
    print(f"Saved {chart.name}")
    webbrowser.open(chart.as_uri())


async def main() -> None:
    with data.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        agent = analyst.using(template_params={"path": data, "columns": next(csv.reader(file), [])})
    async for output in agent(question) if question else agent.resume():
        if not is_event_yield(output):
            print(output.response)
        elif isinstance(output.event, ToolCallEndEvent):  # a cell's figures, or those of a fork's cell
            for image in output.event.files:
                show(image)


asyncio.run(main())
repl.close()
