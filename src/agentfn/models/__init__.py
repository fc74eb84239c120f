"""Models: one file for each wire protocol, over one HTTP layer."""
