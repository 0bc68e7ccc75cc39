"""Passes over input arrays. NumPy already has them."""

import numpy as np

from nearplane._types import Floats


def all_finite(values: Floats, threads: int) -> bool:
    block = 1 << 18
    return all(np.isfinite(values[i : i + block]).all() for i in range(0, len(values), block))


def copy_to_rows(X: Floats, threads: int) -> Floats:
    return np.array(X, order="C")
