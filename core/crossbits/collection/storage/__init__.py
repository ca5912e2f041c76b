"""Collections and models on disk. docs/format.md describes the files."""
