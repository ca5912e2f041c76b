"""What the tests and the benchmarks share: the public data, a served app, and stand-ins for hosts."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("CROSSBITS_DATA", ROOT.parent / "shared" / "data"))
