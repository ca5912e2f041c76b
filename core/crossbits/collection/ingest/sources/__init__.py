"""Read tables, folders, zips and vector files into rows."""
