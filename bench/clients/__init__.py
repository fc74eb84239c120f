"""One module for each library, imported only in that library's environment.

Each has `Client(url, tool)`, whose `history(messages)` gives OpenAI-style messages the library's own
types (this is not timed), and whose `ask(prompt, history)` streams one turn and joins its text deltas.
"""
