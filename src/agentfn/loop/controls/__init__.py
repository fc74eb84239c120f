"""What a caller controls a turn with."""
