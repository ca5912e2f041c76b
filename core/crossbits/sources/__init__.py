"""From a path to rows of pictures and texts. Nothing here knows of collections, or remembers a file."""
