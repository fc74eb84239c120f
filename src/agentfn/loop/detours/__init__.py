"""What a plain turn never meets, so that the loop reads without it."""
