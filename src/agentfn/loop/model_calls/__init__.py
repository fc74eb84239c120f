"""The first half of an iteration: asking the model."""
