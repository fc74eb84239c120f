"""An interpreter's saved state, on the host's side. The host moves its bytes, and never unpickles them."""
