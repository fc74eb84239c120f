"""From a client's request to a turn, for all protocols."""
