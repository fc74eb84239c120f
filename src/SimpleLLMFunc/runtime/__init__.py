"""What a REPL's cells can call in the host."""
