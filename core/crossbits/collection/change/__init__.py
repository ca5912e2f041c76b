"""Build, add, remove, sync, retrain and repair."""
