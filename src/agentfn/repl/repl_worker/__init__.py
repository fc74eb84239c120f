"""The child's side of the REPL.

The child imports this as a top-level package, so it uses relative imports, and nothing else of agentfn.
"""
