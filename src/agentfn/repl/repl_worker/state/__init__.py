"""An interpreter's state as bytes, and back. This is a stored format."""
