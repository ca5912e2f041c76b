"""The lessons of "How it works". Their words live in assets/lessons, and their numbers are computed here."""
