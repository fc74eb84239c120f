"""What to write in place of IPython's syntax, which cells do not have."""

_IN_PLACE_OF = {
    "time": "take time.perf_counter() before and after the code",
    "timeit": "write timeit.timeit(lambda: ..., number=100)",
    "pip": "write subprocess.run([sys.executable, '-m', 'pip', ...])",
    "cd": "write os.chdir(...)",
    "env": "use os.environ",
    "run": "write runpy.run_path(...)",
    "matplotlib": "leave the line out, because open figures come back by themselves",
    "bash": "write subprocess.run(..., shell=True)",
}


def advice_on(line: str) -> str | None:
    """For a line that does not compile: what to write, if it is a `!command` or a `%magic`."""
    target, _, value = line.partition("=")
    text = (value if target.strip().isidentifier() else line).strip()
    if text.startswith("!") and not text.startswith("!="):
        run = f"subprocess.run({text.lstrip('!').strip()!r}, shell=True)"
        return f"!command is IPython's syntax, and a cell is plain Python: import subprocess, and write {run}"
    name = text.lstrip("%").partition(" ")[0]
    if text.startswith("%") and name.isidentifier():
        way = _IN_PLACE_OF.get(name, "write Python that does the same")
        return f"%{name} is IPython's syntax, and a cell is plain Python: {way}"
    return None
