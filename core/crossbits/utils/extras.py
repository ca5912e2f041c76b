"""Say how to install an optional extra into the Python that is running."""

import re
import sys
from importlib.metadata import requires
from importlib.util import find_spec


def require_extra(extra: str, feature: str, modules: tuple[str, ...]) -> None:
    """Raise ValueError, with the command that installs `extra`, unless all its `modules` can be imported."""
    if all(map(find_spec, modules)):
        return
    declared = (
        re.fullmatch(rf"(.+); extra == ['\"]{extra}['\"]", line) for line in requires("crossbits") or ()
    )
    packages = " ".join(f'"{match[1]}"' for match in declared if match)
    raise ValueError(
        f"{feature} needs the extra crossbits[{extra}]. Install it with: "
        f'"{sys.executable}" -m pip install {packages}'
    )
