"""Messages, replies and histories: data and pure rules."""
