"""A model's shell commands."""
