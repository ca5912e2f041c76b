"""Names for the array shapes that the whole package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.floating[Any]]
"""Real values, one item a row."""

Codes: TypeAlias = NDArray[np.uint8]
"""Packed bits, (n, ceil(n_bits / 8)), as numpy.packbits lays them out."""
