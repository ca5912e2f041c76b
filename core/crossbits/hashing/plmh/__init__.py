"""PLMH. Start with reference.py, which follows the paper line by line."""
