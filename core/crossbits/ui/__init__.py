"""The app's shared widgets, figures and state."""
