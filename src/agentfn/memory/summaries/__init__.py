"""Measuring a long conversation, summarising it, and finding the summary again."""
