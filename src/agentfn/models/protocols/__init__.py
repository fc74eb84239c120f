"""A writer of requests and a reader of replies for each wire protocol."""
