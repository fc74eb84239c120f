"""Durable memory, compaction and forks. Each plugs into the loop."""
