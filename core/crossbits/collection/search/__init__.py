"""From a query to its hits. Start with reference.py, and then steps.py."""
