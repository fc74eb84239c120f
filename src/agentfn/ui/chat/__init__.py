"""A chat with a person, whatever draws it: its turns, and the questions in the middle of one."""
