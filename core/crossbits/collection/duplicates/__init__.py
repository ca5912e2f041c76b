"""Copies and near copies among a collection's pictures."""
