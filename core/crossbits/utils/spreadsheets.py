"""What a spreadsheet does to the CSV that we write."""

from typing import Any


def not_a_formula(cell: Any) -> Any:
    """Return a cell's value, with an apostrophe before a text that a spreadsheet would compute."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
