"""Starting, reading and answering runs, from any process."""
