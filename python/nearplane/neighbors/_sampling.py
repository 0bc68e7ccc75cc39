"""Samples of rows that need no random generator."""

import math

import numpy as np

from nearplane._types import Indices


def spread_rows(n_rows: int, size: int) -> Indices:
    """Up to `size` row numbers, of which any first few also cover the whole range."""
    # Multiples of the golden ratio spread evenly, and fall in step with no period in the data.
    fractions = np.arange(min(size, n_rows)) * ((math.sqrt(5) - 1) / 2) % 1
    return (fractions * n_rows).astype(np.int64)
