"""Where the app, its assets and the sample lie, in a checkout or an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent.parent
ASSETS = APP_ROOT / "assets"
SAMPLE_DATA = APP_ROOT / "sample_data"
