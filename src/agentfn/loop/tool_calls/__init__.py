"""The second half of an iteration: running the tools that the model has called."""
