"""What a person sees of a turn. This is the only place that decides it: front ends draw its parts."""
