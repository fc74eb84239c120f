"""Confining an interpreter with bubblewrap. A REPL without a sandbox imports only `settings`."""
