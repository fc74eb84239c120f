"""Growing text and tool cards as lines, for the console and for the terminal UI."""
