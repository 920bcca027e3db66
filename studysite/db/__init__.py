"""The SQLite backend, the schema upgrade, and backups."""
