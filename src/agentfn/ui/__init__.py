"""Turns on a terminal."""
