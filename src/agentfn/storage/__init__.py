"""All SQL: one schema, on SQLite and PostgreSQL. The layers above call what is named for its meaning."""
