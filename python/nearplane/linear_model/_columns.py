"""Leaving out the columns that sparse input never uses."""

import numpy as np
from scipy.sparse import csr_array

from nearplane._types import Features, Indices
from nearplane._validation import require_finite


def drop_empty_columns(X: Features) -> tuple[Features, Indices | slice]:
    """Return `X` and the columns kept: hashed text leaves most of a million columns empty."""
    if isinstance(X, np.ndarray) or X.shape[1] < max(X.nnz // 4, 1000):
        return X, slice(None)
    require_finite(X)  # While its message can still name the column.
    used = np.zeros(X.shape[1], bool)
    used[X.indices[: X.nnz]] = used[0] = True
    kept = np.flatnonzero(used)
    renumbered = (np.cumsum(used, dtype=np.int32) - 1)[X.indices[: X.nnz]]
    return csr_array((X.data[: X.nnz], renumbered, X.indptr), (X.shape[0], len(kept))), kept
