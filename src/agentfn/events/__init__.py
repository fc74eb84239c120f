"""What a turn reports: events, their origin, and the outputs that carry them."""
