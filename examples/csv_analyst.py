"""An agent that analyses a CSV file with pandas in a sandbox, and draws a chart.

python csv_analyst.py sales.csv "Which month sold most?"

It needs pandas, matplotlib and bubblewrap. Each chart is saved here as chart-N.png, and opened.
"""

import base64
import csv
import os
import sys
import webbrowser
from pathlib import Path

from agentfn import PyRepl, Sandbox, llm_chat

if len(sys.argv) < 3:
    sys.exit(__doc__)
data, question = Path(sys.argv[1]).resolve(), " ".join(sys.argv[2:])
if not data.is_file():
    sys.exit(f"There is no file {data}.")

# Cells can read this one file. They have no network, and write only in a directory of their own.
repl = PyRepl(sandbox=Sandbox(read=[data]))


@llm_chat(os.environ.get("AGENTFN_MODEL", "local"), toolkit=repl.toolset, max_tool_calls=4)
async def analyst(message: str, history: list | None = None):
    """You analyse the CSV file {path}, whose columns are {columns}.

    Run Python to answer: read the file with pandas, print what you find, and plot it with matplotlib.
    """


with data.open(encoding="utf-8-sig", errors="replace", newline="") as file:
    columns = next(csv.reader(file), [])
result = analyst.run_sync(question, _template_params={"path": data, "columns": columns})
repl.close()
print(result.response)

# A cell's figures are in the history as images, which is how the model has seen them.
parts = [part for m in result.messages if isinstance(m["content"], list) for part in m["content"]]
for number, url in enumerate((part["image_url"]["url"] for part in parts if "image_url" in part), 1):
    chart = Path(f"chart-{number}.png").resolve()
    chart.write_bytes(base64.b64decode(url.partition(",")[2]))
    print(f"Saved {chart.name}")
    webbrowser.open(chart.as_uri())
