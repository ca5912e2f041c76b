"""From a source to described items."""
