"""Helpers for replies."""
