"""The .npz and .mat feature files that the field passes around, read as a `Dataset`."""
