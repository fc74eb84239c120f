"""Finding files and lines in a project, without those that git ignores."""
