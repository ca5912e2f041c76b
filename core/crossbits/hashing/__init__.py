"""Hashing methods: arrays in, packed codes out."""
