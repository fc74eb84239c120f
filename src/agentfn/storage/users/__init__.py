"""The rows that belong to a user across conversations, and the calls and news that wait in those."""
