"""Models: a reader and a writer for each wire protocol, over one HTTP layer."""
