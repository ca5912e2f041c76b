"""Items, their history and their codes: plain data, with no files."""
