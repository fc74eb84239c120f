"""The steps from the stores of earlier releases to the current schema."""
