"""Every distance between two sets of codes, in plain numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.index.checks import check_codes, check_queries
from crossbits.utils.validation import check_size

_PAIRS_AT_ONCE = 1 << 15  # The XORs of one step stay in cache.


def hamming_distances(queries: Any, codes: Any) -> NDArray[np.int32]:
    """Return the number of differing bits, (n_queries, n_codes), between packed uint8 codes."""
    codes = check_codes(codes)
    queries = check_queries(queries, codes.shape[1])
    shape = len(queries), len(codes)
    check_size("The distances of {:,} queries to {:,} codes", shape, 4, "ask for fewer queries at a time")
    word = f"u{np.gcd(codes.shape[1], 8)}"
    query_words, code_words = queries.view(word), codes.view(word)
    distances = np.zeros(shape, dtype=np.int32)
    n_rows = max(1, _PAIRS_AT_ONCE // max(1, len(codes)))
    for row in range(0, len(queries), n_rows):
        for column in range(0, len(codes), _PAIRS_AT_ONCE):
            rows, columns = slice(row, row + n_rows), slice(column, column + _PAIRS_AT_ONCE)
            for left, right in zip(query_words[rows].T, code_words[columns].T, strict=True):
                distances[rows, columns] += np.bitwise_count(left[:, None] ^ right)
    return distances
