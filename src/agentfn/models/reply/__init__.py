"""From a response's bytes to chunks, and from chunks to a reply. Nothing here does I/O."""
