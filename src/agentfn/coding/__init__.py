"""Tools that read and change a project's files."""
