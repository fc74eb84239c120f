"""The rows of runs: what clients and attempts write, and the waiting for it."""
