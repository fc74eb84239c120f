"""From a decorated function to a turn."""
