"""Transactions on SQLite and on PostgreSQL."""
