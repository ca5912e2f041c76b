"""The docs' examples, so that tests run what readers copy."""

import re

from tests.conftest import ROOT


def example(page, containing):
    """Return the one Python block of a page that holds some text."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)
    (block,) = [block for block in blocks if containing in block]
    return block
