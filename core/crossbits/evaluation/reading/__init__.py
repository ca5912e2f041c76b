"""The feature files that the field passes around, read as a `Dataset`."""
