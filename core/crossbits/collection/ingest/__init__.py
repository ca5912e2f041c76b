"""From a source's rows to items with features. Rows flow one way: selection, captions, extraction."""
