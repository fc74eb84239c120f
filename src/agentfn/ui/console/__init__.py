"""A turn as lines that scroll, for a terminal, a pipe or a file."""
