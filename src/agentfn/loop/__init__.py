"""The one loop: a turn, its model calls and its tool batches."""
