"""The Playground. The lessons and Compare train through its `data` and `runs` too."""
