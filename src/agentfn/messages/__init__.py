"""Messages, replies and histories: data and pure rules. The only I/O is an attachment reading its file."""
