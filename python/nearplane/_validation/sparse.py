"""From any SciPy sparse matrix to canonical CSR."""

from typing import Any

import numpy as np

MAX_SPARSE_COLUMNS = 2**31 - 1


def canonical_csr(X: Any) -> Any:
    """Return `X` as CSR with sorted, distinct columns in each row. `X` itself is not changed."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D input, got a sparse array of shape {X.shape}. Reshape your data to one "
            "row for each sample."
        )
    if X.shape[1] > MAX_SPARSE_COLUMNS:
        raise ValueError(
            f"X has {X.shape[1]} columns; sparse input may have at most {MAX_SPARSE_COLUMNS}."
        )
    # SciPy's conversions trust the indices, and write out of bounds if they are wrong.
    if not is_well_formed(X):
        raise ValueError(
            f"X is a malformed {X.format.upper()} matrix: its index arrays do not fit its shape "
            f"{X.shape} and its stored values."
        )
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def is_well_formed(X: Any) -> bool:
    """Whether the index arrays of a two-dimensional sparse matrix agree with its shape."""
    if X.format == "coo":
        return all(
            len(indices) == len(X.data) and _all_below(indices, size)
            for indices, size in zip(X.coords, X.shape, strict=True)
        )
    if X.format not in ("csr", "csc", "bsr"):
        return True
    n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, n_minor = n_major // X.blocksize[0], n_minor // X.blocksize[1]
    offsets = X.indptr
    return bool(
        offsets.shape == (n_major + 1,)
        and offsets[0] == 0
        and offsets[-1] <= min(len(X.indices), len(X.data))
        and (offsets[1:] >= offsets[:-1]).all()
        and _all_below(X.indices[: offsets[-1]], n_minor)
    )


def _all_below(indices: np.ndarray[Any, Any], limit: int) -> bool:
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    return indices.dtype.kind == "i" and (
        indices.size == 0 or int(indices.view(f"u{indices.itemsize}").max()) < limit
    )
