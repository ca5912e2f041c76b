"""Collections: pictures and texts with their codes, to search, store and change.

The commands and the app use only the names in __init__.pyi. Each is imported on first use, so that a search
does not wait for the code that builds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
