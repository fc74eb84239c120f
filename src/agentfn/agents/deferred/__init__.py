"""Calls that somebody other than their user decides: the decision, the call, and the turn that follows."""
