"""Format 4: one SQLite database. docs/format.md describes it."""
