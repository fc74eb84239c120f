"""The forms in which a run's call, events and answers are stored."""
