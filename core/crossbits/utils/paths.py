"""Where the app, its assets and the sample are, in a checkout or an installed wheel, and the user's data."""

import os
from pathlib import Path

from platformdirs import user_data_path

_PACKAGE = Path(__file__).resolve().parent.parent
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent.parent
ASSETS = APP_ROOT / "assets"
WORD_VECTORS = ASSETS / "word_vectors"
SAMPLE_DATA = APP_ROOT / "sample_data"


def data_folder() -> Path:
    """Return the folder of the user's collections and downloads; CROSSBITS_HOME moves it."""
    return Path(os.environ.get("CROSSBITS_HOME") or user_data_path("crossbits", appauthor=False))
