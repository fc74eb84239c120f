"""Runs: turns that are stored with their events, so that they outlive their readers and their process."""
